/* What the terminal compares and draws. */
#pragma once

#include "store/store.h"

/* The runs that have all of `labels` and, unless it is NULL, a UID in the array `uids`: in the order of
 * `uids`, or else oldest first. Each is an object with the columns of `runs` that a comparison needs,
 * `seconds` of training, and `settings`: the spec's fields and the params, the latter as "params.NAME", in
 * which these runs differ, each as text or null and in one order. LS_INVALID if there are more than `most`.
 * The caller deletes *runs. */
LS_MUST_USE ls_status store_compare_runs(struct store *store, const cJSON *uids, const cJSON *labels,
                                         int most, cJSON **runs, struct ls_error *err);

struct store_curve_point {
    int rank;
    int64_t step;
    double seconds, value; /* Since the run started. */
};

struct store_curve_request {
    const char *run_uid, *name;
    int points; /* For each rank; at least 5. */
    int rank;   /* Negative for all. */
    bool by_time;
};

/* One scalar, thinned, in the order of ranks and then of the axis. The caller frees *points. */
LS_MUST_USE ls_status store_thin_curve(struct store *store, const struct store_curve_request *request,
                                       struct store_curve_point **points, size_t *count,
                                       struct ls_error *err);
