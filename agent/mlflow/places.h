/* Where a new MLflow run goes within the one Lockstep run. A rank's first is its main run, whose names are
 * stored as they are. Any other gets a prefix such as "[trial-3]/": MLflow's keys cannot hold brackets, so no
 * two runs share a series. */
#pragma once

#include "agent/mlflow/ledger.h"

enum { PREFIX_SIZE = 512 };

/* The last numbered prefix, so that the next one is found at once. Starts as { 0 }. */
struct places {
    char stem[PREFIX_SIZE];
    int number;
};

/* `parent_id` is NULL for a run that is not nested, and `name` "" for one that has none. */
LS_MUST_USE ls_status places_choose(struct places *places, struct ledger *ledger, const char *parent_id,
                                    const char *name, char prefix[PREFIX_SIZE], struct ls_error *err);
