/* Which version of a source to read. A version is a hash of the source's identity and of its files' names,
 * sizes and validators, or of its checksum. The file sources/KEY names the latest that was cached. */
#pragma once

#include "worker/data/fetch/origin.h"

struct version {
    char key[FETCH_VERSION_SIZE];    /* Of the source, whatever its version. */
    char chosen[FETCH_VERSION_SIZE]; /* "" until then. */
    char latest[FETCH_VERSION_SIZE]; /* "" if there is none. */
    struct listing listing;          /* Of `chosen`; empty unless choosing needed it. */
    bool leased;                     /* Whether choosing has opened its entry already. */
};

void version_start(struct version *v, const struct origin *o);
LS_MUST_USE ls_status version_choose(struct version *v, struct origin *o, struct ls_error *err);
/* Makes sure of the listing. As origin_changed if the source has moved on from `chosen`. */
LS_MUST_USE ls_status version_list(struct version *v, struct origin *o, struct ls_error *err);

/* Notes `chosen` as the source's latest, and as the run's. Neither is worth failing for. */
void version_note_latest(const struct version *v, const struct origin *o);
void version_note_for_run(const struct version *v, const struct origin *o);
