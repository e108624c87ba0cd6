#include "worker/model/loss.h"

#include <math.h>

static double cross_entropy(const struct kernels *kernels, float *outputs, const float *targets, size_t rows,
                            size_t width, float scale)
{
    if (width == 1)
        return kernels->logistic_loss(outputs, targets, rows, scale);
    double total = 0;
    for (size_t row = 0; row < rows; row++) {
        float *scores = outputs + row * width, highest = scores[0];
        for (size_t i = 1; i < width; i++)
            highest = scores[i] > highest ? scores[i] : highest;
        for (size_t i = 0; i < width; i++)
            scores[i] -= highest;
        total -= scores[(size_t)targets[row]];
    }
    kernels->exponentiate(outputs, rows * width);
    for (size_t row = 0; row < rows; row++) {
        float *odds = outputs + row * width, sum = 0;
        for (size_t i = 0; i < width; i++)
            sum += odds[i];
        total += logf(sum);
        for (size_t i = 0; i < width; i++)
            odds[i] *= scale / sum;
        odds[(size_t)targets[row]] -= scale;
    }
    return total;
}

/* With more than two classes, each output sets its class against the rest. */
static double squared_hinge(const struct kernels *kernels, float *outputs, const float *targets, size_t rows,
                            size_t width, float scale)
{
    (void)kernels;
    double total = 0;
    for (size_t row = 0; row < rows; row++, outputs += width) {
        for (size_t i = 0; i < width; i++) {
            float sign = (size_t)targets[row] == (width == 1 ? 1 : i) ? 1 : -1;
            float shortfall = 1 - sign * outputs[i];
            shortfall = shortfall < 0 ? 0 : shortfall;
            total += (double)shortfall * shortfall;
            outputs[i] = -2 * sign * scale * shortfall;
        }
    }
    return total;
}

static double half_squared_error(const struct kernels *kernels, float *outputs, const float *targets,
                                 size_t rows, size_t width, float scale)
{
    (void)kernels, (void)width;
    double total = 0;
    for (size_t row = 0; row < rows; row++) {
        float error = outputs[row] - targets[row];
        total += 0.5 * error * error;
        outputs[row] = scale * error;
    }
    return total;
}

const struct loss loss_cross_entropy = { cross_entropy, 0.125F };
const struct loss loss_squared_hinge = { squared_hinge, 1 };
const struct loss loss_half_squared_error = { half_squared_error, 1 };
