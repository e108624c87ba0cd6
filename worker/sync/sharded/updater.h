/* What the server does with a row: gives it its first values, and applies the optimizer to it. */
#pragma once

#include "worker/optimizer/optimizer.h"
#include "worker/sync/server/server.h"
#include "worker/sync/sharded/placement.h"

struct updater {
    const struct job *job;
    const struct placement *placement;
    struct optimizer optimizer; /* A copy that never changes, since any thread reads it. */
    float penalty_share;        /* Of a step's penalties, for each update of a row that all shares use. */
    float *rarities;            /* Of this rank's features, or NULL. */
};

/* All ranks call it together. Free it after a failure too. */
LS_MUST_USE ls_status updater_init(struct updater *updater, const struct job *job,
                                   const struct placement *placement, const struct optimizer *optimizer,
                                   struct ls_error *err);
void updater_free(struct updater *updater);

struct server_table updater_table(struct updater *updater);
