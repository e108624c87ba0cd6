/* The memory that a worker needs to train a graph. */
#pragma once

#include "worker/graph/learn/learner.h"

/* The least, with the program itself. `schema` has its counts, and is laid out. */
uint64_t graph_footprint_bytes(const struct graph_schema *schema, const struct learner_settings *settings,
                               int workers, int threads);
