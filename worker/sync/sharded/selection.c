#include "worker/sync/sharded/selection.h"

#include "worker/sync/sharded/room.h"

enum { LOOK_AHEAD = 4, PAIR = 2 };

static size_t count_entries(const struct selection *s, const struct dataset *data)
{
    if (data->layout != DATASET_SPARSE)
        return s->row_count * data->features;
    size_t entries = 0;
    for (size_t i = 0; i < s->row_count; i++)
        entries += data->row_starts[s->rows[i] + 1] - data->row_starts[s->rows[i]];
    return entries;
}

static bool make_room_for_copy(struct selection *s, size_t entries, struct ls_error *err)
{
    struct dataset *copy = &s->copy;
    copy->labels = room_for(copy->labels, &s->capacity.labels, s->row_count, sizeof *copy->labels, err);
    copy->row_starts =
        room_for(copy->row_starts, &s->capacity.row_starts, s->row_count + 1, sizeof *copy->row_starts, err);
    copy->columns = room_for(copy->columns, &s->capacity.columns, entries, sizeof *copy->columns, err);
    copy->values = room_for(copy->values, &s->capacity.values, entries, sizeof *copy->values, err);
    return copy->labels && copy->row_starts && copy->columns && copy->values;
}

/* Leaves out the features that the model lacks, and returns where the copy now ends. */
static size_t copy_sparse_row(struct dataset *copy, size_t end, const struct dataset *data, size_t row,
                              size_t features)
{
    for (uint64_t at = data->row_starts[row], stop = data->row_starts[row + 1]; at < stop; at++) {
        copy->columns[end] = data->columns[at];
        copy->values[end] = data->values[at];
        end += data->columns[at] < features;
    }
    return end;
}

/* A model that was trained on sparse rows may be scored on dense ones. */
static size_t copy_dense_row(struct dataset *copy, size_t end, const struct dataset *data, size_t row,
                             size_t features)
{
    for (size_t column = 0; column < LS_MIN(data->features, features); column++) {
        size_t at = row * data->features + column;
        copy->columns[end] = (uint32_t)column;
        copy->values[end] =
            data->layout == DATASET_BYTES ? (float)data->bytes[at] * (1.0F / 255) : data->values[at];
        end += copy->values[end] != 0;
    }
    return end;
}

static void copy_rows(struct selection *s, const struct examples *from, size_t features)
{
    const struct dataset *data = &from->data;
    struct dataset *copy = &s->copy;
    for (size_t i = 0; i < s->row_count; i++) {
        size_t row = s->rows[i], end = copy->row_starts[i];
        if (data->layout == DATASET_SPARSE) {
            uint64_t coming = data->row_starts[s->rows[LS_MIN(i + LOOK_AHEAD, s->row_count - 1)]];
            __builtin_prefetch(data->columns + coming);
            __builtin_prefetch(data->values + coming);
            __builtin_prefetch(from->targets + s->rows[LS_MIN(i + 4 * (size_t)LOOK_AHEAD, s->row_count - 1)]);
            copy->row_starts[i + 1] = copy_sparse_row(copy, end, data, row, features);
        } else {
            copy->row_starts[i + 1] = copy_dense_row(copy, end, data, row, features);
        }
        copy->labels[i] = from->targets[row];
        s->rows[i] = i;
    }
}

static bool has_whole_pairs(const struct dataset *data, const struct placement *placement)
{
    return placement->of_pairs && data->layout == DATASET_SPARSE && data->rows > 0 &&
           data->features <= placement->feature_rows && data->row_starts[0] == 0 &&
           dataset_entries(data) == PAIR * data->rows;
}

/* Each array that a shuffled row is read from costs a miss in the page tables, and pairs need two of the
 * four. */
static void copy_pairs(struct selection *s, const struct examples *from)
{
    struct dataset *copy = &s->copy;
    for (size_t i = 0; i < s->row_count; i++) {
        for (size_t side = 0; side < PAIR; side++) {
            copy->columns[PAIR * i + side] = from->data.columns[PAIR * s->rows[i] + side];
            copy->values[PAIR * i + side] = 1;
        }
        copy->row_starts[i + 1] = PAIR * (i + 1);
        copy->labels[i] = from->targets[s->rows[i]];
        s->rows[i] = i;
    }
}

static void renumber_columns(struct selection *s, const struct numbering *numbering)
{
    struct dataset *copy = &s->copy;
    size_t features = 0;
    copy->layout = DATASET_SPARSE;
    copy->rows = s->row_count;
    for (size_t at = 0, entries = dataset_entries(copy); at < entries; at++)
        copy->columns[at] = numbering_add(numbering, copy->columns[at], s->keys + s->key_count, &features);
    copy->features = features;
    s->key_count += features;
}

ls_status selection_make(struct selection *selection, const struct placement *placement,
                         const struct row_choice *choice, struct numbering *numbering, struct ls_error *err)
{
    struct selection *s = selection;
    s->examples = *choice->examples;
    s->row_count = choice->count;
    s->rows = room_for(s->rows, &s->capacity.rows, s->row_count, sizeof *s->rows, err);
    if (!s->rows)
        return LS_RETRY;
    order_fill(&choice->order, choice->first, s->row_count, s->rows);

    bool pairs = has_whole_pairs(&s->examples.data, placement);
    size_t entries = pairs                     ? PAIR * s->row_count
                     : placement->feature_rows ? count_entries(s, &s->examples.data)
                                               : 0;
    size_t most_features = LS_MIN(entries, placement->feature_rows);
    s->keys =
        room_for(s->keys, &s->capacity.keys, placement->dense_rows + most_features, sizeof *s->keys, err);
    if (!s->keys)
        return LS_RETRY;
    s->key_count = s->row_count ? placement->dense_rows : 0;
    for (size_t i = 0; i < s->key_count; i++)
        s->keys[i] = (uint32_t)(placement->feature_rows + i);
    if (!placement->feature_rows)
        return LS_OK;

    if (!make_room_for_copy(s, entries, err) || numbering_reset(numbering, most_features, err) != LS_OK)
        return LS_RETRY;
    if (pairs)
        copy_pairs(s, choice->examples);
    else
        copy_rows(s, choice->examples, placement->feature_rows);
    renumber_columns(s, numbering);
    s->examples = (struct examples){ .data = s->copy, .targets = s->copy.labels };
    return LS_OK;
}

void selection_free(struct selection *selection)
{
    free(selection->rows);
    free(selection->keys);
    dataset_free(&selection->copy);
}
