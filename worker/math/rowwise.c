#include "worker/math/rowwise.h"

#include "worker/math/lanes.h"

/* Calls part(at, left, ...) for each register's worth of `count` floats. The short part goes first: its loads
 * reach into a complex vector's other half, and would wait for the stores there. */
#define IN_PARTS(count, part, ...) \
    do { \
        const size_t whole = (count) / LANES * LANES; \
        if (whole < (count)) \
            part(whole, (count) % LANES, __VA_ARGS__); \
        for (size_t at = 0; at < whole; at += LANES) \
            part(at, LANES, __VA_ARGS__); \
    } while (0)

ALWAYS_INLINE void sum_part(size_t at, size_t left, lanes *total, const float *x)
{
    *total += lanes_read(x + at, left);
}

static float sum(const float *x, size_t count)
{
    lanes total = { 0 };
    IN_PARTS(count, sum_part, &total, x);
    return lanes_sum(total);
}

ALWAYS_INLINE void dot_part(size_t at, size_t left, lanes *total, const float *a, const float *b)
{
    *total = lanes_fma(lanes_read(a + at, left), lanes_read(b + at, left), *total);
}

/* Four sums, because each multiply-add waits for the one before it. */
ALWAYS_INLINE float dot(const float *a, const float *b, size_t count)
{
    enum { CHAINS = 4, STEP = CHAINS * LANES };
    lanes totals[CHAINS] = { 0 };
    for (; count >= STEP; count -= STEP, a += STEP, b += STEP)
        for (size_t i = 0; i < CHAINS; i++)
            dot_part(i * LANES, LANES, &totals[i], a, b);
    IN_PARTS(count, dot_part, &totals[0], a, b);
    return lanes_sum(totals[0] + (totals[1] + totals[2] + totals[3]));
}

ALWAYS_INLINE void mix_part(size_t at, size_t left, float *out, float a_factor, const float *a,
                            float b_factor, const float *b)
{
    lanes_write(out + at,
                lanes_fma(lanes_of(b_factor), lanes_read(b + at, left), a_factor * lanes_read(a + at, left)),
                left);
}

static void mix(float *out, float a_factor, const float *a, float b_factor, const float *b, size_t count)
{
    IN_PARTS(count, mix_part, out, a_factor, a, b_factor, b);
}

ALWAYS_INLINE void step_part(size_t at, size_t left, float *values, lanes factor, const float *slopes)
{
    lanes_write(values + at, lanes_fma(factor, lanes_read(slopes + at, left), lanes_read(values + at, left)),
                left);
}

/* In stages, so that no row waits for its own root and division. */
static void adagrad(const struct row_steps *steps, size_t width, float rate, float epsilon)
{
    const float share = 1 / (float)width;
    float factors[ROWWISE_MOST_STEPS] = { 0 };
    for (size_t i = 0; i < steps->count; i++) {
        __builtin_prefetch(steps->squares[i], 1); /* Other threads write to its neighbours all the time. */
        factors[i] = share * dot(steps->slopes[i], steps->slopes[i], width);
    }
    /* Whatever those write to it, the sum that we use has our slopes in it, which bounds the step. */
    for (size_t i = 0; i < steps->count; i++) {
        factors[i] += *steps->squares[i];
        *steps->squares[i] = factors[i];
    }
    for (size_t i = 0; i < steps->count; i += LANES)
        lanes_store(factors + i, -rate / (lanes_sqrt(lanes_load(factors + i)) + epsilon));
    for (size_t i = 0; i < steps->count; i++) {
        float *values = steps->values[i];
        const float *slopes = steps->slopes[i];
        const lanes factor = lanes_of(factors[i]);
        IN_PARTS(width, step_part, values, factor, slopes);
    }
}

ALWAYS_INLINE void add_part(size_t at, size_t left, float *out, const float *a, const float *b)
{
    lanes_write(out + at, lanes_read(a + at, left) + lanes_read(b + at, left), left);
}

static void add(float *out, const float *a, const float *b, size_t count)
{
    IN_PARTS(count, add_part, out, a, b);
}

ALWAYS_INLINE void multiply_part(size_t at, size_t left, float *out, const float *a, const float *b)
{
    lanes_write(out + at, lanes_read(a + at, left) * lanes_read(b + at, left), left);
}

static void multiply(float *out, const float *a, const float *b, size_t count)
{
    IN_PARTS(count, multiply_part, out, a, b);
}

ALWAYS_INLINE void multiply_back_part(size_t at, size_t left, float *slopes, float *factor_slopes,
                                      const float *in, const float *factors)
{
    lanes slope = lanes_read(slopes + at, left), before = lanes_read(factor_slopes + at, left);
    lanes_write(factor_slopes + at, lanes_fma(slope, lanes_read(in + at, left), before), left);
    lanes_write(slopes + at, slope * lanes_read(factors + at, left), left);
}

static void multiply_back(float *slopes, float *factor_slopes, const float *in, const float *factors,
                          size_t count)
{
    IN_PARTS(count, multiply_back_part, slopes, factor_slopes, in, factors);
}

ALWAYS_INLINE void cubes_part(size_t at, size_t left, float *slopes, const float *x, float weight)
{
    lanes value = lanes_read(x + at, left);
    lanes_write(slopes + at, lanes_fma(3 * weight * lanes_abs(value), value, lanes_read(slopes + at, left)),
                left);
}

static void cubes(float *slopes, const float *x, float weight, size_t count)
{
    IN_PARTS(count, cubes_part, slopes, x, weight);
}

struct complex_lanes {
    lanes real, imaginary;
};

ALWAYS_INLINE struct complex_lanes read_complex(const float *from, size_t half, size_t left)
{
    return (struct complex_lanes){ lanes_read(from, left), lanes_read(from + half, left) };
}

ALWAYS_INLINE void write_complex(float *to, size_t half, struct complex_lanes z, size_t left)
{
    lanes_write(to, z.real, left);
    lanes_write(to + half, z.imaginary, left);
}

ALWAYS_INLINE struct complex_lanes conjugate(struct complex_lanes z)
{
    return (struct complex_lanes){ z.real, -z.imaginary };
}

ALWAYS_INLINE struct complex_lanes times(struct complex_lanes x, struct complex_lanes y)
{
    return (struct complex_lanes){ lanes_fma(x.real, y.real, -(x.imaginary * y.imaginary)),
                                   lanes_fma(x.real, y.imaginary, x.imaginary * y.real) };
}

ALWAYS_INLINE void complex_multiply_part(size_t at, size_t left, size_t half, float *out, const float *a,
                                         const float *b)
{
    write_complex(out + at, half, times(read_complex(a + at, half, left), read_complex(b + at, half, left)),
                  left);
}

static void complex_multiply(float *out, const float *a, const float *b, size_t count)
{
    IN_PARTS(count / 2, complex_multiply_part, count / 2, out, a, b);
}

/* Each factor's slope is that of the product times the other's conjugate. */
ALWAYS_INLINE void complex_back_part(size_t at, size_t left, size_t half, float *slopes, float *factor_slopes,
                                     const float *in, const float *factors)
{
    struct complex_lanes slope = read_complex(slopes + at, half, left),
                         total = read_complex(factor_slopes + at, half, left);
    struct complex_lanes more = times(slope, conjugate(read_complex(in + at, half, left)));
    total.real += more.real;
    total.imaginary += more.imaginary;
    write_complex(slopes + at, half, times(slope, conjugate(read_complex(factors + at, half, left))), left);
    write_complex(factor_slopes + at, half, total, left);
}

static void complex_multiply_back(float *slopes, float *factor_slopes, const float *in, const float *factors,
                                  size_t count)
{
    IN_PARTS(count / 2, complex_back_part, count / 2, slopes, factor_slopes, in, factors);
}

ALWAYS_INLINE void complex_cubes_part(size_t at, size_t left, size_t half, float *slopes, const float *x,
                                      float weight)
{
    struct complex_lanes slope = read_complex(slopes + at, half, left), z = read_complex(x + at, half, left);
    lanes factor = 3 * weight * lanes_sqrt(lanes_fma(z.real, z.real, z.imaginary * z.imaginary));
    slope.real = lanes_fma(factor, z.real, slope.real);
    slope.imaginary = lanes_fma(factor, z.imaginary, slope.imaginary);
    write_complex(slopes + at, half, slope, left);
}

static void complex_cubes(float *slopes, const float *x, float weight, size_t count)
{
    IN_PARTS(count / 2, complex_cubes_part, count / 2, slopes, x, weight);
}

const struct rowwise ROWWISE = {
    .adagrad = adagrad,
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
