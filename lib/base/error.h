/* Errors. The code says what the caller can do; each layer adds context; the top logs once. */
#pragma once

#define LS_MUST_USE __attribute__((warn_unused_result))
#define LS_PRINTF(format_index) __attribute__((format(printf, (format_index), (format_index) + 1)))
#define LS_COUNT(array) (sizeof(array) / sizeof *(array))
#define LS_MIN(a, b) ((a) < (b) ? (a) : (b))
#define LS_MAX(a, b) ((a) > (b) ? (a) : (b))

typedef enum {
    LS_OK,
    LS_INVALID, /* The input is wrong: trying again cannot help. */
    LS_RETRY,   /* It may work later. */
    LS_IO,      /* The system refused. */
    LS_PEER,    /* Another rank is late or gone. */
} ls_status;

struct ls_error {
    char text[1280];
};

void ls_error_set(struct ls_error *err, const char *format, ...) LS_PRINTF(2);
void ls_error_prefix(struct ls_error *err, const char *format, ...) LS_PRINTF(2);

/* Both yield `code`. fail replaces the text; wrap puts "context: " before it. %m is strerror(errno).
 * They are macros so that the static analyser sees which code comes back. */
#define ls_fail(err, code, ...) (ls_error_set(err, __VA_ARGS__), (ls_status)(code))
#define ls_wrap(err, code, ...) (ls_error_prefix(err, __VA_ARGS__), (ls_status)(code))

/* 0 for success, 2 for bad input, 1 for any other failure. */
int ls_exit_status(ls_status code);
