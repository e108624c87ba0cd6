#include "worker/math/rowwise.h"

#include "worker/math/lanes.h"

static float sum(const float *x, size_t count)
{
    lanes total = { 0 };
    for (size_t i = 0; i < count; i += LANES)
        total += lanes_read(x + i, count - i);
    return lanes_sum(total);
}

static float dot(const float *a, const float *b, size_t count)
{
    lanes total = { 0 };
    for (size_t i = 0; i < count; i += LANES)
        total = lanes_fma(lanes_read(a + i, count - i), lanes_read(b + i, count - i), total);
    return lanes_sum(total);
}

static void mix(float *out, float a_factor, const float *a, float b_factor, const float *b, size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        size_t left = count - i;
        lanes_write(out + i, a_factor * lanes_read(a + i, left) + b_factor * lanes_read(b + i, left), left);
    }
}

static void add(float *out, const float *a, const float *b, size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        lanes_write(out + i, lanes_read(a + i, count - i) + lanes_read(b + i, count - i), count - i);
}

static void multiply(float *out, const float *a, const float *b, size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        lanes_write(out + i, lanes_read(a + i, count - i) * lanes_read(b + i, count - i), count - i);
}

static void multiply_back(float *slopes, float *factor_slopes, const float *in, const float *factors,
                          size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        size_t left = count - i;
        lanes slope = lanes_read(slopes + i, left), before = lanes_read(factor_slopes + i, left);
        lanes_write(factor_slopes + i, lanes_fma(slope, lanes_read(in + i, left), before), left);
        lanes_write(slopes + i, slope * lanes_read(factors + i, left), left);
    }
}

static void cubes(float *slopes, const float *x, float weight, size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        size_t left = count - i;
        lanes value = lanes_read(x + i, left);
        lanes_write(slopes + i, lanes_read(slopes + i, left) + 3 * weight * lanes_abs(value) * value, left);
    }
}

struct complex_lanes {
    lanes real, imaginary;
};

ALWAYS_INLINE struct complex_lanes read_complex(const float *vector, size_t at, size_t half)
{
    return (struct complex_lanes){ lanes_read(vector + at, half - at),
                                   lanes_read(vector + half + at, half - at) };
}

ALWAYS_INLINE void write_complex(float *vector, size_t at, size_t half, lanes real, lanes imaginary)
{
    lanes_write(vector + at, real, half - at);
    lanes_write(vector + half + at, imaginary, half - at);
}

static void complex_multiply(float *out, const float *a, const float *b, size_t count)
{
    for (size_t i = 0, half = count / 2; i < half; i += LANES) {
        struct complex_lanes x = read_complex(a, i, half), y = read_complex(b, i, half);
        write_complex(out, i, half, x.real * y.real - x.imaginary * y.imaginary,
                      x.real * y.imaginary + x.imaginary * y.real);
    }
}

/* Each factor's slope is that of the product times the other's conjugate. */
static void complex_multiply_back(float *slopes, float *factor_slopes, const float *in, const float *factors,
                                  size_t count)
{
    for (size_t i = 0, half = count / 2; i < half; i += LANES) {
        struct complex_lanes s = read_complex(slopes, i, half), total = read_complex(factor_slopes, i, half);
        struct complex_lanes x = read_complex(in, i, half), f = read_complex(factors, i, half);
        write_complex(factor_slopes, i, half, total.real + (s.real * x.real + s.imaginary * x.imaginary),
                      total.imaginary + (s.imaginary * x.real - s.real * x.imaginary));
        write_complex(slopes, i, half, s.real * f.real + s.imaginary * f.imaginary,
                      s.imaginary * f.real - s.real * f.imaginary);
    }
}

static void complex_cubes(float *slopes, const float *x, float weight, size_t count)
{
    for (size_t i = 0, half = count / 2; i < half; i += LANES) {
        struct complex_lanes s = read_complex(slopes, i, half), z = read_complex(x, i, half);
        lanes factor = 3 * weight * lanes_sqrt(z.real * z.real + z.imaginary * z.imaginary);
        write_complex(slopes, i, half, s.real + factor * z.real, s.imaginary + factor * z.imaginary);
    }
}

const struct rowwise ROWWISE = {
    .sum = sum,
    .dot = dot,
    .mix = mix,
    .add = add,
    .multiply = multiply,
    .complex_multiply = complex_multiply,
    .multiply_back = multiply_back,
    .complex_multiply_back = complex_multiply_back,
    .cubes = cubes,
    .complex_cubes = complex_cubes,
};
