/* Loads files of a scratch folder as a run would, with no transforms, and describes the outcome as text. */
#pragma once

#include "tests/unit/support.h"
#include "worker/data/prepare/preparation.h"

struct example {
    const char *content;
    const char *expected; /* As from `outcome`; for an error, "!" and a part of it. */
    const char
        *fields; /* YAML with any of path (default "file"), format, labels, label, features, threads. */
};

void put(const char *folder, const char *name, const void *data, size_t length);
/* "label: value value|label: ...", with index=value if sparse; or "!" and the error. The caller frees it. */
char *outcome(const char *folder, const char *fields);
void expect(const char *folder, const char *fields, const char *expected);
void expect_all(const char *folder, const struct example *examples, size_t count);
/* Appends a gzip member. */
void add_gzip(struct text *out, const void *data, size_t length);
