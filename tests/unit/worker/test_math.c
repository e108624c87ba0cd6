#include "tests/unit/support.h"

#include <math.h>

#include "base/memory.h"
#include "worker/math/auc.h"
#include "worker/math/blas.h"
#include "worker/math/hash.h"
#include "worker/math/kernels.h"
#include "worker/train/order.h"

enum { SIZE = 1200 };

struct arrays {
    float a[SIZE], b[SIZE], c[SIZE], d[SIZE];
    double totals[3];
};

/* Feeds each kernel the results of those before it, so that a difference anywhere shows at the end. */
static void run_all(const struct kernels *k, size_t rows, size_t width, struct arrays *x)
{
    static const uint64_t starts[] = { 0, 3, 3, 6 };
    static const uint32_t columns[] = { 0, 2, 3, 1, 2, 9 };
    const struct update_rule rule = { 0.1F, 0.05F, 0.01F, 0.99F, 0.9F, 0.99F, 1e-8F, 2, 3 };
    size_t count = rows * width;
    uint8_t bytes[SIZE];
    float targets[SIZE];
    memset(x, 0, sizeof *x);
    for (size_t i = 0; i < SIZE; i++) {
        x->a[i] = hash_signed_unit(1, i);
        x->b[i] = hash_signed_unit(2, i);
        bytes[i] = (uint8_t)hash_mix(3, i);
        targets[i] = bytes[i] & 1;
    }
    k->widen_bytes(x->d, bytes, count);
    k->sgd(&rule, count, x->a, x->b, NULL, NULL);
    k->momentum(&rule, count, x->a, x->b, x->c, NULL);
    k->adam(&rule, count, x->a, x->b, x->c, x->d);
    k->adagrad(&rule, count, x->a, x->b, x->d, NULL);
    k->add_bias(x->b, x->a, rows, width);
    k->sum_rows(x->c, x->b, rows, width);
    k->add_bias_relu(x->b, x->c, rows, width);
    k->relu_back_sum_rows(x->c, x->a, x->b, rows, width);
    struct sparse_rows sparse = { starts, columns, targets, (const size_t[]){ 2, 1, 0 }, 3, 4 };
    k->sparse_backward(x->c, NULL, &sparse, x->a, width);
    k->sparse_backward(x->c, (const uint32_t[]){ 3, 0, 1, 2 }, &sparse, x->b, width);
    k->sparse_forward(x->b + 600, &sparse, x->c, width);
    k->add_scaled(x->a, 0.3F, x->c, count);
    x->totals[0] = k->dot(x->a, x->b, NULL, count);
    x->totals[1] = k->dot(x->a, x->b, x->d, count);
    x->totals[2] = k->logistic_loss(x->a, targets, count, 0.5F);
    k->add_scaled(x->d, -2, (float[SIZE]){ [0] = 50, [5] = 50 }, count);
    for (size_t i = 0; i < count; i++)
        x->d[i] = -fabsf(x->d[i]);
    k->exponentiate(x->d, count);
}

static void every_version_gives_the_portable_bits(void **state)
{
    static struct arrays expected, got;
    (void)state;
    for (size_t width = 1; width <= 70; width++) {
        size_t rows = 590 / width;
        run_all(kernels_version(0), rows, width, &expected);
        assert_true(isfinite(expected.totals[0] + expected.totals[1] + expected.totals[2]));
        for (size_t version = 1; kernels_version(version); version++) {
            run_all(kernels_version(version), rows, width, &got);
            assert_memory_equal(&got, &expected, sizeof got);
        }
    }
}

static void check_product(size_t m, size_t k, size_t n, bool transposed, bool accumulate)
{
    static _Alignas(64) char scratch[SKIPPING_SCRATCH_BYTES];
    /* Of exactly their sizes, so that the sanitizer sees any overrun. */
    float *a = memory_new(1, m * k * sizeof *a), *b = memory_new(1, k * n * sizeof *b);
    float *expected = memory_new(1, m * n * sizeof *a), *got = memory_new(1, m * n * sizeof *a);
    for (size_t i = 0; i < m * k; i++)
        a[i] = fmaxf(hash_signed_unit(1, i), 0);
    for (size_t i = 0; i < k * n; i++)
        b[i] = hash_signed_unit(2, i);
    for (size_t i = 0; i < m * n; i++) {
        expected[i] = accumulate ? hash_signed_unit(3, i) : 0;
        for (size_t level = 0; level < k; level++)
            expected[i] = fmaf(a[transposed ? level * m + i / n : i / n * k + level], b[level * n + i % n],
                               expected[i]);
    }
    for (size_t version = 0; kernels_version(version); version++) {
        for (size_t i = 0; i < m * n; i++)
            got[i] = hash_signed_unit(3, i);
        kernels_version(version)->skipping->multiply(
            &(struct product){ got, a, b, m, k, n, transposed, accumulate }, scratch);
        for (size_t i = 0; i < m * n; i++)
            if (got[i] != expected[i])
                fail_now("%s, %zu by %zu by %zu: element %zu differs", kernels_version(version)->name, m, k,
                         n, i);
    }
    free(a);
    free(b);
    free(expected);
    free(got);
}

static void skipping_zeros_changes_no_product(void **state)
{
    static const size_t shapes[][3] = { { 1, 1, 1 },    { 16, 8, 64 },   { 131, 7, 33 },
                                        { 9, 263, 70 }, { 3, 130, 580 }, { 140, 129, 64 } };
    (void)state;
    for (size_t i = 0; i < LS_COUNT(shapes); i++)
        for (int variant = 0; variant < 4; variant++)
            check_product(shapes[i][0], shapes[i][1], shapes[i][2], variant & 1, variant & 2);
}

static void logistic_loss_is_accurate_at_any_score(void **state)
{
    (void)state;
    for (int i = -800; i <= 800; i++) {
        float score = (float)i / 10, gradient = score, target = 1;
        double loss = kernels_best()->logistic_loss(&gradient, &target, 1, 1);
        assert_true(fabs(loss / log1p(exp(-(double)score)) - 1) < 1e-6);
        assert_true(fabs(gradient * (1 + exp((double)score)) + 1) < 1e-6);
    }
    assert_true(isnan(kernels_best()->logistic_loss((float[]){ NAN }, (float[]){ 0 }, 1, 1)));
}

static void auc_counts_pairs(void **state)
{
    enum { COUNT = 300 };
    float scores[COUNT], targets[COUNT];
    uint32_t scratch[2 * COUNT];
    double wins = 0, pairs = 0;
    (void)state;
    for (size_t i = 0; i < COUNT; i++) {
        targets[i] = i % 3 == 0;
        scores[i] = roundf(4 * hash_signed_unit(1, i) + targets[i]) * 0.37F; /* With ties, and both zeros. */
    }
    for (size_t i = 0; i < COUNT; i += 3) {
        for (size_t j = 0; j < COUNT; j++) {
            pairs += targets[j] == 0;
            wins += targets[j] != 0 ? 0 : scores[i] > scores[j] ? 1 : scores[i] == scores[j] ? 0.5 : 0;
        }
    }
    assert_true(auc_compute(scores, targets, COUNT, scratch) == wins / pairs);
    assert_true(isnan(auc_compute(scores, targets, 1, scratch)));
}

static void binned_auc_is_close_to_the_exact_one(void **state)
{
    enum { COUNT = 20000 };
    static float scores[COUNT], targets[COUNT];
    static uint32_t scratch[2 * COUNT];
    double *counts = memory_new(AUC_BINS, 2 * sizeof *counts);
    (void)state;
    for (size_t i = 0; i < COUNT; i++) {
        targets[i] = i % 5 == 0;
        scores[i] = i % 7 ? 3 * hash_signed_unit(2, i) + targets[i] : 0;
    }
    auc_count(counts, scores, targets, 1);
    assert_true(isnan(auc_of_counts(counts)));
    auc_count(counts, scores + 1, targets + 1, COUNT - 1);
    assert_true(fabs(auc_of_counts(counts) - auc_compute(scores, targets, COUNT, scratch)) < 1e-5);
    free(counts);
}

static void an_epoch_has_each_row_once(void **state)
{
    static const size_t sizes[] = { 1, 2, 3, 255, 256, 257, 1024, 1025, 5000 };
    static size_t rows[5000], seen[5000];
    (void)state;
    for (size_t i = 0; i < LS_COUNT(sizes); i++) {
        struct order order = order_of_epoch(sizes[i], true, 5, (int64_t)i);
        memset(seen, 0, sizeof seen);
        order_fill(&order, 0, sizes[i] / 3, rows);
        order_fill(&order, sizes[i] / 3, sizes[i] - sizes[i] / 3, rows + sizes[i] / 3);
        for (size_t place = 0; place < sizes[i]; place++)
            require(rows[place] < sizes[i] && seen[rows[place]]++ == 0);
    }
}

static void any_row_is_as_likely_in_any_place(void **state)
{
    enum { ROWS = 10, EPOCHS = 20000 };
    size_t counts[ROWS][ROWS] = { { 0 } }, rows[ROWS];
    (void)state;
    for (int64_t epoch = 0; epoch < EPOCHS; epoch++) {
        struct order order = order_of_epoch(ROWS, true, 0, epoch);
        order_fill(&order, 0, ROWS, rows);
        for (size_t place = 0; place < ROWS; place++)
            counts[place][rows[place]]++;
    }
    for (size_t i = 0; i < (size_t)ROWS * ROWS; i++)
        assert_in_range(counts[i / ROWS][i % ROWS], 1800, 2200);
}

static void a_generic_blas_kernel_is_replaced(void **state)
{
    (void)state;
    assert_null(blas_better_kernel("Zen"));
    assert_int_equal(blas_better_kernel("Prescott") != NULL, kernels_version(1) != NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_version_gives_the_portable_bits),
        cmocka_unit_test(skipping_zeros_changes_no_product),
        cmocka_unit_test(logistic_loss_is_accurate_at_any_score),
        cmocka_unit_test(auc_counts_pairs),
        cmocka_unit_test(binned_auc_is_close_to_the_exact_one),
        cmocka_unit_test(an_epoch_has_each_row_once),
        cmocka_unit_test(any_row_is_as_likely_in_any_place),
        cmocka_unit_test(a_generic_blas_kernel_is_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
