#include "worker/graph/rank/sweep.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/prepare/crew.h"
#include "worker/graph/rank/known.h"
#include "worker/graph/rank/vectors.h"
#include "worker/math/kernels.h"

enum {
    CACHED_FLOATS = 128 << 10, /* A packed tile should stay in the second-level cache. */
    TASKS_PER_THREAD = 4,
    FEWEST_TASK_QUERIES = 16 * CHAINED_ROWS,
    QUERY_OVERHEAD_BYTES = 80, /* Its terms, its places in tables, and room to sort them. */
};

struct sweep {
    struct sweep_request request;
    const struct graph_schema *schema;
    unsigned tile_bits;
    size_t width, capacity;
    struct tile *tiles; /* One for each thread. */
    struct wanted_vector *wanted;
    float *anchors, *ends; /* [capacity, dimension] */
    struct vector_terms *terms;
    struct known_window window;

    enum question question;
    const struct query *queries;
    size_t count;
};

/* A quarter of the memory at most goes to the tiles, as much to known edges, and half to the queries. */
static void choose_sizes(struct sweep *sweep)
{
    struct sweep_request *request = &sweep->request;
    size_t n = sweep->schema->dimension;
    uint64_t quarter = request->most_bytes / 4, known = 0;
    request->threads =
        (int)LS_MAX(LS_MIN((uint64_t)request->threads, quarter / tile_bytes(CHAINED_STRIP, n)), 1);
    sweep->width = SWEEP_WIDEST_TILE;
    while (sweep->width > CHAINED_STRIP && (sweep->width * n > CACHED_FLOATS ||
                                            tile_bytes(sweep->width, n) * (size_t)request->threads > quarter))
        sweep->width /= 2;
    sweep->tile_bits = (unsigned)__builtin_ctzll(sweep->width);
    for (size_t i = 0; i < request->known_count; i++)
        known += edge_set_total(request->known[i]);
    /* qsort takes as much again. */
    sweep->window.capacity = LS_MAX(LS_MIN(known + 1, quarter / (2 * sizeof(uint64_t))), 2 * sweep->width);
    uint64_t fitting = 2 * quarter / (2 * n * sizeof(float) + QUERY_OVERHEAD_BYTES + request->query_bytes);
    sweep->capacity = LS_MAX(LS_MIN(LS_MIN(fitting, request->most_queries), MOST_QUERIES), 1);
}

ls_status sweep_open(const struct sweep_request *request, struct sweep **out, struct ls_error *err)
{
    struct sweep *sweep = memory_new(1, sizeof *sweep);
    *sweep = (struct sweep){ .request = *request, .schema = request->model->schema };
    choose_sizes(sweep);
    size_t n = sweep->schema->dimension;
    sweep->tiles = memory_new((size_t)sweep->request.threads, sizeof *sweep->tiles);
    sweep->wanted = memory_new(sweep->capacity, sizeof *sweep->wanted);
    sweep->terms = memory_new(sweep->capacity, sizeof *sweep->terms);
    sweep->anchors = memory_large(sweep->capacity * n, sizeof(float), "the queries' vectors", err);
    sweep->ends = memory_large(sweep->capacity * n, sizeof(float), "the true ends' vectors", err);
    sweep->window.keys = memory_large(sweep->window.capacity, sizeof(uint64_t), "the known edges", err);
    ls_status rc = sweep->anchors && sweep->ends && sweep->window.keys ? LS_OK : LS_RETRY;
    for (int i = 0; rc == LS_OK && i < sweep->request.threads; i++)
        rc = tile_init(&sweep->tiles[i], sweep->width, n, err);
    if (rc == LS_OK)
        *out = sweep;
    else
        sweep_close(sweep);
    return rc;
}

void sweep_close(struct sweep *sweep)
{
    if (!sweep)
        return;
    for (int i = 0; i < sweep->request.threads; i++)
        tile_free(&sweep->tiles[i]);
    free(sweep->tiles);
    free(sweep->wanted);
    free(sweep->terms);
    free(sweep->anchors);
    free(sweep->ends);
    free(sweep->window.keys);
    free(sweep);
}

size_t sweep_capacity(const struct sweep *sweep)
{
    return sweep->capacity;
}

static struct treatment treatment_of(const struct sweep *sweep, size_t query, bool of_candidates)
{
    if (sweep->question == ASK_NEIGHBOURS)
        return (struct treatment){ .unbiased = true };
    enum side replaced = (enum side)sweep->question,
              side = of_candidates ? replaced : side_opposite(replaced);
    size_t relation = sweep->queries[query].relation;
    if (!graph_is_operated(sweep->schema, side, replaced) ||
        graph_relation(sweep->schema, relation)->op == OPERATOR_NONE)
        return (struct treatment){ 0 };
    return (struct treatment){ .operated = true, .relation = relation, .side = side };
}

static size_t candidate_type(const struct sweep *sweep, size_t query)
{
    return sweep->question == ASK_NEIGHBOURS
               ? entity_type(sweep->queries[query].anchor)
               : graph_relation(sweep->schema, sweep->queries[query].relation)->types[sweep->question];
}

static ls_status share_out(struct sweep *sweep, crew_task *task, void *context, size_t rows,
                           struct ls_error *err)
{
    return crew_run(task, context, (rows + sweep->width - 1) / sweep->width, sweep->request.threads, NULL,
                    err);
}

static ls_status gather(struct sweep *sweep, size_t count, float *out, struct ls_error *err)
{
    return vectors_gather(sweep->request.model, sweep->wanted, count, out, sweep->tiles,
                          sweep->request.threads, err);
}

static void tick(const struct sweep *sweep)
{
    if (sweep->request.ticks)
        atomic_fetch_add(sweep->request.ticks, 1);
}

static ls_status prepare_anchors(void *context, size_t number, size_t thread, struct ls_error *err)
{
    (void)err;
    struct sweep *sweep = context;
    struct tile *tile = &sweep->tiles[thread];
    size_t n = sweep->schema->dimension, end = LS_MIN((number + 1) * sweep->width, sweep->count);
    for (size_t at = number * sweep->width, run; at < end; at += run) {
        for (run = 1; at + run < end && sweep->queries[at + run].relation == sweep->queries[at].relation;)
            run++;
        tile_prepare(sweep->request.model, treatment_of(sweep, at, false), sweep->anchors + at * n, run,
                     tile);
        memcpy(sweep->anchors + at * n, tile->ready, run * n * sizeof *tile->ready);
        memcpy(sweep->terms + at, tile->terms, run * sizeof *tile->terms);
    }
    tick(sweep);
    return LS_OK;
}

ls_status sweep_ask(struct sweep *sweep, enum question question, const struct query *queries, size_t count,
                    struct ls_error *err)
{
    sweep->question = question;
    sweep->queries = queries;
    sweep->count = count;
    for (size_t i = 0; i < count; i++)
        sweep->wanted[i] = (struct wanted_vector){ queries[i].anchor, i };
    ls_status rc = gather(sweep, count, sweep->anchors, err);
    return rc == LS_OK ? share_out(sweep, prepare_anchors, sweep, count, err) : rc;
}

/* Turns dot products into scores. Each case is spelt out so that its loop is vectorised. */
static void finish_scores(const struct graph_schema *schema, float *restrict scores,
                          struct vector_terms anchor, const struct vector_terms *restrict terms, size_t count)
{
    if (schema->comparator == COMPARATOR_L2)
        for (size_t i = 0; i < count; i++)
            scores[i] = graph_score(COMPARATOR_L2, scores[i], anchor, terms[i]);
    else if (schema->comparator == COMPARATOR_SQUARED_L2)
        for (size_t i = 0; i < count; i++)
            scores[i] = graph_score(COMPARATOR_SQUARED_L2, scores[i], anchor, terms[i]);
    else if (schema->bias)
        for (size_t i = 0; i < count; i++)
            scores[i] = graph_score(COMPARATOR_DOT, scores[i], anchor, terms[i]);
}

struct scoring {
    struct sweep *sweep;
    struct answer *answers;
    size_t count;
};

static ls_status score_answers(void *context, size_t number, size_t thread, struct ls_error *err)
{
    (void)err;
    const struct scoring *scoring = context;
    const struct sweep *sweep = scoring->sweep;
    struct tile *tile = &sweep->tiles[thread];
    size_t n = sweep->schema->dimension, end = LS_MIN((number + 1) * sweep->width, scoring->count);
    for (size_t at = number * sweep->width, run; at < end; at += run) {
        struct answer *answers = scoring->answers + at;
        uint32_t relation = sweep->queries[answers->query].relation;
        for (run = 1; at + run < end && sweep->queries[answers[run].query].relation == relation;)
            run++;
        tile_prepare(sweep->request.model, treatment_of(sweep, answers->query, true), sweep->ends + at * n,
                     run, tile);
        for (size_t i = 0; i < run; i++) {
            size_t query = answers[i].query;
            answers[i].score =
                kernels_best()->chained->dot(sweep->anchors + query * n, tile->ready + i * n, n);
            finish_scores(sweep->schema, &answers[i].score, sweep->terms[query], &tile->terms[i], 1);
        }
    }
    tick(sweep);
    return LS_OK;
}

ls_status sweep_score(struct sweep *sweep, struct answer *answers, size_t count, struct ls_error *err)
{
    for (size_t i = 0; i < count; i++)
        sweep->wanted[i] = (struct wanted_vector){ answers[i].entity, i };
    ls_status rc = gather(sweep, count, sweep->ends, err);
    return rc == LS_OK
               ? share_out(sweep, score_answers, &(struct scoring){ sweep, answers, count }, count, err)
               : rc;
}

/* One partition's part of a window. A task is a tile with one of `slabs` shares of the queries. */
struct pass {
    const struct sweep *sweep;
    sweep_visitor *visit;
    void *context;
    uint64_t first;
    size_t entities, slabs;
};

/* Queries [begin, end) against the packed tile, whose candidates `scored` names. */
static void score_queries(const struct pass *pass, const struct tile *tile, struct scored scored,
                          size_t begin, size_t end)
{
    const struct sweep *sweep = pass->sweep;
    const struct known_window *window = &sweep->window;
    size_t n = sweep->schema->dimension;
    uint64_t cell = known_cell(scored.first, begin, sweep->tile_bits);
    size_t key = known_find(window, cell, sweep->tile_bits);
    uint32_t known[SWEEP_WIDEST_TILE];
    scored.known = known;
    for (scored.query = begin; scored.query < end; scored.query++, cell++) {
        size_t row = (scored.query - begin) % CHAINED_ROWS;
        if (row == 0)
            kernels_best()->chained->multiply(tile->scores, sweep->width, sweep->anchors + scored.query * n,
                                              tile->strips, LS_MIN(end - scored.query, CHAINED_ROWS), n,
                                              scored.count);
        float *scores = tile->scores + row * sweep->width;
        finish_scores(sweep->schema, scores, sweep->terms[scored.query], tile->terms, scored.count);
        scored.scores = scores;
        for (scored.known_count = 0; key < window->count && window->keys[key] >> sweep->tile_bits == cell;
             key++)
            known[scored.known_count++] = (uint32_t)(window->keys[key] & (sweep->width - 1));
        pass->visit(pass->context, &scored);
    }
}

/* The end of the queries from `begin` on that have the same candidates, treated alike. */
static size_t group_end(const struct sweep *sweep, size_t begin, size_t end)
{
    if (sweep->schema->dynamic && sweep->question != ASK_NEIGHBOURS)
        return end;
    const struct query *first = &sweep->queries[begin];
    while (begin < end && sweep->queries[begin].relation == first->relation &&
           entity_type(sweep->queries[begin].anchor) == entity_type(first->anchor))
        begin++;
    return begin;
}

/* How many of a tile's queries come before a cell. */
static size_t queries_before(const struct sweep *sweep, uint64_t tile_first, uint64_t cell)
{
    uint64_t base = known_cell(tile_first, 0, sweep->tile_bits);
    return cell > base ? LS_MIN(cell - base, sweep->count) : 0;
}

static ls_status score_tile(void *context, size_t number, size_t thread, struct ls_error *err)
{
    const struct pass *pass = context;
    const struct sweep *sweep = pass->sweep;
    struct tile *tile = &sweep->tiles[thread];
    size_t offset = number / pass->slabs * sweep->width, slab = number % pass->slabs;
    const struct scored scored = { .first = pass->first + offset,
                                   .count = LS_MIN(pass->entities - offset, sweep->width) };
    size_t begin =
        LS_MAX(sweep->count * slab / pass->slabs, queries_before(sweep, scored.first, sweep->window.begin));
    size_t end = LS_MIN(sweep->count * (slab + 1) / pass->slabs,
                        queries_before(sweep, scored.first, sweep->window.end));
    bool read = false, packed_plain = false;
    for (size_t next; begin < end; begin = next) {
        next = group_end(sweep, begin, end);
        if (candidate_type(sweep, begin) != entity_type(scored.first))
            continue;
        ls_status rc =
            read ? LS_OK : vectors_read(sweep->request.model, scored.first, scored.count, tile->stored, err);
        if (rc != LS_OK)
            return rc;
        read = true;
        struct treatment treatment = treatment_of(sweep, begin, true);
        if (treatment.operated || !packed_plain) {
            tile_prepare(sweep->request.model, treatment, tile->stored, scored.count, tile);
            kernels_best()->chained->pack(tile->strips, tile->ready, scored.count, sweep->schema->dimension);
        }
        packed_plain = !treatment.operated;
        score_queries(pass, tile, scored, begin, next);
        tick(sweep);
    }
    return LS_OK;
}

static ls_status score_type(struct pass *pass, size_t type, struct ls_error *err)
{
    const struct sweep *sweep = pass->sweep;
    size_t threads = (size_t)sweep->request.threads;
    ls_status rc = LS_OK;
    for (size_t partition = 0; rc == LS_OK && partition < sweep->schema->types[type].partitions;
         partition++) {
        pass->first = entity_at(type, partition, 0);
        pass->entities = sweep->schema->types[type].counts[partition];
        size_t tiles = (pass->entities + sweep->width - 1) / sweep->width;
        if (tiles == 0)
            continue;
        pass->slabs =
            1 + LS_MIN(TASKS_PER_THREAD * (threads - 1) / tiles, sweep->count / FEWEST_TASK_QUERIES);
        rc = crew_run(score_tile, pass, tiles * pass->slabs, (int)threads, NULL, err);
    }
    return rc;
}

ls_status sweep_run(struct sweep *sweep, sweep_visitor *visit, void *context, struct ls_error *err)
{
    bool of_edges = sweep->question != ASK_NEIGHBOURS, asked[GRAPH_MOST_TYPES] = { 0 };
    const struct known_request known = { .schema = sweep->schema,
                                         .sets = sweep->request.known,
                                         .set_count = of_edges ? sweep->request.known_count : 0,
                                         .replaced = of_edges ? (enum side)sweep->question : SIDE_RHS,
                                         .queries = sweep->queries,
                                         .query_count = sweep->count,
                                         .tile_bits = sweep->tile_bits,
                                         .threads = sweep->request.threads,
                                         .ticks = sweep->request.ticks };
    for (size_t i = 0; i < sweep->count; i++)
        asked[candidate_type(sweep, i)] = true;
    struct pass pass = { .sweep = sweep, .visit = visit, .context = context };
    ls_status rc = LS_OK;
    for (sweep->window.end = 0; rc == LS_OK && sweep->count > 0 && sweep->window.end != UINT64_MAX;) {
        rc = known_advance(&sweep->window, &known, err);
        for (size_t type = 0; rc == LS_OK && type < sweep->schema->type_count; type++)
            if (asked[type])
                rc = score_type(&pass, type, err);
    }
    return rc;
}
