#include "worker/graph/learn/contest.h"

#include <string.h>

enum { BLOCK = CONTRAST_QUERIES };

void contest_lay_out(struct contest *c, struct arena *arena, size_t most_edges, struct room *room)
{
    size_t blocks = parts_of(most_edges, BLOCK), stride = arena->ledger.stride;
    c->arena = arena;
    vectors_lay_out(&c->queries, most_edges, stride, room);
    vectors_lay_out(&c->targets, most_edges, stride, room);
    c->turned = room_take(room, blocks * stride * BLOCK, sizeof(float));
    c->true_scores = room_take(room, most_edges, sizeof(float));
    c->weights = room_take(room, most_edges, sizeof(float));
    c->blocks = room_take(room, blocks, sizeof *c->blocks);
}

static size_t block_size(const struct contest *c, size_t first)
{
    return LS_MIN(c->queries.count - first, (size_t)BLOCK);
}

void contest_open(struct contest *c, float relation_weight, size_t negatives)
{
    const struct ledger *ledger = &c->arena->ledger;
    const struct learner_settings *settings = &c->arena->settings;
    const size_t n = ledger->schema->dimension, stride = ledger->stride;
    for (size_t first = 0; first < c->queries.count; first += BLOCK)
        ledger->kernels->panels->transpose(c->turned + first * stride, BLOCK,
                                           c->queries.values + first * stride, stride, block_size(c, first),
                                           n);
    memset(c->blocks, 0, parts_of(c->queries.count, BLOCK) * sizeof *c->blocks);
    for (size_t i = 0; i < c->queries.count; i++) {
        float dot =
            ledger->kernels->rowwise->dot(c->queries.values + i * stride, c->targets.values + i * stride, n);
        float score = graph_score(ledger->schema->comparator, dot, c->queries.terms[i], c->targets.terms[i]);
        float weight = relation_weight * c->queries.role.edges[i].weight;
        struct contrast_block *block = &c->blocks[i / BLOCK];
        c->true_scores[i] = score;
        c->weights[i] = weight;
        block->weight[i % BLOCK] = settings->loss == GRAPH_LOSS_LOGISTIC ? weight / (float)negatives : weight;
        block->level[i % BLOCK] = settings->loss == GRAPH_LOSS_RANKING ? score - settings->margin : score;
        block->total[i % BLOCK] = 1;
    }
    c->kept_at = 0;
}

static bool has_terms(const struct graph_schema *schema)
{
    return schema->bias || graph_is_distance(schema->comparator);
}

static void add_terms(const struct contest *c, size_t first, const struct vectors *tile,
                      float *restrict scores)
{
    const enum graph_comparator comparator = c->arena->ledger.schema->comparator;
    const struct vector_terms *queries = c->queries.terms + first;
    const size_t count = block_size(c, first);
    for (size_t row = 0; row < tile->count; row++, scores += BLOCK)
        for (size_t i = 0; i < count; i++)
            scores[i] = graph_score(comparator, scores[i], queries[i], tile->terms[row]);
}

/* From the slope of a score, that of either squared length. That of the dot product is -2 times as much. */
static inline float square_slope(enum graph_comparator comparator, float slope, float score, float biases)
{
    float distance = biases - score;
    if (comparator == COMPARATOR_SQUARED_L2)
        return -slope;
    return distance > 0 ? -0.5F * slope / distance : 0;
}

/* Turns the slopes of scores into those of dot products. */
static void add_terms_back(struct contest *c, size_t first, struct vectors *tile, const float *scores)
{
    const enum graph_comparator comparator = c->arena->ledger.schema->comparator;
    const struct rowwise *rowwise = c->arena->ledger.kernels->rowwise;
    const struct vector_terms *queries = c->queries.terms + first;
    const size_t count = block_size(c, first);
    float biases[BLOCK] = { 0 }, dots[BLOCK] = { 0 }, *restrict slopes = c->arena->slopes;
    for (size_t row = 0; row < tile->count; row++, scores += BLOCK, slopes += CONTRAST_SLOPE_ROW) {
        rowwise->add(biases, biases, slopes, count);
        tile->term_slopes[row].bias += rowwise->sum(slopes, count);
        if (!graph_is_distance(comparator))
            continue;
        for (size_t i = 0; i < count; i++)
            slopes[i] =
                -2 * square_slope(comparator, slopes[i], scores[i], queries[i].bias + tile->terms[row].bias);
        rowwise->add(dots, dots, slopes, count);
        tile->term_slopes[row].square -= rowwise->sum(slopes, count) / 2;
    }
    for (size_t i = 0; i < count; i++) {
        c->queries.term_slopes[first + i].bias += biases[i];
        c->queries.term_slopes[first + i].square -= dots[i] / 2;
    }
}

static void score_block(struct contest *c, size_t first, const struct vectors *tile,
                        struct tile_origin origin, float *scores)
{
    const struct ledger *ledger = &c->arena->ledger;
    const size_t count = block_size(c, first);
    ledger->kernels->panels->multiply(&(struct panel_product){ .m = tile->count,
                                                               .k = ledger->schema->dimension,
                                                               .n = count,
                                                               .a = tile->values,
                                                               .a_row = ledger->stride,
                                                               .a_level = 1,
                                                               .b = c->turned + first * ledger->stride,
                                                               .b_row = BLOCK,
                                                               .out = scores,
                                                               .out_row = BLOCK,
                                                               .ahead = &c->arena->ahead });
    if (has_terms(ledger->schema))
        add_terms(c, first, tile, scores);
    for (size_t i = 0; origin.kind != TILE_DRAWN && i < count; i++) {
        size_t own = origin.kind == TILE_OF_TABLE ? c->targets.rows[first + i] : first + i;
        if (own >= origin.first && own - origin.first < tile->count)
            scores[(own - origin.first) * BLOCK + i] = CONTRAST_IGNORED;
    }
}

/* Where the next block's scores are kept, or NULL. */
static float *next_kept(struct contest *c, const struct vectors *tile)
{
    size_t at = c->kept_at;
    c->kept_at += (tile->count + 1) * BLOCK;
    return c->kept_at <= c->kept_size ? c->kept + at : NULL;
}

/* The slope of a distance needs the score itself. */
static bool keeps_odds(const struct contest *c)
{
    return c->arena->ledger.schema->comparator != COMPARATOR_L2;
}

void contest_tally(struct contest *c, const struct vectors *tile, struct tile_origin origin)
{
    for (size_t first = 0; first < c->queries.count; first += BLOCK) {
        float *kept = next_kept(c, tile), *scores = kept ? kept : c->arena->scores;
        score_block(c, first, tile, origin, scores);
        c->arena->ledger.kernels->contrast->tally(&c->blocks[first / BLOCK], block_size(c, first), scores,
                                                  tile->count, keeps_odds(c) ? scores : c->arena->scores);
    }
}

void contest_rewind(struct contest *c)
{
    c->kept_at = 0;
}

static void multiply_back(struct contest *c, size_t first, struct vectors *tile)
{
    const struct ledger *ledger = &c->arena->ledger;
    const size_t count = block_size(c, first), stride = ledger->stride;
    struct panel_product product = { .m = tile->count,
                                     .k = count,
                                     .n = ledger->schema->dimension,
                                     .a = c->arena->slopes,
                                     .a_row = CONTRAST_SLOPE_ROW,
                                     .a_level = 1,
                                     .b = c->queries.values + first * stride,
                                     .b_row = stride,
                                     .out = tile->slopes,
                                     .out_row = stride,
                                     .accumulate = first > 0,
                                     .ahead = &c->arena->ahead };
    ledger->kernels->panels->multiply(&product);
    product.m = count;
    product.k = tile->count;
    product.a_row = 1;
    product.a_level = CONTRAST_SLOPE_ROW;
    product.b = tile->values;
    product.accumulate = c->queries.has_slopes;
    product.out = c->queries.slopes + first * stride;
    ledger->kernels->panels->multiply(&product);
}

void contest_learn(struct contest *c, struct vectors *tile, struct tile_origin origin)
{
    const struct contrast *contrast = c->arena->ledger.kernels->contrast;
    contrast_kernel *const losses[GRAPH_LOSS_COUNT] = { [GRAPH_LOSS_RANKING] = contrast->hinge,
                                                        [GRAPH_LOSS_LOGISTIC] = contrast->softplus,
                                                        [GRAPH_LOSS_SOFTMAX] = contrast->softmax };
    for (size_t first = 0; first < c->queries.count; first += BLOCK) {
        float *kept = next_kept(c, tile), *scores = kept ? kept : c->arena->scores;
        if (!kept)
            score_block(c, first, tile, origin, scores);
        contrast_kernel *loss =
            kept && keeps_odds(c) ? contrast->softmax_of_odds : losses[c->arena->settings.loss];
        loss(&c->blocks[first / BLOCK], block_size(c, first), scores, tile->count, c->arena->slopes);
        if (has_terms(c->arena->ledger.schema))
            add_terms_back(c, first, tile, scores);
        multiply_back(c, first, tile);
    }
    c->queries.has_slopes = true;
    c->targets.has_slopes |= origin.kind == TILE_OF_TARGETS;
}

/* Returns an edge's loss, and sets the slope of its true score. */
static float finish_loss(const struct contest *c, size_t i, float *slope)
{
    const struct contrast_block *block = &c->blocks[i / BLOCK];
    const float score = c->true_scores[i], weight = c->weights[i];
    *slope = -block->slope[i % BLOCK];
    if (c->arena->settings.loss == GRAPH_LOSS_SOFTMAX)
        return weight * (block->level[i % BLOCK] - score + logf(block->total[i % BLOCK]));
    if (c->arena->settings.loss == GRAPH_LOSS_RANKING)
        return block->loss[i % BLOCK];
    float odds = expf(-fabsf(score));
    *slope = -weight * (score > 0 ? odds : 1) / (1 + odds);
    return block->loss[i % BLOCK] + weight * ((score > 0 ? 0 : -score) + log1pf(odds));
}

double contest_close(struct contest *c)
{
    const struct ledger *ledger = &c->arena->ledger;
    const enum graph_comparator comparator = ledger->schema->comparator;
    struct vectors *ends[] = { &c->queries, &c->targets };
    double loss = 0;
    if (!c->targets.has_slopes)
        memset(c->targets.slopes, 0, c->targets.count * ledger->stride * sizeof(float));
    for (size_t i = 0; i < c->queries.count; i++) {
        float slope, square = 0, biases = c->queries.terms[i].bias + c->targets.terms[i].bias;
        loss += finish_loss(c, i, &slope);
        if (graph_is_distance(comparator))
            square = square_slope(comparator, slope, c->true_scores[i], biases);
        float dot = graph_is_distance(comparator) ? -2 * square : slope;
        for (size_t end = 0; end < LS_COUNT(ends); end++) {
            float *slopes = ends[end]->slopes + i * ledger->stride;
            ledger->kernels->rowwise->mix(slopes, 1, slopes, dot, ends[1 - end]->values + i * ledger->stride,
                                          ledger->schema->dimension);
            ends[end]->term_slopes[i].bias += slope;
            ends[end]->term_slopes[i].square += square;
        }
    }
    return loss;
}
