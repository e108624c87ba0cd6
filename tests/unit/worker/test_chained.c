#include "tests/unit/support.h"

#include <math.h>

#include "base/memory.h"
#include "worker/math/hash.h"
#include "worker/math/kernels.h"

static float *random_floats(size_t count, uint64_t key)
{
    float *values = memory_new(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = hash_signed_unit(key, i);
    return values;
}

static void check_product(const struct chained *chained, size_t m, size_t k, size_t n)
{
    size_t stride = (n + CHAINED_STRIP - 1) / CHAINED_STRIP * CHAINED_STRIP;
    float *a = random_floats(m * k, 1), *b = random_floats(n * k, 2), *strips = random_floats(stride * k, 3),
          *out = random_floats(m * stride, 4);
    chained->pack(strips, b, n, k);
    chained->multiply(out, stride, a, strips, m, k, n);
    for (size_t i = 0; i < m * n; i++) {
        const float *row = a + i / n * k, *column = b + i % n * k;
        float found = out[i / n * stride + i % n];
        require(found == chained->dot(row, column, k));
        require(fabs(found - kernels_best()->dot(row, column, NULL, k)) < 1e-4);
    }
    free(a);
    free(b);
    free(strips);
    free(out);
}

static void an_element_has_the_bits_of_its_dot_product_wherever_it_is(void **state)
{
    (void)state;
    static const size_t shapes[][3] = { { 1, 1, 1 }, { 12, 64, 32 }, { 13, 37, 33 }, { 29, 101, 79 } };
    for (size_t version = 0; kernels_version(version); version++)
        for (size_t i = 0; i < LS_COUNT(shapes); i++)
            check_product(kernels_version(version)->chained, shapes[i][0], shapes[i][1], shapes[i][2]);
}

static void ties_and_nan_are_not_below(void **state)
{
    (void)state;
    float values[70] = { 2, 1, NAN, -INFINITY, [69] = 1 };
    for (size_t version = 0; kernels_version(version); version++) {
        const struct chained *chained = kernels_version(version)->chained;
        assert_int_equal(chained->count_not_below(values, LS_COUNT(values), 1), 4);
        assert_int_equal(chained->count_not_below(values, LS_COUNT(values), NAN), LS_COUNT(values));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_element_has_the_bits_of_its_dot_product_wherever_it_is),
        cmocka_unit_test(ties_and_nan_are_not_below),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
