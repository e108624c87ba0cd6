/* A run's events are written into its status together with the change that they tell of, and stay there until
 * Postgres has them. So whichever operator comes next can tell them, however long Postgres is away. */
#pragma once

#include "operator/cache.h"

#define RECENT_EVENTS "recentEvents"

/* Past this many the oldest leave the status, and wait only in the operator's memory. */
enum { MOST_RECENT_EVENTS = 64 };

/* Adds the event to status.recentEvents, unless one with its key is there. */
void recent_events_add(cJSON *status, const struct run_event *event, int64_t time_ms);
/* Removes those that Postgres is known to have. */
void recent_events_prune(cJSON *status, const struct tracked *tracked);
/* Reads one item of that list, and returns its time. */
int64_t recent_events_read(const cJSON *item, struct run_event *event);
