/* An update is cut into chunks of edges that share their negatives. Each chunk has a contest for either end.
 */
#include "worker/graph/learn/learner.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/graph/learn/contest.h"
#include "worker/graph/learn/draws.h"

enum { MOST_KEPT_BYTES = 128 << 20, MOST_AHEAD = 3 * CONTEST_TILE };

struct learner {
    void *memory;
    struct arena arena;
    struct contest contests[SIDE_COUNT]; /* By the side that is replaced. */
    struct vectors tiles[SIDE_COUNT];
    float *kept;
    size_t kept_size;
    struct edge *sorted;
    size_t *relation_starts;
};

/* The edges of one relation entry. */
struct update {
    const struct relation *relation;
    struct embeddings *tables[SIDE_COUNT];
    const float *shared;
    const struct edge *edges;
    size_t count, chunk_size;
    size_t entry, batch_negatives, uniform_negatives;
    uint64_t seed;
};

static enum side other(enum side side)
{
    return side == SIDE_LHS ? SIDE_RHS : SIDE_LHS;
}

static size_t sampled_chunk_size(const struct learner_settings *settings, size_t edges)
{
    return LS_MIN(edges, settings->batch_negatives ? settings->batch_negatives : settings->uniform_negatives);
}

/* The most rows that a relation's table on `side` has. */
static size_t most_rows(const struct graph_schema *schema, const struct relation *relation, enum side side)
{
    const struct entity_type *type = &schema->types[relation->types[side]];
    size_t most = 0;
    for (size_t partition = 0; partition < type->partitions; partition++)
        most = LS_MAX(most, type->counts[partition]);
    return most ? most : UINT32_MAX; /* They have not been counted. */
}

/* The most that any update asks for. */
struct needs {
    size_t chunk_size, rows, waiting, scores;
};

static struct needs find_needs(const struct graph_schema *schema, const struct learner_settings *settings)
{
    struct needs most = { 0 };
    const size_t edges = LS_MAX(settings->most_edges, 1), ends = SIDE_COUNT * edges;
    for (size_t i = 0; i < schema->relation_count; i++) {
        const struct relation *relation = &schema->relations[i];
        bool all = relation->all_negatives;
        size_t rows = most_rows(schema, relation, SIDE_LHS) + most_rows(schema, relation, SIDE_RHS);
        size_t chunk = all ? edges : LS_MAX(sampled_chunk_size(settings, edges), 1);
        size_t draws = all ? 0 : SIDE_COUNT * parts_of(edges, chunk) * settings->uniform_negatives;
        size_t negatives = all ? rows : chunk + settings->uniform_negatives;
        negatives += parts_of(negatives, CONTEST_TILE) + 1; /* Each tile keeps its level too. */
        most.chunk_size = LS_MAX(most.chunk_size, chunk);
        most.rows = LS_MAX(most.rows, LS_MIN(ends + draws, rows));
        most.waiting = LS_MAX(most.waiting, LS_MIN(ends + draws / 2, rows));
        most.scores = LS_MAX(most.scores, negatives * parts_of(chunk, CONTRAST_QUERIES) * CONTRAST_QUERIES);
    }
    most.scores =
        settings->loss == GRAPH_LOSS_SOFTMAX ? LS_MIN(most.scores, MOST_KEPT_BYTES / sizeof(float)) : 0;
    return most;
}

static void lay_out(struct learner *l, const struct graph_schema *schema,
                    const struct learner_settings *settings, struct room *room)
{
    const struct needs needs = find_needs(schema, settings);
    /* An odd number of cache lines spreads a column over all the cache's sets. */
    const size_t stride = (parts_of(schema->dimension, PANEL_STEP) | 1) * PANEL_STEP;
    struct arena *arena = &l->arena;
    arena->settings = *settings;
    arena->ledger = (struct ledger){ .schema = schema, .kernels = kernels_best(), .stride = stride };
    arena->ahead.rows = room_take(room, MOST_AHEAD, sizeof *arena->ahead.rows);
    arena->ahead.row_bytes = schema->dimension * sizeof(float);
    arena->scores = room_take(room, (CONTEST_TILE + 1) * CONTRAST_QUERIES, sizeof(float));
    arena->slopes = room_take(room, CONTEST_TILE * CONTRAST_SLOPE_ROW, sizeof(float));
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        contest_lay_out(&l->contests[side], arena, needs.chunk_size, room);
        vectors_lay_out(&l->tiles[side], CONTEST_TILE, stride, room);
    }
    ledger_lay_out(&arena->ledger, needs.rows, needs.waiting, settings->most_edges, room);
    l->kept_size = needs.scores;
    l->kept = room_take(room, needs.scores, sizeof(float));
    l->sorted = room_take(room, settings->most_edges, sizeof *l->sorted);
    l->relation_starts = room_take(room, schema->relation_count + 1, sizeof *l->relation_starts);
}

size_t learner_bytes(const struct graph_schema *schema, const struct learner_settings *settings)
{
    struct learner learner;
    struct room room = { 0 };
    lay_out(&learner, schema, settings, &room);
    return room.used + ROOM_ALIGNMENT;
}

ls_status learner_new(const struct graph_schema *schema, const struct learner_settings *settings,
                      struct learner **out, struct ls_error *err)
{
    for (size_t i = 0; i < schema->relation_count; i++)
        if (!schema->relations[i].all_negatives &&
            settings->batch_negatives + settings->uniform_negatives == 0)
            return ls_fail(err, LS_INVALID, "relation \"%s\" has no negatives to learn from",
                           schema->relations[i].name);
    char *memory = memory_large(learner_bytes(schema, settings), 1, "a thread's batch of edges", err);
    if (!memory)
        return LS_INVALID;
    struct learner *learner = memory_new(1, sizeof *learner);
    learner->memory = memory;
    lay_out(learner, schema, settings,
            &(struct room){ .base = memory + -(uintptr_t)memory % ROOM_ALIGNMENT });
    *out = learner;
    return LS_OK;
}

void learner_free(struct learner *learner)
{
    if (learner)
        free(learner->memory);
    free(learner);
}

void learner_use_kernels(struct learner *learner, const struct kernels *kernels)
{
    learner->arena.ledger.kernels = kernels;
}

void learner_keep_fewer_scores(struct learner *learner)
{
    learner->kept_size /= 2;
}

static void open_contest(struct learner *l, const struct update *u, size_t first, enum side replaced)
{
    const struct ledger *ledger = &l->arena.ledger;
    struct contest *contest = &l->contests[replaced];
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        struct vectors *v = side == replaced ? &contest->targets : &contest->queries;
        bool operated = graph_is_operated(ledger->schema, side, replaced);
        v->role = (struct role){ u->tables[side], u->shared, side, operated ? u->relation->op : OPERATOR_NONE,
                                 u->edges + first };
        v->count = LS_MIN(u->chunk_size, u->count - first);
        for (size_t i = 0; i < v->count; i++)
            v->rows[i] = u->edges[first + i].ends[side];
        vectors_prepare(v, ledger);
    }
    bool all = u->relation->all_negatives;
    contest_open(contest, u->relation->weight,
                 all ? u->tables[replaced]->count : u->batch_negatives + u->uniform_negatives);
    /* With sampled negatives, the first contest is done with its scores before the second begins. */
    contest->kept_size = all ? l->kept_size / SIDE_COUNT : l->kept_size;
    contest->kept = l->kept + (all ? replaced * contest->kept_size : 0);
}

/* As in PyTorch-BigGraph, the penalty falls once on each score of a true edge, of which dynamic relations
 * have two. Their operators bear it for each edge, and others for each chunk. */
static double close_contest(struct learner *l, const struct update *u, enum side replaced)
{
    struct ledger *ledger = &l->arena.ledger;
    struct contest *contest = &l->contests[replaced];
    bool dynamic = ledger->schema->dynamic;
    struct penalty penalty = { dynamic || replaced == SIDE_LHS ? l->arena.settings.regularization : 0,
                               u->relation->op };
    double loss = contest_close(contest);
    vectors_go_back(&contest->queries, penalty, ledger);
    vectors_go_back(&contest->targets, penalty, ledger);
    vectors_penalize_operators(&contest->queries, dynamic ? contest->queries.count : 1, penalty.weight,
                               ledger);
    return loss;
}

static void add_slopes(struct vectors *to, const struct vectors *from, const struct ledger *ledger)
{
    ledger->kernels->rowwise->add(to->slopes, to->slopes, from->slopes, to->count * ledger->stride);
}

static void settle(struct vectors *v, struct ledger *ledger)
{
    ledger_book(ledger, v->role.table, v->rows, v->count, v->slopes, true);
}

static double close_chunk(struct learner *l, const struct update *u)
{
    double loss = close_contest(l, u, SIDE_LHS);
    loss += close_contest(l, u, SIDE_RHS);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        add_slopes(&l->contests[side].targets, &l->contests[other(side)].queries, &l->arena.ledger);
        settle(&l->contests[side].targets, &l->arena.ledger);
    }
    return loss;
}

static void pass_targets(struct contest *contest, bool learning)
{
    for (size_t first = 0; first < contest->targets.count; first += CONTEST_TILE) {
        size_t count = LS_MIN(contest->targets.count - first, (size_t)CONTEST_TILE);
        struct vectors tile = vectors_part(&contest->targets, first, count, contest->arena->ledger.stride);
        struct tile_origin origin = { TILE_OF_TARGETS, first };
        if (learning)
            contest_learn(contest, &tile, origin);
        else
            contest_tally(contest, &tile, origin);
    }
}

static void draw_tile(struct learner *l, const struct update *u, enum side replaced, uint64_t key,
                      size_t first)
{
    struct vectors *tile = &l->tiles[0];
    tile->role = l->contests[replaced].targets.role;
    tile->count = LS_MIN(u->uniform_negatives - first, (size_t)CONTEST_TILE);
    for (size_t i = 0; i < tile->count; i++)
        tile->rows[i] = draws_row(key, first + i, u->tables[replaced]->count);
    vectors_prepare(tile, &l->arena.ledger);
}

static void foresee(struct lookahead *ahead, const struct embeddings *table, size_t row)
{
    ahead->rows[ahead->count++] =
        (struct wanted_row){ (const char *)table->values + row * ahead->row_bytes, table->squares + row };
}

/* Has the products fetch the rows that are wanted after this contest's draws up to `first`. */
static void look_ahead(struct learner *l, const struct update *u, size_t chunk, enum side replaced,
                       size_t first)
{
    struct lookahead *ahead = &l->arena.ahead;
    ahead->count = ahead->next = 0;
    if (first >= u->uniform_negatives) {
        first = 0;
        chunk += replaced == SIDE_RHS;
        replaced = other(replaced);
        size_t edge = chunk * u->chunk_size,
               end = LS_MIN(u->count, edge + LS_MIN(u->chunk_size, (size_t)CONTEST_TILE));
        if (edge >= end)
            return;
        for (; replaced == SIDE_LHS && edge < end; edge++)
            for (enum side side = 0; side < SIDE_COUNT; side++)
                foresee(ahead, u->tables[side], u->edges[edge].ends[side]);
    }
    const uint64_t key = draws_key(u->seed, u->entry, chunk, replaced);
    for (size_t i = first; i < LS_MIN(u->uniform_negatives, first + CONTEST_TILE); i++)
        foresee(ahead, u->tables[replaced], draws_row(key, i, u->tables[replaced]->count));
}

static void play_sampled(struct learner *l, const struct update *u, size_t chunk, enum side replaced)
{
    struct contest *contest = &l->contests[replaced];
    const uint64_t key = draws_key(u->seed, u->entry, chunk, replaced);
    const struct tile_origin drawn = { .kind = TILE_DRAWN };
    const bool tallied = l->arena.settings.loss == GRAPH_LOSS_SOFTMAX;
    if (u->uniform_negatives == 0)
        look_ahead(l, u, chunk, replaced, 0);
    if (tallied && u->batch_negatives)
        pass_targets(contest, false);
    for (size_t first = 0; tallied && first < u->uniform_negatives; first += CONTEST_TILE) {
        draw_tile(l, u, replaced, key, first);
        look_ahead(l, u, chunk, replaced, first + CONTEST_TILE);
        contest_tally(contest, &l->tiles[0], drawn);
    }
    contest_rewind(contest);
    if (u->batch_negatives)
        pass_targets(contest, true);
    for (size_t first = 0; first < u->uniform_negatives; first += CONTEST_TILE) {
        if (!tallied || u->uniform_negatives > CONTEST_TILE)
            draw_tile(l, u, replaced, key, first);
        if (!tallied)
            look_ahead(l, u, chunk, replaced, first + CONTEST_TILE);
        contest_learn(contest, &l->tiles[0], drawn);
        vectors_go_back(&l->tiles[0], (struct penalty){ 0 }, &l->arena.ledger);
        settle(&l->tiles[0], &l->arena.ledger);
    }
}

static struct vectors *cut_tile(struct learner *l, enum side replaced, size_t first)
{
    struct vectors *tile = &l->tiles[replaced];
    tile->role = l->contests[replaced].targets.role;
    tile->count = LS_MIN(tile->role.table->count - first, (size_t)CONTEST_TILE);
    for (size_t i = 0; i < tile->count; i++)
        tile->rows[i] = first + i;
    vectors_prepare(tile, &l->arena.ledger);
    return tile;
}

/* For the sides up to `last`, which share the table. A tile is updated as soon as they have seen it, so the
 * table's slopes are never all in memory. */
static void learn_table(struct learner *l, struct embeddings *table, enum side side, enum side last)
{
    struct ledger *ledger = &l->arena.ledger;
    for (size_t first = 0; first < table->count; first += CONTEST_TILE) {
        for (enum side replaced = side; replaced <= last; replaced++) {
            struct vectors *tile = cut_tile(l, replaced, first);
            contest_learn(&l->contests[replaced], tile, (struct tile_origin){ TILE_OF_TABLE, first });
            vectors_go_back(tile, (struct penalty){ 0 }, ledger);
        }
        if (last != side)
            add_slopes(&l->tiles[side], &l->tiles[last], ledger);
        ledger_book(ledger, table, l->tiles[side].rows, l->tiles[side].count, l->tiles[side].slopes, false);
    }
}

static void play_all(struct learner *l, const struct update *u)
{
    for (enum side side = 0; l->arena.settings.loss == GRAPH_LOSS_SOFTMAX && side < SIDE_COUNT; side++) {
        for (size_t first = 0; first < u->tables[side]->count; first += CONTEST_TILE)
            contest_tally(&l->contests[side], cut_tile(l, side, first),
                          (struct tile_origin){ TILE_OF_TABLE, first });
        contest_rewind(&l->contests[side]);
    }
    if (u->tables[SIDE_LHS]->values == u->tables[SIDE_RHS]->values)
        learn_table(l, u->tables[SIDE_LHS], SIDE_LHS, SIDE_RHS);
    else
        for (enum side side = 0; side < SIDE_COUNT; side++)
            learn_table(l, u->tables[side], side, side);
}

static void announce(struct ledger *ledger, const struct update *u, float rate)
{
    size_t chunks = parts_of(u->count, u->chunk_size);
    ledger_open(ledger, SIDE_COUNT * (u->count + chunks * u->uniform_negatives), rate);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        for (size_t i = 0; i < u->count; i++)
            ledger_announce(ledger, u->tables[side], u->edges[i].ends[side]);
        for (size_t chunk = 0; chunk < chunks; chunk++) {
            uint64_t key = draws_key(u->seed, u->entry, chunk, side);
            for (size_t i = 0; i < u->uniform_negatives; i++)
                ledger_announce(ledger, u->tables[side], draws_row(key, i, u->tables[side]->count));
        }
    }
}

static struct update plan_update(const struct learner *l, const struct learner_tables *tables,
                                 const struct edge *edges, size_t count, uint64_t seed)
{
    const struct graph_schema *schema = l->arena.ledger.schema;
    const struct learner_settings *settings = &l->arena.settings;
    struct update u = { .relation = graph_relation(schema, edges->relation),
                        .shared = tables->shared,
                        .edges = edges,
                        .count = count,
                        .chunk_size = count,
                        .seed = seed };
    u.entry = u.relation - schema->relations;
    for (enum side side = 0; side < SIDE_COUNT; side++)
        u.tables[side] = tables->embeddings[side][u.relation->types[side]];
    if (!u.relation->all_negatives) {
        u.chunk_size = sampled_chunk_size(settings, count);
        u.batch_negatives = settings->batch_negatives ? u.chunk_size : 0;
        u.uniform_negatives = settings->uniform_negatives;
    }
    return u;
}

static double make_update(struct learner *l, const struct update *u)
{
    double loss = 0;
    for (size_t first = 0, chunk = 0; first < u->count; first += u->chunk_size, chunk++) {
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            open_contest(l, u, first, side);
            if (!u->relation->all_negatives)
                play_sampled(l, u, chunk, side);
        }
        if (u->relation->all_negatives)
            play_all(l, u);
        loss += close_chunk(l, u);
    }
    return loss;
}

/* Keeps the order within each relation. */
static const struct edge *sort_by_relation(struct learner *l, const struct learner_batch *batch)
{
    size_t same = 0, relations = l->arena.ledger.schema->relation_count, *starts = l->relation_starts;
    while (same < batch->count && batch->edges[same].relation == batch->edges->relation)
        same++;
    if (same == batch->count)
        return batch->edges;
    memset(starts, 0, (relations + 1) * sizeof *starts);
    for (size_t i = 0; i < batch->count; i++)
        starts[batch->edges[i].relation + 1]++;
    for (size_t i = 0; i < relations; i++)
        starts[i + 1] += starts[i];
    for (size_t i = 0; i < batch->count; i++)
        l->sorted[starts[batch->edges[i].relation]++] = batch->edges[i];
    return l->sorted;
}

static int compare_edges(const void *a, const void *b)
{
    const struct edge *one = a, *another = b;
    if (one->relation != another->relation)
        return one->relation < another->relation ? -1 : 1;
    return memcmp(a, b, sizeof *one);
}

/* Neighbours with one matrix share a product. Each edge stays in its chunk, and so keeps its negatives. */
static const struct edge *sort_within_chunks(struct learner *l, const struct learner_batch *batch)
{
    const struct relation *relation = l->arena.ledger.schema->relations;
    if (!graph_has_matrix(relation->op))
        return batch->edges;
    size_t chunk =
        relation->all_negatives ? batch->count : sampled_chunk_size(&l->arena.settings, batch->count);
    memcpy(l->sorted, batch->edges, batch->count * sizeof *l->sorted);
    for (size_t first = 0; first < batch->count; first += chunk)
        qsort(l->sorted + first, LS_MIN(chunk, batch->count - first), sizeof *l->sorted, compare_edges);
    return l->sorted;
}

double learner_train(struct learner *learner, const struct learner_tables *tables,
                     const struct learner_batch *batch)
{
    struct ledger *ledger = &learner->arena.ledger;
    const struct edge *edges =
        ledger->schema->dynamic ? sort_within_chunks(learner, batch) : sort_by_relation(learner, batch);
    double loss = 0;
    for (size_t first = 0, end; first < batch->count; first = end) {
        end = ledger->schema->dynamic ? batch->count : first + 1;
        while (end < batch->count && edges[end].relation == edges[first].relation)
            end++;
        struct update update = plan_update(learner, tables, edges + first, end - first, batch->seed);
        announce(ledger, &update, batch->rate);
        loss += make_update(learner, &update);
        ledger_close(ledger, tables, batch->relation_rate);
    }
    return loss;
}
