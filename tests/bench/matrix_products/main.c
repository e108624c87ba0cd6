/* matrix_products BATCH WIDTH WIDTH...
 *
 * Prints the samples a second of an MLP's training step if it were only its matrix products, on one thread of
 * OpenBLAS. Weights may be stored either way round, so both are timed and the better counts. */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include <cblas.h>

#include "base/clock.h"

enum { MOST_WIDTHS = 8, LARGEST = 8192, CACHE_LINE = 64, WARM_UP_STEPS = 10 };

static const double seconds_each = 0.4;

struct layer {
    int inputs, outputs;
    float *input, *input_gradient, *weights, *weight_gradient, *output, *output_gradient;
};

static void multiply(float *out, const float *a, bool transpose_a, const float *b, bool transpose_b, int m,
                     int k, int n)
{
    cblas_sgemm(CblasRowMajor, transpose_a ? CblasTrans : CblasNoTrans,
                transpose_b ? CblasTrans : CblasNoTrans, m, n, k, 1, a, transpose_a ? m : k, b,
                transpose_b ? k : n, 0, out, n);
}

static void step(const struct layer *layers, int count, int batch, bool outputs_first)
{
    for (const struct layer *l = layers; l < layers + count; l++)
        multiply(l->output, l->input, false, l->weights, outputs_first, batch, l->inputs, l->outputs);
    for (int i = count - 1; i >= 0; i--) {
        const struct layer *l = &layers[i];
        if (outputs_first)
            multiply(l->weight_gradient, l->output_gradient, true, l->input, false, l->outputs, batch,
                     l->inputs);
        else
            multiply(l->weight_gradient, l->input, true, l->output_gradient, false, l->inputs, batch,
                     l->outputs);
        if (i > 0) /* Nothing needs the gradient of the data. */
            multiply(l->input_gradient, l->output_gradient, false, l->weights, !outputs_first, batch,
                     l->outputs, l->inputs);
    }
}

static double samples_per_second(const struct layer *layers, int count, int batch, bool outputs_first)
{
    for (int i = 0; i < WARM_UP_STEPS; i++)
        step(layers, count, batch, outputs_first);
    double began = clock_monotonic_seconds(), samples = 0;
    while (clock_monotonic_seconds() - began < seconds_each) {
        step(layers, count, batch, outputs_first);
        samples += batch;
    }
    return samples / (clock_monotonic_seconds() - began);
}

/* Cuts a matrix of small, normal numbers from `memory`, or only counts its room when that is NULL. */
static float *cut(float *memory, size_t *used, int rows, int columns)
{
    size_t count = ((size_t)rows * columns + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    float *matrix = memory ? memory + *used : NULL;
    for (size_t i = 0; matrix && i < count; i++)
        matrix[i] = (float)(i % 13 + 1) / 1024;
    *used += count;
    return matrix;
}

/* Each layer reads what its neighbour wrote, as in training. Returns the floats that it takes. */
static size_t lay_out(struct layer *layers, int count, const int *widths, int batch, float *memory)
{
    size_t used = 0;
    for (int i = 0; i < count; i++) {
        struct layer *l = &layers[i];
        l->inputs = widths[i];
        l->outputs = widths[i + 1];
        l->input = i > 0 ? layers[i - 1].output : cut(memory, &used, batch, l->inputs);
        l->input_gradient = i > 0 ? layers[i - 1].output_gradient : NULL;
        l->weights = cut(memory, &used, l->inputs, l->outputs);
        l->weight_gradient = cut(memory, &used, l->inputs, l->outputs);
        l->output = cut(memory, &used, batch, l->outputs);
        l->output_gradient = cut(memory, &used, batch, l->outputs);
    }
    return used;
}

int main(int argc, char **argv)
{
    int numbers[MOST_WIDTHS + 1] = { 0 };
    bool valid = argc >= 4 && argc <= MOST_WIDTHS + 2;
    for (int i = 1; valid && i < argc; i++) {
        char *end;
        long number = strtol(argv[i], &end, 10);
        valid = !*end && number >= 1 && number <= LARGEST;
        numbers[i - 1] = (int)number;
    }
    if (!valid) {
        fprintf(stderr, "Usage: matrix_products BATCH WIDTH WIDTH..., each from 1 to %d\n", LARGEST);
        return 2;
    }
    int batch = numbers[0], count = argc - 3;
    struct layer layers[MOST_WIDTHS];
    float *memory =
        aligned_alloc(CACHE_LINE, lay_out(layers, count, numbers + 1, batch, NULL) * sizeof(float));
    if (!memory) {
        perror("allocate the matrices");
        return 1;
    }
    lay_out(layers, count, numbers + 1, batch, memory);
    openblas_set_num_threads(1);
    printf("%.0f\n", fmax(samples_per_second(layers, count, batch, false),
                          samples_per_second(layers, count, batch, true)));
    free(memory);
    return 0;
}
