#include "worker/data/prepare/source.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/prepare/cells.h"
#include "worker/data/prepare/crew.h"
#include "worker/data/prepare/draft.h"
#include "worker/math/hash.h"

bool source_has(const struct source *source, enum split split)
{
    return split == source->split ||
           (source->split == SPLIT_TRAIN && source->request.data->fractions[split] > 0);
}

/* Ranks that disagreed would exchange findings of different sizes. */
static ls_status check_agreement(const struct source *s, struct ls_error *err)
{
    struct collective *gang = s->request.gang;
    double own[] = { (double)s->part_count, (double)table_schema(s->table)->field_count, 0 },
           all[LS_COUNT(own)];
    for (size_t part = 0; part < s->part_count; part++)
        own[2] += (double)table_part(s->table, part).stored_bytes;
    memcpy(all, own, sizeof own);
    ls_status rc = gang ? collective_sum(gang, all, LS_COUNT(all), err) : LS_OK;
    for (size_t i = 0; gang && rc == LS_OK && i < LS_COUNT(own); i++)
        if (all[i] != own[i] * collective_size(gang))
            rc = ls_fail(err, LS_INVALID,
                         "the workers do not all see the same files; this one has %.0f bytes", own[2]);
    return rc;
}

static ls_status count_part(void *context, size_t part, size_t thread, struct ls_error *err)
{
    (void)thread;
    struct source *s = context;
    struct collective *gang = s->request.gang;
    if (gang && part % (size_t)collective_size(gang) != (size_t)collective_rank(gang))
        return LS_OK;
    int64_t known = table_part(s->table, part).rows;
    if (known >= 0) {
        s->first_rows[part + 1] = (uint64_t)known;
        return LS_OK;
    }
    struct table_cursor *cursor = NULL;
    struct rows rows = { .count = 1 };
    ls_status rc = table_cursor_open(s->table, part, &(struct table_pick){ 0 }, 0, &cursor, err);
    while (rc == LS_OK && rows.count) {
        rc = table_cursor_read(cursor, SCAN_ROWS, &rows, err);
        s->first_rows[part + 1] += rows.count;
    }
    table_cursor_close(cursor);
    return rc;
}

/* A row is held out by its number in the whole source, so that it does not matter how the files are cut. */
static ls_status number_rows(struct source *s, struct ls_error *err)
{
    s->first_rows = memory_new(s->part_count + 1, sizeof *s->first_rows);
    if (s->part_count < 2)
        return LS_OK;
    ls_status rc = crew_run(count_part, s, s->part_count - 1, s->request.threads, NULL, err);
    if (rc == LS_OK)
        rc = crew_pool(s->request.gang, s->first_rows, s->part_count, err);
    for (size_t part = 1; part < s->part_count; part++)
        s->first_rows[part] += s->first_rows[part - 1];
    return rc;
}

ls_status source_open(const struct preparation_request *request, enum split split, const cJSON *missing,
                      struct source **out, struct ls_error *err)
{
    const struct spec_data *data = request->data;
    struct source *s = *out = memory_new(1, sizeof *s);
    s->request = *request;
    s->split = split;
    const struct table_request files = { .source = data->splits[split],
                                         .folder = request->folder,
                                         .csv = data->csv,
                                         .missing = missing,
                                         .label = data->label,
                                         .features = data->features,
                                         .unlabelled = request->target == TARGET_NONE,
                                         .ticks = request->ticks };
    if (data->filter && filter_parse(&s->filter, data->filter, err) != LS_OK)
        return ls_wrap(err, LS_INVALID, "data.filter");
    ls_status rc = table_open(&files, &s->table, err);
    if (rc != LS_OK)
        return rc;
    s->part_count = table_part_count(s->table);
    s->parts = memory_large(s->part_count + 1, sizeof *s->parts, "the list of parts", err);
    if (!s->parts)
        return LS_RETRY;
    for (enum split each = 0; each < SPLIT_COUNT; each++) {
        s->feeds[each] = (struct feed){ .source = s, .split = each };
        if (source_has(s, each) && request->keep_bytes)
            s->feeds[each].kept = memory_new(s->part_count + 1, sizeof(struct kept *));
    }
    rc = check_agreement(s, err);
    bool holds_out = split == SPLIT_TRAIN && (source_has(s, SPLIT_TEST) || source_has(s, SPLIT_VALIDATION));
    return rc == LS_OK && holds_out ? number_rows(s, err) : rc;
}

static void unbind(struct source *s)
{
    encoder_free(s->encoder);
    labeller_free(&s->labeller);
    plan_free(s->stand_in);
    free(s->picks.items);
    s->encoder = NULL;
    s->stand_in = NULL;
    s->picks = (struct picks){ 0 };
}

static bool is_ready_made(const struct plan *plan, const struct table_schema *schema)
{
    const struct plan_column *first = plan->columns;
    bool plan_is = first->use == USE_SPARSE || first->use == USE_PIXELS ||
                   (first->use == USE_NUMBER && isnan(first->scalings->fill));
    return plan_is_plain(plan) && (plan_is || (schema->field_count && schema->fields->raw));
}

/* A model of ready-made features takes them from any format, by their place. */
static ls_status bind_stand_in(struct source *s, const struct plan *plan, struct ls_error *err)
{
    struct draft draft;
    struct spec_data choices = { .label = s->request.data->label, .features = s->request.data->features };
    if (table_schema(s->table)->label >= 0)
        choices.label = choices.features = NULL;
    ls_status rc = draft_make(&draft, s->table, &choices, plan->label.name != NULL, true, err);
    free(draft.wishes);
    s->plan = s->stand_in = draft.plan;
    if (rc == LS_OK && draft.plan->layout != DATASET_SPARSE && draft.plan->features != plan->features)
        return ls_fail(err, LS_INVALID, "its rows have %zu features, but the training rows have %zu",
                       draft.plan->features, plan->features);
    return rc == LS_OK ? encoder_new(draft.plan, table_schema(s->table), &s->encoder, err) : rc;
}

static ls_status bind_label(struct source *s, const struct plan_label *label, struct ls_error *err)
{
    const struct table_schema *schema = table_schema(s->table);
    const cJSON *choice = s->request.data->label;
    struct table_pick pick = { .field = s->plan->label.index };
    ls_status rc = LS_OK;
    if (schema->label >= 0 && !choice)
        pick.field = (size_t)schema->label;
    else if (cJSON_IsString(choice) && schema->named && !s->stand_in)
        rc = schema_find(schema, choice, &pick.field, err);
    else if (!s->stand_in)
        rc = schema_match(schema, s->plan, label->name, label->index, &pick.field, err);
    if (rc != LS_OK)
        return ls_wrap(err, rc, "the label");
    rc = labeller_init(&s->labeller, label, &schema->fields[pick.field], &s->request, &pick.as_text, err);
    s->labeller.pick = picks_add(&s->picks, pick);
    return rc;
}

ls_status source_bind(struct source *source, const struct plan *plan, struct ls_error *err)
{
    const struct table_schema *schema = table_schema(source->table);
    unbind(source);
    source->plan = plan;
    ls_status rc = encoder_new(plan, schema, &source->encoder, err);
    if (rc == LS_INVALID && is_ready_made(plan, schema))
        rc = bind_stand_in(source, plan, err);
    if (rc != LS_OK)
        return rc;
    const struct table_pick *picks = encoder_picks(source->encoder, &source->picks.count);
    source->picks.items = memory_new(source->picks.count + 1, sizeof *picks);
    memcpy(source->picks.items, picks, source->picks.count * sizeof *picks);
    if (plan->label.name && source->request.target != TARGET_NONE)
        rc = bind_label(source, &plan->label, err);
    if (rc == LS_OK && filter_bind(&source->filter, schema, &source->picks, err) != LS_OK)
        return ls_wrap(err, LS_INVALID, "data.filter");
    return rc;
}

void source_close(struct source *source)
{
    if (!source)
        return;
    for (struct feed *feed = source->feeds; feed < source->feeds + SPLIT_COUNT; feed++) {
        feed_forget(feed);
        dataset_free(&feed->adopted);
        free(feed->memory);
    }
    unbind(source);
    filter_free(&source->filter);
    table_close(source->table);
    free(source->parts);
    free(source->first_rows);
    free(source);
}

ls_status source_refuse_change(const struct source *source, size_t part, struct ls_error *err)
{
    return ls_fail(err, LS_INVALID, "%s: has changed since it was first read",
                   table_part(source->table, part).path);
}

ls_status scan_open(struct scan *scan, const struct source *source, size_t part, struct ls_error *err)
{
    *scan = (struct scan){ .source = source, .part = part };
    if (!filter_may_match(&source->filter, source->table, part))
        return LS_OK;
    return table_cursor_open(source->table, part, source->picks.items, source->picks.count, &scan->cursor,
                             err);
}

static void hold_out(struct scan *scan)
{
    const struct source *s = scan->source;
    const double *fractions = s->request.data->fractions;
    double test = fractions[SPLIT_TEST], both = test + fractions[SPLIT_VALIDATION];
    uint64_t key = hash_mix(s->request.seed, HASH_HOLD_OUT), first = s->first_rows[scan->part] + scan->place;
    for (size_t row = 0; row < scan->rows.count; row++) {
        double draw = (double)(int64_t)(hash_mix(key, first + row) >> 11) * 0x1p-53;
        scan->fates[row] = draw < test ? SPLIT_TEST : draw < both ? SPLIT_VALIDATION : SPLIT_TRAIN;
    }
}

/* In a format of ready-made features a label that is NaN is an error, which the labeller gives. */
static void pass_over_unlabelled(struct scan *scan)
{
    const struct labeller *labeller = &scan->source->labeller;
    const struct column *label = &scan->rows.columns[labeller->pick];
    enum element element = label->field->element;
    if (!label->gaps && (labeller->field->raw || (element != ELEMENT_FLOAT && element != ELEMENT_DOUBLE)))
        return;
    for (size_t row = 0; row < scan->rows.count; row++)
        if (cell_is_gap(label, row))
            scan->fates[row] = FATE_UNLABELLED;
}

static ls_status pass_over_filtered(struct scan *scan, struct ls_error *err)
{
    bool kept[SCAN_ROWS];
    const struct selection all = { scan->cursor, scan->rows.columns, .count = scan->rows.count };
    ls_status rc = filter_apply(&scan->source->filter, &all, kept, err);
    for (size_t row = 0; rc == LS_OK && row < all.count; row++)
        scan->fates[row] = kept[row] ? scan->fates[row] : FATE_FILTERED;
    return rc;
}

ls_status scan_next(struct scan *scan, struct ls_error *err)
{
    const struct source *s = scan->source;
    scan->place += scan->rows.count;
    memset(scan->counts, 0, sizeof scan->counts);
    ls_status rc = scan->cursor ? table_cursor_read(scan->cursor, SCAN_ROWS, &scan->rows, err) : LS_OK;
    if (rc != LS_OK || scan->rows.count == 0)
        return rc;
    if (s->request.ticks)
        atomic_fetch_add_explicit(s->request.ticks, 1, memory_order_relaxed);
    memset(scan->fates, s->split, scan->rows.count);
    if (s->first_rows)
        hold_out(scan);
    if (s->labeller.label)
        pass_over_unlabelled(scan);
    if (s->filter.count)
        rc = pass_over_filtered(scan, err);
    for (int fate = 0; fate < FATE_COUNT; fate++) {
        uint16_t count = 0;
        for (size_t row = 0; row < scan->rows.count; row++)
            count += scan->fates[row] == fate;
        scan->counts[fate] = count;
    }
    return rc;
}

struct selection scan_select(struct scan *scan, enum split split)
{
    struct selection selection = { scan->cursor, scan->rows.columns, .count = scan->counts[split] };
    if (split == SPLIT_COUNT)
        selection.count = scan->rows.count - scan->counts[FATE_FILTERED] - scan->counts[FATE_UNLABELLED];
    if (selection.count == scan->rows.count || selection.count == 0)
        return selection;
    for (size_t row = 0, at = 0; row < scan->rows.count; row++) {
        scan->selected[at] = (uint32_t)row;
        at += split == SPLIT_COUNT ? scan->fates[row] < SPLIT_COUNT : scan->fates[row] == split;
    }
    selection.rows = scan->selected;
    return selection;
}

ls_status scan_append(const struct scan *scan, const struct selection *selection, struct tally *found,
                      struct builder *out, struct ls_error *err)
{
    size_t before = out->set.rows;
    ls_status rc = encoder_append(scan->source->encoder, selection, out, err);
    if (rc != LS_OK || selection->count == 0)
        return rc;
    return labeller_apply(&scan->source->labeller, selection, found, out->set.labels + before, err);
}

void scan_close(struct scan *scan)
{
    table_cursor_close(scan->cursor);
    scan->cursor = NULL;
}
