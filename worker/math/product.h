/* A matrix product by the faster way. The choice depends only on the operands and the thread count, so runs
 * repeat. */
#pragma once

#include "worker/math/skipping.h"

enum { PRODUCT_SCRATCH_FLOATS = SKIPPING_SCRATCH_BYTES / sizeof(float) };

/* `scratch` is 64-byte aligned. */
void product_compute(const struct product *product, float *scratch);
