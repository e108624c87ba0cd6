/* What a live viewer polls. These queries need no more than a reader's rights. */
#pragma once

#include "store/query.h"

/* One row of one value, which changes when a run is added, changed or deleted. */
LS_MUST_USE ls_status store_poll_list(struct store *store, const struct store_sink *sink,
                                      struct ls_error *err);

/* For each of these runs that exists: these columns, and then its row of `runs`. */
enum {
    POLL_INDEX,   /* In `uids`. */
    POLL_POINTS,  /* Of all its series. */
    POLL_SAMPLES, /* Changes when there are new rows of `resources`. */
    POLL_ROW,
};
LS_MUST_USE ls_status store_poll_runs(struct store *store, const char *const *uids, size_t count,
                                      const struct store_sink *sink, struct ls_error *err);

struct store_series {
    char *name;
    int attempt, rank;
    int64_t points, last_step;
    int64_t redone_step;  /* INT64_MAX if there is none. */
    int64_t known_points; /* The caller's. */
};

/* In the order of store_series_compare. Release it with store_series_free. */
struct store_series_list {
    struct store_series *items;
    size_t count;
};

LS_MUST_USE ls_status store_poll_series(struct store *store, const char *run_uid,
                                        struct store_series_list *out, struct ls_error *err);
int store_series_compare(const void *a, const void *b);
void store_series_free(struct store_series_list *list);

/* `name, rank, attempt, step, time, value` of each series' points from `known_points` up to `points`, as far
 * as they are in `curves`. */
LS_MUST_USE ls_status store_poll_points(struct store *store, const char *run_uid,
                                        const struct store_series_list *list, const struct store_sink *sink,
                                        struct ls_error *err);
