/* Tells people what a graph's run has found and chosen: in the log, as provenance, and as Events. */
#pragma once

#include "worker/graph/train/inputs.h"

/* `plan` is that of plan.h. One rank calls it. */
void graph_summary_report(const struct graph_inputs *inputs, const struct job *job, const cJSON *plan,
                          struct reporter *reporter);
