/* Applies the retention, completes deletions and removes forgotten logins, on a thread and a connection of
 * its own, so that no run's record waits behind that. */
#pragma once

#include "operator/settings.h"

struct maintenance;

/* No slice of work begins after the monotonic time `begin_by_ms`, until the fence is moved. */
struct maintenance *maintenance_start(const struct settings *settings, int64_t begin_by_ms);
void maintenance_fence(struct maintenance *maintenance, int64_t begin_by_ms);
/* Waits for the present slice. Accepts NULL. */
void maintenance_stop(struct maintenance *maintenance);
