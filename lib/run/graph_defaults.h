/* The defaults of a graph. Those that depend on its size are the worker's to choose. */
#pragma once

#include "base/json.h"

/* Sets them in `defaults`, which is shaped like a spec, whether or not `spec` gives them too. */
void graph_defaults_add(cJSON *defaults, const cJSON *spec);
