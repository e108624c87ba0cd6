/* What an agent sends besides points. Each function appends one line to `records`: a JSON object with a
 * `kind`, a `time`, and the columns of that kind's table. The spool keeps these lines as they are, so every
 * later release must take them. Strings must be UTF-8. */
#pragma once

#include "store/store.h"

/* Totals count from the worker's start. What could not be read, or has no limit, is negative, and is stored
 * as NULL. */
struct store_sample {
    int64_t time_us;
    double cpu_cores, cpu_seconds, cpu_limit_cores, throttled_seconds;
    int64_t memory_bytes, memory_peak_bytes, memory_limit_bytes, oom_kills;
    int64_t disk_read_bytes, disk_written_bytes, network_received_bytes, network_sent_bytes;
    const char *source;
};
/* One in which nothing is known. */
struct store_sample store_sample_unknown(int64_t time_us);
void store_record_sample(struct text *records, const struct store_sample *sample);

struct store_checkpoint {
    int64_t time_us, step;
    const char *path;
    int64_t bytes;        /* Negative when not known. */
    const char *checksum; /* May be NULL. */
    bool removed;         /* The file at `path` is gone. */
};
void store_record_checkpoint(struct text *records, const struct store_checkpoint *checkpoint);

/* A later one replaces an earlier one of the same path. */
struct store_artifact {
    int64_t time_us;
    const char *name, *path;
    int64_t bytes;        /* Negative when not known. */
    const char *checksum; /* May be NULL. */
};
void store_record_artifact(struct text *records, const struct store_artifact *artifact);

/* The event's run_uid and key are not used. */
void store_record_event(struct text *records, const struct store_event *event);

/* A run has one value for each param and each tag. Provenance has one for each attempt and rank. */
enum store_fact { STORE_PARAM, STORE_TAG, STORE_PROVENANCE };
/* A NULL value removes the name. */
void store_record_fact(struct text *records, enum store_fact kind, int64_t time_us, const char *name,
                       const char *value);
