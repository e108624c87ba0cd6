#include "worker/export/features.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/prepare/dictionary.h"

/* The columns that are used, and their inputs. */
struct input {
    const struct plan_column *column;
    const char *value;
};

static const char *add_input(struct onnx_graph *graph, const struct plan_column *column)
{
    static const char *const descriptions[] = {
        [PLAN_NUMBER] = "A number; NaN is a gap.",
        [PLAN_BOOLEAN] = "1 for true and 0 for false; NaN is a gap.",
        [PLAN_TIME] = "Seconds since 1970 in UTC, or for a time of day since midnight; NaN is a gap.",
        [PLAN_TEXT] = "Text; the empty string is a gap.",
    };
    struct onnx_port port = { column->name, ONNX_DOUBLE, &column->width, column->list,
                              descriptions[column->type] };
    if (column->list && column->shape.axes) {
        port.shape = column->shape.extents;
        port.axes = column->shape.axes;
    }
    if (column->use == USE_SPARSE)
        port = (struct onnx_port){ column->name, ONNX_FLOAT, &column->width, 1,
                                   "Each value at its index, and else 0." };
    else if (column->use == USE_PIXELS || column->storage == STORAGE_PIXELS)
        port =
            (struct onnx_port){ column->name, ONNX_UINT8, port.shape, port.axes, "Pixels, from 0 to 255." };
    else if (column->type == PLAN_TEXT)
        port.type = ONNX_STRING;
    else if (column->storage == STORAGE_FLOATS)
        port.type = ONNX_FLOAT;
    return onnx_input(graph, &port);
}

static const char *double_of(struct onnx_graph *graph, double value)
{
    return onnx_vector(graph, ONNX_DOUBLE, &value, 1);
}

static const char *float_of(struct onnx_graph *graph, float value)
{
    return onnx_vector(graph, ONNX_FLOAT, &value, 1);
}

/* False for NaN too. */
static const char *is_usable(struct onnx_graph *graph, const char *x)
{
    return ONNX_NODE(graph, "Less", ONNX_NODE(graph, "Abs", x),
                     double_of(graph, nextafter(FLT_MAX, INFINITY)));
}

/* ONNX has no log1p, so the rounding error of 1 + |x| is added back. */
static const char *signed_log(struct onnx_graph *graph, const char *x)
{
    const char *one = double_of(graph, 1), *size = ONNX_NODE(graph, "Abs", x);
    const char *sum = ONNX_NODE(graph, "Add", size, one);
    const char *lost = ONNX_NODE(graph, "Sub", size, ONNX_NODE(graph, "Sub", sum, one));
    const char *correction = ONNX_NODE(graph, "Div", lost, sum);
    const char *log = ONNX_NODE(graph, "Add", ONNX_NODE(graph, "Log", sum), correction);
    return ONNX_NODE(graph, "Mul", ONNX_NODE(graph, "Sign", x), log);
}

/* Either one list, or single numbers that agree in `log`. Doubles keep the digits of a column whose mean is
 * large beside its spread. */
static const char *add_numbers(struct onnx_graph *graph, const struct input *inputs, size_t count)
{
    const struct plan_column *first = inputs->column;
    size_t width = first->list ? first->scaling_count : count;
    const char **parts = memory_new(count, sizeof *parts);
    double *fills = memory_new(3 * width, sizeof *fills), *means = fills + width, *scales = means + width;
    for (size_t i = 0; i < count; i++)
        parts[i] = onnx_as_matrix(graph, inputs[i].value, first->width);
    for (size_t i = 0; i < width; i++) {
        const struct plan_scaling *scaling = first->list ? &first->scalings[i] : inputs[i].column->scalings;
        fills[i] = scaling->fill;
        means[i] = scaling->mean;
        scales[i] = scaling->scale;
    }
    const char *x = onnx_join(graph, parts, count);
    if (first->storage != STORAGE_OTHER)
        x = onnx_cast(graph, x, ONNX_DOUBLE);
    if (first->storage == STORAGE_PIXELS)
        x = ONNX_NODE(graph, "Div", x, double_of(graph, 255));
    if (first->log)
        x = signed_log(graph, x);
    const char *usable = is_usable(graph, x);
    x = ONNX_NODE(graph, "Where", usable, x, onnx_vector(graph, ONNX_DOUBLE, fills, width));
    x = ONNX_NODE(graph, "Sub", x, onnx_vector(graph, ONNX_DOUBLE, means, width));
    x = ONNX_NODE(graph, "Div", x, onnx_vector(graph, ONNX_DOUBLE, scales, width));
    free(parts);
    free(fills);
    return onnx_cast(graph, x, ONNX_FLOAT);
}

struct spellings {
    char **keys;
    int64_t *places;
    size_t count;
};

/* Takes `key` over. It is left out if one of the first `rivals` keys is the same. */
static void add_spelling(struct spellings *spellings, char *key, ptrdiff_t place, size_t rivals)
{
    for (size_t i = 0; i < rivals; i++) {
        if (strcmp(spellings->keys[i], key) == 0) {
            free(key);
            return;
        }
    }
    spellings->keys[spellings->count] = key;
    spellings->places[spellings->count++] = place;
}

static void add_twins(struct spellings *spellings, const struct plan_column *column)
{
    struct dictionary known = { 0 };
    for (size_t i = 0; i < spellings->count; i++)
        dictionary_add(&known, string_of(spellings->keys[i]));
    for (size_t i = 0; i < column->category_count; i++) {
        char *twin = plan_twin_spelling(column->categories[i]);
        if (twin && !dictionary_find(&known, string_of(twin)))
            add_spelling(spellings, twin, (ptrdiff_t)i, 0);
        else
            free(twin);
    }
    dictionary_free(&known);
}

/* CSV is read without the space after a separator, which other readers keep; so both spellings are known. */
static const char *place_text(struct onnx_graph *graph, const struct input *input, const cJSON *missing)
{
    const struct plan_column *column = input->column;
    size_t room = 2 * (2 * column->category_count + (size_t)cJSON_GetArraySize(missing) + 1);
    struct spellings all = { memory_new(room, sizeof *all.keys), memory_new(room, sizeof *all.places), 0 };
    const cJSON *word;
    bool padded = false;
    for (size_t i = 0; i < column->category_count; i++)
        add_spelling(&all, memory_string(column->categories[i]), (ptrdiff_t)i, 0);
    add_spelling(&all, memory_string(""), column->gap, all.count);
    cJSON_ArrayForEach(word, missing)
        add_spelling(&all, memory_string(word->valuestring), column->gap, all.count);
    add_twins(&all, column);
    for (size_t i = 0; i < all.count; i++)
        padded = padded || all.keys[i][0] == ' ';
    for (size_t i = 0, count = all.count; missing && i < count; i++)
        add_spelling(&all, text_format(" %s", all.keys[i]), all.places[i], padded ? count : 0);
    const char *places = onnx_look_up(graph, input->value, all.keys, all.places, all.count, column->other);
    for (size_t i = 0; i < all.count; i++)
        free(all.keys[i]);
    free(all.keys);
    free(all.places);
    return onnx_as_matrix(graph, places, 1);
}

/* LabelEncoder has only 32-bit floats as keys, which would confuse long codes. */
static const char *place_number(struct onnx_graph *graph, const struct input *input)
{
    const struct plan_column *column = input->column;
    size_t count = column->category_count + 1; /* The first equals nothing, and so stands for the others. */
    double *values = memory_new(count, sizeof *values);
    int64_t *places = memory_new(count, sizeof *places);
    values[0] = NAN;
    places[0] = column->other;
    for (size_t i = 1; i < count; i++) {
        const char *category = column->categories[i - 1];
        values[i] = text_equal(category, "true") ? 1 : strtod(category, NULL);
        places[i] = (int64_t)i - 1;
    }
    const char *x = onnx_as_matrix(graph, input->value, 1);
    const char *matches = ONNX_NODE(graph, "Equal", x, onnx_vector(graph, ONNX_DOUBLE, values, count));
    const char *match = onnx_greatest(graph, onnx_cast(graph, matches, ONNX_FLOAT));
    const char *place = ONNX_NODE(graph, "Gather", onnx_vector(graph, ONNX_INT64, places, count), match);
    const char *present = ONNX_NODE(graph, "Equal", x, x);
    free(values);
    free(places);
    return ONNX_NODE(graph, "Where", present, place,
                     onnx_vector(graph, ONNX_INT64, (int64_t[]){ column->gap }, 1));
}

/* Not OneHot, for which -1 is the last place rather than none. */
static const char *add_onehot(struct onnx_graph *graph, const struct input *input, const cJSON *missing)
{
    size_t width = input->column->width;
    const char *place =
        input->column->type == PLAN_TEXT ? place_text(graph, input, missing) : place_number(graph, input);
    int64_t *places = memory_new(width, sizeof *places);
    for (size_t i = 0; i < width; i++)
        places[i] = (int64_t)i;
    const char *hot = ONNX_NODE(graph, "Equal", place, onnx_vector(graph, ONNX_INT64, places, width));
    free(places);
    return onnx_cast(graph, hot, ONNX_FLOAT);
}

static const char *add_block(struct onnx_graph *graph, const struct input *inputs, size_t count,
                             const cJSON *missing)
{
    const struct plan_column *column = inputs->column;
    if (column->use == USE_NUMBER)
        return add_numbers(graph, inputs, count);
    if (column->use == USE_ONEHOT)
        return add_onehot(graph, inputs, missing);
    if (column->use == USE_SPARSE)
        return inputs->value;
    const char *pixels = onnx_as_matrix(graph, onnx_cast(graph, inputs->value, ONNX_FLOAT), column->width);
    return ONNX_NODE(graph, "Div", pixels, float_of(graph, 255));
}

static bool share_nodes(const struct plan_column *a, const struct plan_column *b)
{
    return a->use == USE_NUMBER && b->use == USE_NUMBER && !a->list && !b->list && a->log == b->log;
}

const char *features_add(struct onnx_graph *graph, const struct plan *plan)
{
    struct input *inputs = memory_new(plan->column_count, sizeof *inputs);
    const char **blocks = memory_new(plan->column_count, sizeof *blocks);
    size_t count = 0, block_count = 0;
    for (const struct plan_column *column = plan->columns; column < plan->columns + plan->column_count;
         column++)
        if (column->use != USE_DROP)
            inputs[count++] = (struct input){ column, add_input(graph, column) };
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && share_nodes(inputs[first].column, inputs[end].column))
            end++;
        blocks[block_count++] = add_block(graph, inputs + first, end - first, plan->missing);
    }
    const char *features = onnx_join(graph, blocks, block_count);
    free(inputs);
    free(blocks);
    return features;
}
