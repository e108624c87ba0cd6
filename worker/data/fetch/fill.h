/* Makes one entry of the cache. */
#pragma once

#include "worker/data/fetch/claim.h"
#include "worker/data/fetch/origin.h"

struct fill_order {
    struct origin *origin;
    const struct listing *listing;
    const char *version;
    const char *previous; /* The source's last version, whose unchanged files are linked, or "". */
};

/* Fetches the files, with what earlier holders of `claim` left, and publishes the entry. */
LS_MUST_USE ls_status fill_entry(const struct fill_order *order, const struct claim *claim,
                                 struct ls_error *err);
