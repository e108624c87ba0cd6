#include <stdlib.h>

#include "base/memory.h"
#include "worker/sync/pace.h"

struct periodic_pace {
    struct pace base;
    int rank;
    bool at_horizon;
    int64_t period, vote_every;
    int64_t step, met_at; /* The next to take, and that of the latest meeting. */
};

/* A rank cannot call the others to a meeting, so its urgency waits for the next one. */
static ls_status periodic_next(struct pace *pace, int64_t horizon, bool urgent, struct turn *turn,
                               struct ls_error *err)
{
    struct periodic_pace *p = (struct periodic_pace *)pace;
    (void)urgent;
    (void)err;
    p->at_horizon = p->step >= horizon;
    bool meets = p->step > p->met_at && (p->at_horizon || p->step % p->period % p->vote_every == 0);
    *turn = (struct turn){ .meets = meets, .step = p->step, .share = p->rank };
    if (meets)
        p->met_at = p->step;
    else
        p->step++;
    return LS_OK;
}

static void periodic_close(struct pace *pace)
{
    free(pace);
}

struct pace *pace_periodic(int rank, int64_t first_step, int64_t period, int64_t vote_every)
{
    struct periodic_pace *p = memory_new(1, sizeof *p);
    *p = (struct periodic_pace){ .base = { .next = periodic_next, .close = periodic_close },
                                 .rank = rank,
                                 .period = period,
                                 .vote_every = vote_every,
                                 .step = first_step,
                                 .met_at = first_step };
    return &p->base;
}

bool pace_periodic_at_horizon(const struct pace *pace)
{
    return ((const struct periodic_pace *)pace)->at_horizon;
}
