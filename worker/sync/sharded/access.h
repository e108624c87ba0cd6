/* train/shards.h over the server, past the cache: how checkpoints and evaluation reach the model. */
#pragma once

#include "worker/optimizer/optimizer.h"
#include "worker/sync/server/server.h"
#include "worker/sync/sharded/working_set.h"
#include "worker/train/shards.h"

struct access {
    struct shards base;
    const struct job *job;
    const struct placement *placement;
    struct server *server;
    struct server_counts traffic; /* Its own pulls, which are no part of training. */
    bool holds_model;             /* The working set is the whole model. Clear this when that has changed. */

    struct numbering numbering;
    struct selection selection;
    struct working_set set;
};

/* All that it is given must outlive it. Free it after a failure too. */
LS_MUST_USE ls_status access_init(struct access *access, const struct job *job,
                                  const struct placement *placement, const struct optimizer *optimizer,
                                  struct server *server, struct ls_error *err);
void access_free(struct access *access); /* Accepts a zeroed one. */
