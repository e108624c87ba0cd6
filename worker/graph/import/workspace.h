/* What the stages of an import share. */
#pragma once

#include <stdatomic.h>

#include "worker/graph/import/spool.h"

/* Work is dealt into so many piles by the highest bits of a hash, and a pile that is too large into so many
 * more. */
enum { PILE_BITS = 8, PILES = 1 << PILE_BITS, SPLIT_BITS = 4, SPLITS = 1 << SPLIT_BITS };

struct workspace {
    struct spool_space spools;
    uint64_t pile_bytes; /* For working on one pile. */
    uint64_t seed;
    atomic_llong *ticks;     /* May be NULL. */
    const atomic_bool *stop; /* Likewise. */
};

/* Reports progress, and fails if a scratch file has failed or the import is to stop. */
LS_MUST_USE static inline ls_status workspace_tick(const struct workspace *workspace, struct ls_error *err)
{
    if (workspace->ticks)
        atomic_fetch_add(workspace->ticks, 1);
    if (workspace->stop && atomic_load(workspace->stop))
        return ls_fail(err, LS_RETRY, "the import was stopped");
    return spool_space_check(&workspace->spools, err);
}

/* The same, at every so many items of a loop. */
LS_MUST_USE static inline ls_status workspace_tick_at(const struct workspace *workspace, uint64_t item,
                                                      struct ls_error *err)
{
    return item % (1 << 16) ? LS_OK : workspace_tick(workspace, err);
}
