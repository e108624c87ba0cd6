/* A factorization as ONNX nodes. Its inputs are the two ids, as strings. */
#pragma once

#include "worker/data/prepare/plan.h"
#include "worker/export/onnx.h"
#include "worker/model/model.h"

/* ONNX's strings are UTF-8. */
LS_MUST_USE ls_status export_check_ids(const struct plan *plan, struct ls_error *err);

/* Adds the inputs too. Returns the predictions, as [batch, 1]. */
const char *export_factorization(struct onnx_graph *graph, const struct plan *plan, const struct model *model,
                                 const float *parameters);
