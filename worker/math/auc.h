/* The area under the ROC curve. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The chance that a row with the target 1 scores above one with the target 0; ties count half. NaN when
 * either kind is absent. `scratch` has room for 2 * count. */
double auc_compute(const float *scores, const float *targets, size_t count, uint32_t *scratch);

/* For any number of rows in fixed memory: counts[2 * AUC_BINS] starts at zero, and those of several callers
 * may be added up. Scores that agree in their first 12 bits, within 1 part in 2,048, count as ties. */
enum { AUC_BIN_BITS = 20, AUC_BINS = 1 << AUC_BIN_BITS };
void auc_count(double *counts, const float *scores, const float *targets, size_t count);
double auc_of_counts(const double *counts);
