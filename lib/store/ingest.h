/* What an agent sends: numbered batches, each stored whole and at most once. */
#pragma once

#include "store/store.h"

/* Starts as { 0 }. Points are kept in the form in which they travel. */
struct store_batch {
    size_t point_count, record_count;
    struct text names, name_numbers, steps, times, values;
    struct batch_name *name_table;
    size_t name_count, name_slots;
    struct text resources, checkpoints, events;
};

/* A counter that could not be read is negative, and is stored as NULL. */
struct store_sample {
    int64_t time_us;
    double cpu_cores, cpu_seconds;
    int64_t memory_bytes;
    const char *source;
};

struct store_checkpoint {
    int64_t time_us, step;
    const char *path;
    int64_t bytes;        /* Negative when not known. */
    const char *checksum; /* May be NULL. */
    bool removed;         /* The file at `path` is gone. */
};

/* All copy what they are given. Strings must be UTF-8. */
void store_batch_add_point(struct store_batch *batch, const char *name, int64_t step, int64_t time_us,
                           double value);
void store_batch_add_sample(struct store_batch *batch, const struct store_sample *sample);
void store_batch_add_checkpoint(struct store_batch *batch, const struct store_checkpoint *checkpoint);
/* The event's run_uid and key are not used. */
void store_batch_add_event(struct store_batch *batch, const struct store_event *event);

/* About the memory that it holds; 0 for an empty one. */
size_t store_batch_bytes(const struct store_batch *batch);
/* Leaves it empty and usable. */
void store_batch_free(struct store_batch *batch);

/* One sender. Its key must not be used again for other batches. */
struct store_stream {
    const char *key;
    int attempt, rank;
};

/* Adds the batch to the run that the store's login belongs to. Sequence numbers must rise. After any failure
 * but LS_INVALID, send the same batch under the same number again: if it did arrive, the repeat is dropped.
 */
LS_MUST_USE ls_status store_ingest(struct store *store, const struct store_stream *stream, int64_t sequence,
                                   const struct store_batch *batch, struct ls_error *err);
