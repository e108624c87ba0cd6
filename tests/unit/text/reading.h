/* Reads text as a table, and describes the outcome. */
#pragma once

#include "tests/unit/support.h"
#include "worker/data/table.h"

struct example {
    const char *content;
    const char *expected; /* As from `outcome`; for an error, "!" and a part of it. */
    const char *fields;   /* YAML with any of path (default "file"), csv, label, features, pick, asText. */
};

/* "name,name|value,value|...", with values as JSON but whole doubles without ".0"; or "!" and the error.
 * Without names, the first part is empty. The caller frees it. `parts` may be NULL. */
char *outcome(const char *folder, const char *fields, size_t *parts);
void put(const char *folder, const char *name, const void *data, size_t length);
void expect(const char *folder, const char *fields, const char *expected);
void expect_all(const char *folder, const struct example *examples, size_t count);
