#include "tests/unit/support.h"

#include <math.h>
#include <pthread.h>

#include "tests/unit/learn/world.h"
#include "worker/graph/learn/operator.h"
#include "worker/math/blas.h"

static const struct recipe usual = {
    .dimension = 10,
    .entities = 30,
    .edges = 23,
    .op = OPERATOR_COMPLEX_DIAGONAL,
    .settings = { .loss = GRAPH_LOSS_SOFTMAX, .margin = 0.1F, .batch_negatives = 4, .uniform_negatives = 6 }
};

static double train(struct learner *learner, struct step *step, struct edge *edges, size_t count,
                    uint64_t seed)
{
    return learner_train(learner, &step->tables, &(struct learner_batch){ edges, count, 0.1F, 0.1F, seed });
}

static bool is_finite(const struct world *w, const struct step *step)
{
    for (size_t i = 0; i < w->starts[WORLD_PARTS]; i++)
        if (!isfinite(step->values[i]))
            return false;
    return isfinite(step->loss);
}

static void a_batch_of_several_relations_trains_as_one_batch_for_each(void **state)
{
    (void)state;
    struct world *w = world_new(&usual);
    w->relations[1].all_negatives = true;
    w->relations[2].types[SIDE_RHS] = 1;
    for (size_t i = 0; i < usual.edges; i++)
        w->edges[i].relation = i * i % 5 % WORLD_RELATIONS + (i % 7 == 3);
    struct step *mixed = step_new(w, 0), *apart = step_new(w, 0);
    struct learner *learner = world_learner(w);
    for (size_t id = 0; id < WORLD_RELATIONS; id++) {
        struct edge edges[32];
        size_t count = 0;
        for (size_t i = 0; i < usual.edges; i++)
            if (w->edges[i].relation == id)
                edges[count++] = w->edges[i];
        assert_true(count > 0);
        apart->loss += train(learner, apart, edges, count, 7);
    }
    assert_true(train(learner, mixed, w->edges, 0, 7) == 0);
    assert_true(train(learner, mixed, w->edges, usual.edges, 7) == apart->loss);
    assert_memory_equal(mixed->values, apart->values, w->starts[WORLD_PARTS] * sizeof(float));
    learner_free(learner);
    step_free(mixed);
    step_free(apart);
    world_free(w);
}

static void long_vectors_are_shortened_before_they_are_scored(void **state)
{
    (void)state;
    struct recipe recipe = usual;
    recipe.all_negatives = true;
    recipe.max_norm = 1.6F;
    struct world *w = world_new(&recipe);
    struct step *limited = world_step(w, kernels_best(), 1, 0.1F, 0.1F);
    size_t shortened = 0;
    for (float *row = w->values; row < w->values + w->starts[1]; row += recipe.dimension) {
        float length = 0;
        for (size_t i = 0; i < recipe.dimension; i++)
            length = hypotf(length, row[i]);
        for (size_t i = 0; i < recipe.dimension; i++)
            row[i] *= fminf(1, recipe.max_norm / length);
        shortened += length > recipe.max_norm;
    }
    assert_in_range(shortened, 5, recipe.entities - 5);
    w->schema.max_norm = 0;
    struct step *plain = world_step(w, kernels_best(), 1, 0.1F, 0.1F);
    for (size_t i = 0; i < w->starts[WORLD_PARTS]; i++)
        assert_true(fabsf(limited->values[i] - plain->values[i]) < 1e-5F);
    step_free(limited);
    step_free(plain);
    world_free(w);
}

static struct world *world_of_case(size_t number)
{
    struct recipe recipe = usual;
    recipe.comparator = number % COMPARATOR_COUNT;
    recipe.settings.loss = number / COMPARATOR_COUNT;
    recipe.settings.regularization = 0.1F;
    return world_new(&recipe);
}

static void vectors_that_are_zero_or_huge_stay_numbers(void **state)
{
    (void)state;
    static const float scales[] = { 0, 1e-20F, 1000 };
    for (size_t number = 0; number < (size_t)COMPARATOR_COUNT * GRAPH_LOSS_COUNT * LS_COUNT(scales);
         number++) {
        struct world *w = world_of_case(number / LS_COUNT(scales));
        for (size_t i = 0; i < w->starts[WORLD_SHARED]; i++)
            w->values[i] *= scales[number % LS_COUNT(scales)];
        struct step *step = world_step(w, kernels_best(), 0, 0.1F, 0.1F);
        if (!is_finite(w, step))
            fail_now("case %zu is not finite", number);
        step_free(step);
        world_free(w);
    }
}

/* The run stops on such a loss, which must not be hidden by a maximum or a cut-off. */
static void a_vector_that_is_no_number_shows_in_the_loss(void **state)
{
    (void)state;
    for (size_t number = 0; number < (size_t)COMPARATOR_COUNT * GRAPH_LOSS_COUNT; number++) {
        struct world *w = world_of_case(number);
        w->values[w->edges[5].ends[SIDE_LHS] * usual.dimension + 3] = NAN;
        for (size_t version = 0; kernels_version(version); version++) {
            struct step *step = world_step(w, kernels_version(version), 0, 0.1F, 0.1F);
            assert_true(isnan(step->loss));
            step_free(step);
        }
        world_free(w);
    }
}

static void a_relation_without_negatives_is_refused(void **state)
{
    (void)state;
    struct world *w = world_new(&usual);
    struct learner *learner = NULL;
    struct ls_error err;
    const struct learner_settings settings = { .most_edges = 10 };
    assert_int_equal(learner_new(&w->schema, &settings, &learner, &err), LS_INVALID);
    assert_contains(err.text, "\"relation\" has no negatives");
    world_free(w);
}

struct member {
    const struct world *world;
    struct step *step;
    struct learner *learner;
    uint64_t seed;
    pthread_t thread;
};

static void *train_often(void *context)
{
    const struct member *m = context;
    for (uint64_t i = 0; i < 60; i++)
        train(m->learner, m->step, m->world->edges, m->world->recipe.edges, m->seed * 1000 + i);
    return NULL;
}

/* Of the edges whose tail has the highest score, as evaluation computes it. */
static size_t count_first_places(const struct world *w, const struct step *step)
{
    size_t n = w->schema.dimension, count = 0;
    for (const struct edge *edge = w->edges; edge < w->edges + w->recipe.edges; edge++) {
        float query[64];
        graph_operator_apply(&w->schema, step->tables.shared, edge->relation, SIDE_LHS,
                             step->values + edge->ends[SIDE_LHS] * n, query);
        double truth = kernels_best()->dot(query, step->values + edge->ends[SIDE_RHS] * n, NULL, n);
        size_t beaten = 0;
        for (size_t row = 0; row < w->recipe.entities; row++)
            beaten += kernels_best()->dot(query, step->values + row * n, NULL, n) < truth;
        count += beaten == w->recipe.entities - 1;
    }
    return count;
}

static void threads_learn_the_same_vectors_together(void **state)
{
    (void)state;
    struct recipe recipe = usual;
    recipe.dimension = 32;
    recipe.entities = 200;
    recipe.edges = 60;
    recipe.dynamic = true;
    recipe.settings.uniform_negatives = 30;
    struct world *w = world_new(&recipe);
    struct step *step = step_new(w, 0);
    assert_in_range(count_first_places(w, step), 0, 5);
    struct member members[3];
    for (size_t i = 0; i < LS_COUNT(members); i++) {
        members[i] = (struct member){ w, step, world_learner(w), i };
        assert_int_equal(pthread_create(&members[i].thread, NULL, train_often, &members[i]), 0);
    }
    for (size_t i = 0; i < LS_COUNT(members); i++) {
        pthread_join(members[i].thread, NULL);
        learner_free(members[i].learner);
    }
    assert_in_range(count_first_places(w, step), 50, recipe.edges);
    step_free(step);
    world_free(w);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_of_several_relations_trains_as_one_batch_for_each),
        cmocka_unit_test(long_vectors_are_shortened_before_they_are_scored),
        cmocka_unit_test(vectors_that_are_zero_or_huge_stay_numbers),
        cmocka_unit_test(a_vector_that_is_no_number_shows_in_the_loss),
        cmocka_unit_test(a_relation_without_negatives_is_refused),
        cmocka_unit_test(threads_learn_the_same_vectors_together),
    };
    blas_set_threads(1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
