/* A linear model or an MLP as an ONNX file that takes the raw columns. docs/models.md has its interface. */
#pragma once

#include "worker/data/prepare/plan.h"
#include "worker/model/model.h"

/* Appends the file's bytes to `out`. */
LS_MUST_USE ls_status export_onnx(const struct plan *plan, const struct model *model, const float *parameters,
                                  struct text *out, struct ls_error *err);
