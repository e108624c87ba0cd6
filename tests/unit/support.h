/* What every unit test needs: cmocka, checks on errors, and a scratch folder. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/json.h"

/* Fails the test. Unlike cmocka's own, it tells the static analyser that it does not return. */
#define fail_now(...) \
    do { \
        fail_msg(__VA_ARGS__); \
        abort(); \
    } while (0)

#define require(condition) \
    do { \
        if (!(condition)) \
            fail_now("%s", #condition); \
    } while (0)

/* `err` is the struct ls_error that `call` fills. */
#define assert_ok(call, err) \
    do { \
        if ((call) != LS_OK) \
            fail_now("%s: %s", #call, (err).text); \
    } while (0)

#define assert_contains(text, part) \
    do { \
        if (!strstr(text, part)) \
            fail_now("\"%s\" lacks \"%s\"", text, part); \
    } while (0)

/* A cmocka setup and teardown pair: *state is the path of an empty folder. */
int scratch_setup(void **state);
int scratch_teardown(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)

/* Writes a file into `folder` and returns its path, which the caller frees. */
char *scratch_file(const char *folder, const char *name, const void *data, size_t length);

/* Parses YAML or JSON that the test knows to be well formed. The caller deletes the result. */
cJSON *document(const char *text);
