#include "worker/train/curvature.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/math/kernels.h"

/* One remembered pair's products with the gradient g and the newest change y'. */
enum { MOVE_GRADIENT, CHANGE_GRADIENT, MOVE_NEWEST, CHANGE_NEWEST, PRODUCT_COUNT };
typedef double products[PRODUCT_COUNT];

ls_status curvature_init(struct curvature *c, size_t length, size_t capacity, struct ls_error *err)
{
    *c = (struct curvature){ .length = length, .capacity = capacity };
    c->memory = memory_large((2 * capacity + 3) * length, sizeof(float), "L-BFGS's history", err);
    if (!c->memory)
        return LS_RETRY;
    c->scaling = c->memory;
    for (size_t i = 0; i <= capacity; i++) {
        c->moves[i] = c->memory + (2 * i + 1) * length;
        c->changes[i] = c->memory + (2 * i + 2) * length;
    }
    return LS_OK;
}

void curvature_free(struct curvature *c)
{
    free(c->memory);
    c->memory = NULL;
}

static void forget_oldest(struct curvature *c, products *known)
{
    float *move = c->moves[0], *change = c->changes[0];
    c->count--;
    for (size_t i = 0; i < c->count; i++) {
        c->moves[i] = c->moves[i + 1];
        c->changes[i] = c->changes[i + 1];
        memcpy(c->move_change[i], c->move_change[i + 1] + 1, c->count * sizeof(double));
        memcpy(c->change_change[i], c->change_change[i + 1] + 1, c->count * sizeof(double));
        memcpy(known[i], known[i + 1], sizeof *known);
    }
    c->moves[c->count] = move;
    c->changes[c->count] = change;
}

static void take_offer(struct curvature *c, products *known)
{
    size_t newest = c->count;
    if (!(known[newest][MOVE_NEWEST] > 0 && known[newest][CHANGE_NEWEST] > 0))
        return;
    for (size_t i = 0; i <= newest; i++) {
        c->move_change[i][newest] = known[i][MOVE_NEWEST];
        c->change_change[i][newest] = c->change_change[newest][i] = known[i][CHANGE_NEWEST];
    }
    if (++c->count > c->capacity)
        forget_oldest(c, known);
}

/* Finds H g = gamma D (g - sum alpha_i y_i) + sum weight_i s_i, and returns gamma. */
static double solve(const struct curvature *c, products *known, double *alpha, double *weight)
{
    size_t count = c->count;
    double gamma = count ? c->move_change[count - 1][count - 1] / c->change_change[count - 1][count - 1] : 1;
    for (size_t i = count; i-- > 0;) {
        double product = known[i][MOVE_GRADIENT];
        for (size_t j = i + 1; j < count; j++)
            product -= alpha[j] * c->move_change[i][j];
        alpha[i] = product / c->move_change[i][i];
    }
    for (size_t i = 0; i < count; i++) {
        double product = known[i][CHANGE_GRADIENT];
        for (size_t j = 0; j < count; j++)
            product -= alpha[j] * c->change_change[i][j];
        product *= gamma;
        for (size_t j = 0; j < i; j++)
            product += weight[j] * c->move_change[j][i];
        weight[i] = alpha[i] - product / c->move_change[i][i];
    }
    return gamma;
}

ls_status curvature_direction(struct curvature *c, struct collective *gang, const float *gradient,
                              float *direction, struct ls_error *err)
{
    const struct kernels *k = kernels_best();
    products known[CURVATURE_MOST_PAIRS + 1] = { { 0 } };
    size_t pairs = c->count + c->offered;
    for (size_t i = 0; i < pairs; i++) {
        known[i][MOVE_GRADIENT] = k->dot(c->moves[i], gradient, NULL, c->length);
        known[i][CHANGE_GRADIENT] = k->dot(c->changes[i], gradient, c->scaling, c->length);
        if (c->offered) {
            known[i][MOVE_NEWEST] = k->dot(c->moves[i], c->changes[c->count], NULL, c->length);
            known[i][CHANGE_NEWEST] = k->dot(c->changes[i], c->changes[c->count], c->scaling, c->length);
        }
    }
    ls_status rc = collective_sum(gang, (double *)known, LS_MAX(pairs, 1) * PRODUCT_COUNT, err);
    if (rc != LS_OK)
        return rc;
    if (c->offered)
        take_offer(c, known);
    c->offered = false;

    double alpha[CURVATURE_MOST_PAIRS] = { 0 }, weight[CURVATURE_MOST_PAIRS] = { 0 };
    float gamma = (float)solve(c, known, alpha, weight);
    memcpy(direction, gradient, c->length * sizeof *direction);
    for (size_t i = 0; i < c->count; i++)
        k->add_scaled(direction, (float)-alpha[i], c->changes[i], c->length);
    for (size_t j = 0; j < c->length; j++)
        direction[j] *= -gamma * c->scaling[j];
    for (size_t i = 0; i < c->count; i++)
        k->add_scaled(direction, (float)-weight[i], c->moves[i], c->length);
    return LS_OK;
}

void curvature_list_state(struct curvature *c, size_t count, struct trainer_state *state)
{
    for (size_t i = 0; i <= c->capacity; i++) {
        char name[STATE_NAME_SIZE];
        snprintf(name, sizeof name, "move%zu", i);
        state_add(state, name, 0, count, true, c->moves[i]);
        snprintf(name, sizeof name, "change%zu", i);
        state_add(state, name, 0, count, true, c->changes[i]);
    }
}

void curvature_save_numbers(const struct curvature *c, cJSON *numbers)
{
    cJSON *pairs = json_set(numbers, "pairs", cJSON_CreateArray());
    json_set_bool(numbers, "offered", c->offered);
    for (size_t i = 0; i < c->count; i++) {
        cJSON *pair = json_append_object(pairs);
        json_set(pair, "moveChange", cJSON_CreateDoubleArray(c->move_change[i], (int)c->count));
        json_set(pair, "changeChange", cJSON_CreateDoubleArray(c->change_change[i], (int)c->count));
    }
}

void curvature_restore(struct curvature *c, const cJSON *numbers)
{
    const cJSON *pair;
    c->offered = json_bool(numbers, "offered", false);
    c->count = 0;
    cJSON_ArrayForEach(pair, json_get(numbers, "pairs")) {
        if (c->count == c->capacity)
            break;
        json_to_numbers(json_get(pair, "moveChange"), c->move_change[c->count], c->capacity);
        json_to_numbers(json_get(pair, "changeChange"), c->change_change[c->count++], c->capacity);
    }
}
