#include "worker/sync/central/rules.h"

#include "worker/sync/central/stretch.h"

enum { SCALED_FLOATS = 1024 };

void rule_add_change(void *context, const struct mirror_push *push)
{
    const struct central_rule *rule = context;
    const struct kernels *kernels = kernels_best();
    for (size_t i = 0; i < push->count; i++) {
        struct mirror_row row = mirror_push_row(push, i);
        kernels->add_scaled(row.values, 1 / (float)rule->workers, row.pushed[0], row.count);
        optimizer_project(&rule->optimizer, row.begin, row.count, row.values);
    }
}

static void descend_row(const struct optimizer *optimizer, int workers, const struct mirror_row *row,
                        float factor, float rarity)
{
    float gradient[SCALED_FLOATS];
    for (size_t at = 0; at < row->count; at += SCALED_FLOATS) {
        struct update update =
            update_within(row->values, row->states, at, LS_MIN(SCALED_FLOATS, row->count - at), gradient);
        update.begin += row->begin;
        update.rarity = rarity;
        for (size_t i = 0; i < update.count; i++)
            gradient[i] = factor * row->pushed[0][at + i];
        if (row->pushed[1])
            stretch_add_spread(optimizer, &update, row->pushed[1] + at, row->weight, workers);
        optimizer_apply(optimizer, &update);
    }
}

void rule_descend(void *context, const struct mirror_push *push)
{
    const struct central_rule *rule = context;
    struct optimizer optimizer = rule->optimizer;
    bool by_touch = push->block->by_touch;
    /* A row that is touched now and then takes one step with the gradient of whole batches, as in allreduce.
     */
    float factor = 1 / (float)rule->workers;
    optimizer_prepare(&optimizer, push->clock);
    if (!by_touch && push->count) {
        float shares = mirror_push_row(push, 0).weight;
        factor = stretch_for_centre(&optimizer, shares, rule->workers) / shares;
    }
    for (size_t i = 0; i < push->count; i++) {
        struct mirror_row row = mirror_push_row(push, i);
        descend_row(&optimizer, rule->workers, &row, factor, by_touch ? factor * row.weight : 0);
    }
}
