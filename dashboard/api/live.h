/* The live viewers. One thread with one connection polls for all of them. */
#pragma once

#include <stdatomic.h>

#include "dashboard/api/request.h"

struct live;

/* `available` is borrowed, and says whether the database may be asked. Free *out also after a failure. */
LS_MUST_USE ls_status live_start(const char *database_url, const atomic_bool *available, struct live **out,
                                 struct ls_error *err);
/* Accepts the upgrade, or refuses it if there is no room. Without `uids` the viewer follows the list of runs.
 */
void live_admit(struct live *live, const struct option_list *uids, struct http_exchange *exchange);
/* Only once no more viewers can come. Accepts NULL. */
void live_free(struct live *live);
