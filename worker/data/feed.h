/* One split's rows as the model takes them: filtered, held out and prepared, part by part. It is the same on
 * every rank, for any number of ranks. Many threads may use a feed at once, and each cursor one. */
#pragma once

#include "worker/data/builder.h"

struct feed;
struct feed_cursor;

struct feed_shape {
    enum dataset_layout layout;
    size_t features, parts;
    uint64_t rows, entries; /* Entries are as in dataset_entries. */
};

struct feed_shape feed_shape(const struct feed *feed);
/* The memory that all its rows take. */
uint64_t feed_bytes(const struct feed *feed);
/* Exactly the rows that the part's cursor gives. It may be 0. */
uint64_t feed_part_rows(const struct feed *feed, size_t part);

/* Starts after `skipped` of the part's rows. */
LS_MUST_USE ls_status feed_cursor_open(const struct feed *feed, size_t part, uint64_t skipped,
                                       struct feed_cursor **out, struct ls_error *err);
/* Appends exactly `count` rows, which the part must still have, so a file that has changed is an error. Their
 * labels are targets: a class's number, or the quantity. If `places` is not NULL, it gets each row's index
 * among the stored rows of its part. */
LS_MUST_USE ls_status feed_cursor_read(struct feed_cursor *cursor, size_t count, struct builder *out,
                                       uint64_t *places, struct ls_error *err);
void feed_cursor_close(struct feed_cursor *cursor); /* Accepts NULL. */
