/* The area under the ROC curve. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The chance that a row with the target 1 scores above one with the target 0; ties count half. NaN when
 * either kind is absent. `scratch` has room for 2 * count. */
double auc_compute(const float *scores, const float *targets, size_t count, uint32_t *scratch);
