/* Arithmetic on short vectors, in single precision throughout. An output may be one of the inputs. A complex
 * vector has its `count` / 2 real parts first. */
#pragma once

#include <stddef.h>

typedef void rowwise_pair(float *out, const float *a, const float *b, size_t count);
/* For out = in * factors: turns the slopes of out into those of in, and adds to those of the factors. */
typedef void rowwise_back(float *slopes, float *factor_slopes, const float *in, const float *factors,
                          size_t count);
/* Adds the slopes of weight * (the sum of the cubed moduli of x). */
typedef void rowwise_cubes(float *slopes, const float *x, float weight, size_t count);

enum { ROWWISE_MOST_STEPS = 32 };

/* Some different rows, and the slopes for a step of each. */
struct row_steps {
    size_t count;
    float *values[ROWWISE_MOST_STEPS], *squares[ROWWISE_MOST_STEPS];
    const float *slopes[ROWWISE_MOST_STEPS];
};

struct rowwise {
    /* Adagrad with one sum of squares for each row of `width` floats. */
    void (*adagrad)(const struct row_steps *steps, size_t width, float rate, float epsilon);
    float (*sum)(const float *x, size_t count);
    float (*dot)(const float *a, const float *b, size_t count);
    /* out = a_factor * a + b_factor * b */
    void (*mix)(float *out, float a_factor, const float *a, float b_factor, const float *b, size_t count);
    rowwise_pair *add, *multiply, *complex_multiply;
    rowwise_back *multiply_back, *complex_multiply_back;
    rowwise_cubes *cubes, *complex_cubes;
};
