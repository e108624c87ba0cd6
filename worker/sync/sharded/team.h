/* A rank's compute threads. They divide its share of a batch, each pulls what its rows need, and their
 * gradients are summed in the threads' order. */
#pragma once

#include "worker/sync/cache/cache.h"
#include "worker/sync/sharded/placement.h"
#include "worker/train/batch.h"
#include "worker/train/trainer.h"

struct team;

struct keyed_gradient {
    const uint32_t *keys;
    size_t count;
    const float *rows;
};

/* All three must outlive it. Close it after a failure too. */
LS_MUST_USE ls_status team_open(const struct job *job, const struct placement *placement, struct cache *cache,
                                struct team **out, struct ls_error *err);
void team_close(struct team *team); /* Accepts NULL. */

/* Batches come in order. It tells the cache of the keys of later steps, up to `outcome->horizon`. The
 * gradient lasts until the next call, and *loss is summed over this rank's rows. */
LS_MUST_USE ls_status team_compute(struct team *team, const struct batch *batch,
                                   struct keyed_gradient *gradient, double *loss,
                                   struct step_outcome *outcome, struct ls_error *err);
