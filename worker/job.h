/* What the parts of a worker share. The driver owns all of it. */
#pragma once

#include "collective/collective.h"
#include "worker/model/network.h"

struct job {
    const struct run_spec *spec;
    struct collective *gang; /* NULL when a model is only evaluated, by one process. */
    int rank, workers;
    struct model model;
    struct classes classes;
    cJSON *
        columns; /* As in struct dataset_request; known to the ranks that read the data, rank 0 among them. */
    struct examples splits[SPLIT_COUNT]; /* A split that the run lacks has no rows. */
    struct network *network;
    atomic_llong *ticks; /* Raised during long work, which would otherwise look like a stall. May be NULL. */
};

/* This rank's even share of `count` rows. */
static inline struct slice job_share(const struct job *job, size_t count)
{
    size_t rank = (size_t)job->rank, workers = (size_t)job->workers;
    return (struct slice){ count * rank / workers, count * (rank + 1) / workers };
}

static inline void job_tick(const struct job *job)
{
    if (job->ticks)
        atomic_fetch_add_explicit(job->ticks, 1, memory_order_relaxed);
}
