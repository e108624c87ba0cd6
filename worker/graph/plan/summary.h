/* Tells people what a graph's run has found and chosen. `summary` is that of a plan. */
#pragma once

#include "base/json.h"

/* Names and their values in words, as provenance has them. The caller deletes it. */
cJSON *graph_summary_facts(const cJSON *summary);
/* A warning if some of the workers will mostly wait, or else NULL. The caller frees it. */
char *graph_summary_idleness(const cJSON *summary, int workers);
