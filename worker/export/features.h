/* A plan as ONNX nodes: the twin of worker/data/prepare/encoder.c. */
#pragma once

#include "worker/data/prepare/plan.h"
#include "worker/export/onnx.h"

/* Adds an input for each column that is used, and returns the features as floats [batch, plan->features]. */
const char *features_add(struct onnx_graph *graph, const struct plan *plan);
