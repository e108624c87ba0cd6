/* The cache's size limit. */
#pragma once

#include "worker/data/fetch/fetcher.h"

/* The file in which a holder of a claim says how much it will need, as entry.json does. */
#define ROOM_RESERVATION "room.json"

/* The cache's folder must exist. */
LS_MUST_USE ls_status room_limit(const struct fetcher *f, int64_t *limit, struct ls_error *err);
/* LS_INVALID if a source of that size can never fit. */
LS_MUST_USE ls_status room_check(int64_t limit, int64_t bytes, struct ls_error *err);

/* Evicts until `version`, of `bytes`, fits the limit, and the disk has space for `unwritten` more. Abandoned
 * fills go first, then the entries that were used longest ago, and never one that a living process reads. */
LS_MUST_USE ls_status room_make(struct fetcher *f, const char *version, int64_t bytes, int64_t unwritten,
                                struct ls_error *err);
