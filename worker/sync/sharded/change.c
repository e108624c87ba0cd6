#include "worker/sync/sharded/change.h"

#include <math.h>

void change_between(const float *restrict record, const float *restrict base, size_t width, float epsilon,
                    float *restrict change)
{
    for (size_t i = 0; i < width; i++)
        change[i] = (record[i] - base[i]) * (sqrtf(record[width + i]) + epsilon);
    for (size_t i = width; i < 2 * width; i++)
        change[i] = record[i] - base[i];
}

void change_merge(float *restrict record, const float *restrict change, size_t width, float epsilon)
{
    float *squares = record + width;
    for (size_t i = 0; i < width; i++)
        squares[i] += change[width + i];
    for (size_t i = 0; i < width; i++)
        record[i] += change[i] / (sqrtf(squares[i]) + epsilon);
}
