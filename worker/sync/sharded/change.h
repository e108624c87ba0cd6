/* What several steps of adagrad did to a row, in a form that can be added to a row that others have changed
 * meanwhile. A record is `width` weights and then their sums of squares, and a change is as long.
 *
 * The weights' move travels without the step size, and the receiver gives it its own. So a change alone
 * reproduces the steps, and after others' it is as much smaller as the steps would have been. */
#pragma once

#include <stddef.h>

void change_between(const float *restrict record, const float *restrict base, size_t width, float epsilon,
                    float *restrict change);
void change_merge(float *restrict record, const float *restrict change, size_t width, float epsilon);
