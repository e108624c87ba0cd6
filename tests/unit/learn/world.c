#include "tests/unit/learn/world.h"

#include "base/memory.h"
#include "tests/unit/support.h"
#include "worker/math/hash.h"

static void make_schema(struct world *w)
{
    const struct recipe *r = &w->recipe;
    struct ls_error err;
    for (size_t i = 0; i < WORLD_TABLES; i++) {
        w->counts[i] = r->entities + 3 * i;
        w->types[i] = (struct entity_type){ "type", 1, &w->counts[i] };
    }
    for (size_t i = 0; i < WORLD_RELATIONS; i++)
        w->relations[i] = (struct relation){
            "relation", { 0, r->two_tables }, r->op, 1.5F - 0.5F * (float)i, r->all_negatives
        };
    w->schema = (struct graph_schema){ .types = w->types,
                                       .relations = w->relations,
                                       .type_count = WORLD_TABLES,
                                       .relation_count = r->dynamic ? 1 : WORLD_RELATIONS,
                                       .dynamic = r->dynamic,
                                       .relation_ids = WORLD_RELATIONS,
                                       .dimension = r->dimension,
                                       .comparator = r->comparator,
                                       .bias = r->bias,
                                       .max_norm = r->max_norm,
                                       .global_embedding = r->global_embedding };
    assert_ok(graph_schema_lay_out(&w->schema, &err), err);
}

/* Relations that are not dynamic make an update each, so a batch has only one of them. */
static void make_edges(struct world *w)
{
    const struct recipe *r = &w->recipe;
    w->edges = memory_new(r->edges, sizeof *w->edges);
    for (size_t i = 0; i < r->edges; i++) {
        uint64_t key = hash_mix(r->seed + 1, i);
        for (enum side side = 0; side < SIDE_COUNT; side++)
            w->edges[i].ends[side] = hash_mix(key, side) % w->counts[w->relations->types[side]];
        w->edges[i].relation = (r->dynamic ? hash_mix(key, 2) : r->seed) % WORLD_RELATIONS;
        w->edges[i].weight = 1 + hash_signed_unit(key, 3) / 2;
    }
    if (r->edges > 2) {
        w->edges[1].ends[SIDE_RHS] = w->edges[1].ends[SIDE_LHS];
        w->edges[2] = w->edges[0];
    }
}

struct world *world_new(const struct recipe *recipe)
{
    struct world *w = memory_new(1, sizeof *w);
    w->recipe = *recipe;
    w->recipe.settings.most_edges = recipe->edges;
    make_schema(w);
    make_edges(w);
    for (size_t i = 0; i < WORLD_PARTS; i++) {
        size_t rows = i == WORLD_SHARED ? w->schema.shared_count : w->counts[i];
        w->starts[i + 1] = w->starts[i] + rows * (i == WORLD_SHARED ? 1 : recipe->dimension);
        w->square_starts[i + 1] = w->square_starts[i] + rows;
    }
    w->values = memory_new(w->starts[WORLD_PARTS], sizeof(float));
    for (size_t i = 0; i < w->starts[WORLD_PARTS]; i++)
        w->values[i] = hash_signed_unit(recipe->seed, i) * (recipe->dimension > 10 ? 0.4F : 0.9F);
    return w;
}

void world_free(struct world *world)
{
    free(world->edges);
    free(world->values);
    free(world);
}

static void set_squares(const struct world *w, struct step *step, float square)
{
    for (size_t i = 0; i < w->square_starts[WORLD_PARTS]; i++)
        step->squares[i] = square;
}

struct step *step_new(const struct world *w, float square)
{
    struct step *step = memory_new(1, sizeof *step);
    step->values = memory_new(w->starts[WORLD_PARTS], sizeof(float));
    step->squares = memory_new(w->square_starts[WORLD_PARTS], sizeof(float));
    memcpy(step->values, w->values, w->starts[WORLD_PARTS] * sizeof(float));
    set_squares(w, step, square);
    step->tables.shared = step->values + w->starts[WORLD_SHARED];
    step->tables.shared_squares = step->squares + w->square_starts[WORLD_SHARED];
    for (size_t i = 0; i < WORLD_TABLES; i++) {
        step->embeddings[i] = (struct embeddings){ w->counts[i], step->values + w->starts[i],
                                                   step->squares + w->square_starts[i] };
        step->tables.embeddings[SIDE_LHS][i] = step->tables.embeddings[SIDE_RHS][i] = &step->embeddings[i];
    }
    return step;
}

struct learner *world_learner(const struct world *w)
{
    struct ls_error err;
    struct learner *learner = NULL;
    assert_ok(learner_new(&w->schema, &w->recipe.settings, &learner, &err), err);
    if (w->recipe.cramped)
        learner_keep_fewer_scores(learner);
    return learner;
}

struct step *world_step(const struct world *w, const struct kernels *kernels, float square, float rate,
                        float relation_rate)
{
    struct step *step = step_new(w, square);
    struct learner *learner = world_learner(w);
    learner_use_kernels(learner, kernels);
    /* An earlier batch must leave nothing behind in the learner. */
    struct learner_batch batch = { w->edges, w->recipe.edges, 0, 0, w->recipe.seed + 1 };
    learner_train(learner, &step->tables, &batch);
    set_squares(w, step, square);
    batch = (struct learner_batch){ w->edges, w->recipe.edges, rate, relation_rate, w->recipe.seed };
    step->loss = learner_train(learner, &step->tables, &batch);
    learner_free(learner);
    return step;
}

void step_free(struct step *step)
{
    free(step->values);
    free(step->squares);
    free(step);
}
