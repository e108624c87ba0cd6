#include "tests/unit/support.h"

#include <math.h>

#include "base/memory.h"
#include "tests/unit/learn/objective.h"
#include "worker/math/blas.h"
#include "worker/math/hash.h"

/* Sums so large that a batch adds nothing to them, and their root as the rate: the step is the gradient. */
#define FULL_SQUARE 0x1p60F
#define FULL_RATE 0x1p30F

static void expect_near(const struct world *w, const char *what, double got, double wanted, double slack)
{
    const struct recipe *r = &w->recipe;
    if (!(fabs(got - wanted) <= slack))
        fail_now("%s is %.7g, not %.7g (%s, %s, loss %d, dynamic %d, all %d, bias %d, seed %d)", what, got,
                 wanted, graph_operator_names[r->op], graph_comparator_names[r->comparator], r->settings.loss,
                 r->dynamic, r->all_negatives, r->bias, (int)r->seed);
}

static double direction(const struct world *w, size_t i)
{
    return hash_signed_unit(w->recipe.seed + 77, i);
}

/* With one part of the parameters moved along a random direction, which any wrong slope has a share in. */
static struct objective moved(const struct world *w, size_t part, double distance)
{
    double *values = memory_new(w->starts[WORLD_PARTS], sizeof *values);
    for (size_t i = 0; i < w->starts[WORLD_PARTS]; i++)
        values[i] =
            w->values[i] + (i >= w->starts[part] && i < w->starts[part + 1] ? distance * direction(w, i) : 0);
    struct objective objective = objective_at(w, values);
    free(values);
    return objective;
}

static void check_slope(const struct world *w, const struct step *step, size_t part, double wanted)
{
    double along = 0, square = 0;
    for (size_t i = w->starts[part]; i < w->starts[part + 1]; i++) {
        double slope = (double)w->values[i] - step->values[i];
        along += slope * direction(w, i);
        square += slope * slope;
    }
    /* A distance near zero, as a self-loop has, comes from a difference of squares. */
    double share = w->recipe.comparator == COMPARATOR_L2 ? 2e-3 : 1e-4;
    expect_near(w, part == WORLD_SHARED ? "the shared slope" : "a table's slope", along, wanted,
                share * sqrt(square) + 2e-5);
}

/* Each sum gets the square of a whole gradient once, however often its row is used. */
static void check_adagrad(const struct world *w, const struct step *plain)
{
    const float before = 0.5F, rates[WORLD_PARTS] = { 0.25F, 0.25F, 0.125F };
    struct step *step = world_step(w, kernels_best(), before, rates[0], rates[WORLD_SHARED]);
    for (size_t part = 0, row = 0; part < WORLD_PARTS; part++) {
        size_t n = part == WORLD_SHARED ? 1 : w->schema.dimension;
        for (size_t first = w->starts[part]; first < w->starts[part + 1]; first += n, row++) {
            double square = before;
            for (size_t i = first; i < first + n; i++)
                square += pow((double)w->values[i] - plain->values[i], 2) / (double)n;
            expect_near(w, "a sum", step->squares[row], square, 1e-4 * square);
            for (size_t i = first; i < first + n; i++)
                expect_near(w, "a step", w->values[i] - step->values[i],
                            rates[part] * (w->values[i] - plain->values[i]) / sqrt(square), 1e-4);
        }
    }
    step_free(step);
}

static void check(const struct recipe *recipe)
{
    const double distance = 1e-7;
    struct world *w = world_new(recipe);
    double loss = 0, slopes[WORLD_PARTS] = { 0 };
    for (size_t part = 0; part < WORLD_PARTS; part++) {
        if (part == 1 && !recipe->two_tables)
            continue;
        struct objective up = moved(w, part, distance), down = moved(w, part, -distance);
        slopes[part] = (up.loss + up.penalty - down.loss - down.penalty) / (2 * distance);
        loss = (up.loss + down.loss) / 2;
    }
    for (size_t version = 0; kernels_version(version); version++) {
        struct step *step = world_step(w, kernels_version(version), FULL_SQUARE, FULL_RATE, FULL_RATE);
        expect_near(w, "the loss", step->loss, loss,
                    (recipe->comparator == COMPARATOR_L2 ? 1e-3 : 2e-5) * loss + 1e-5);
        for (size_t part = 0; part < WORLD_PARTS; part++)
            check_slope(w, step, part, slopes[part]);
        if (kernels_version(version) == kernels_best())
            check_adagrad(w, step);
        step_free(step);
    }
    world_free(w);
}

/* Takes the next digit of a case's number. */
static size_t pick(uint64_t *number, size_t choices)
{
    size_t choice = *number % choices;
    *number /= choices;
    return choice;
}

/* The options vary from case to case. */
static struct recipe recipe_with_options(uint64_t seed)
{
    uint64_t options = hash_mix(5, seed);
    struct recipe r = { .seed = seed, .settings.margin = 0.3F };
    r.bias = pick(&options, 2);
    r.global_embedding = pick(&options, 2);
    r.two_tables = pick(&options, 2);
    r.settings.regularization = 0.1F * (float)pick(&options, 2);
    r.cramped = pick(&options, 2);
    r.dimension = 5 + pick(&options, 6);
    return r;
}

static void every_operator_comparator_loss_and_kind_of_negatives_has_the_right_gradient(void **state)
{
    (void)state;
    enum { KINDS = 4, CASES = OPERATOR_COUNT * COMPARATOR_COUNT * GRAPH_LOSS_COUNT * KINDS * 2 };
    for (uint64_t seed = 0; seed < CASES; seed++) {
        uint64_t number = seed;
        struct recipe r = recipe_with_options(seed);
        r.op = pick(&number, OPERATOR_COUNT);
        r.comparator = pick(&number, COMPARATOR_COUNT);
        r.settings.loss = pick(&number, GRAPH_LOSS_COUNT);
        r.dynamic = pick(&number, 2);
        r.all_negatives = number == 0;
        r.settings.batch_negatives = number & 1 ? 3 : 0;
        r.settings.uniform_negatives = number & 2 ? 5 : 0;
        r.dimension += r.op == OPERATOR_COMPLEX_DIAGONAL ? r.dimension % 2 : 0;
        r.entities = 9;
        r.edges = 7;
        check(&r);
    }
}

static void sizes_around_registers_blocks_and_tiles_have_the_right_gradient(void **state)
{
    (void)state;
    static const struct {
        size_t dimension, entities, edges, batch, uniform; /* All are negatives if the last two are 0. */
    } sizes[] = {
        { 2, 1, 1, 1, 0 },     { 3, 1, 4, 0, 0 },       { 17, 5, 1, 50, 50 },     { 100, 900, 53, 50, 50 },
        { 33, 40, 66, 65, 3 }, { 7, 300, 250, 245, 0 }, { 18, 700, 12, 10, 490 }, { 9, 60, 70, 0, 241 },
        { 15, 483, 67, 0, 0 }, { 250, 21, 9, 0, 0 },    { 16, 5000, 130, 8, 16 },
    };
    for (uint64_t seed = 0; seed < LS_COUNT(sizes) * GRAPH_LOSS_COUNT; seed++) {
        size_t i = seed / GRAPH_LOSS_COUNT;
        struct recipe r = recipe_with_options(seed);
        r.settings.loss = seed % GRAPH_LOSS_COUNT;
        r.dimension = sizes[i].dimension;
        r.entities = sizes[i].entities;
        r.edges = sizes[i].edges;
        r.settings.batch_negatives = sizes[i].batch;
        r.settings.uniform_negatives = sizes[i].uniform;
        r.all_negatives = sizes[i].batch + sizes[i].uniform == 0;
        r.op = r.dimension % 2 ? (i % 2 ? OPERATOR_DIAGONAL : OPERATOR_AFFINE) : OPERATOR_COMPLEX_DIAGONAL;
        r.comparator = r.dimension > 3 ? seed % COMPARATOR_COUNT : COMPARATOR_DOT;
        r.dynamic = seed % 2;
        check(&r);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_operator_comparator_loss_and_kind_of_negatives_has_the_right_gradient),
        cmocka_unit_test(sizes_around_registers_blocks_and_tiles_have_the_right_gradient),
    };
    blas_set_threads(1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
