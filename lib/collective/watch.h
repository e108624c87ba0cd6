/* Who is in the gang, how long a wait may take, and why one failed. */
#pragma once

#include "collective/collective.h"

/* What a rank tells the others about itself, so that they blame the cause and not whoever it held up. */
enum standing_kind {
    STANDING_PRESENT,
    STANDING_SUSPECTS, /* Its wait for `rank` has timed out. It is about to leave. */
    STANDING_GAVE_UP,  /* It left because `rank` was late. */
    STANDING_LEFT,     /* It left because `rank` left, which may be itself. */
};

struct standing {
    _Alignas(4) uint16_t kind;
    uint16_t rank;
};

static inline bool standing_is_gone(struct standing standing)
{
    return standing.kind >= STANDING_GAVE_UP;
}

struct watch {
    int rank, size;
    int64_t timeout_ms;
    struct collective_signals *signals; /* May be NULL. */
    struct standing verdict;            /* Of the wait that failed: SUSPECTS, GAVE_UP or LEFT. */
    char detail[448];                   /* What a link adds to "did not arrive". */
};

/* Call it now and then in a long wait. LS_PEER, with a verdict, if the wait must end. */
LS_MUST_USE ls_status watch_check(struct watch *watch, int awaited, int64_t began_ms);
/* Call it when a wait that called watch_check is over. */
void watch_rest(struct watch *watch);
/* Ends a wait for a rank that is gone: takes over its verdict and returns LS_PEER. */
LS_MUST_USE ls_status watch_adopt(struct watch *watch, struct standing standing);
