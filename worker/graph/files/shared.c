/* The model file has a dataset for each parameter of each operator, where memory has an operator's together.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "worker/graph/files/locator.h"
#include "worker/graph/files/stamp.h"

size_t graph_operator_parts(enum graph_operator op, size_t dimension, bool dynamic,
                            struct operator_part parts[OPERATOR_MOST_PARTS])
{
    size_t count = 0, half = dimension / 2;
    if (op == OPERATOR_COMPLEX_DIAGONAL) {
        parts[count++] = (struct operator_part){ "real", 0, half, false };
        parts[count++] = (struct operator_part){ "imag", half, half, false };
    }
    if (op == OPERATOR_DIAGONAL)
        parts[count++] = (struct operator_part){ dynamic ? "diagonals" : "diagonal", 0, dimension, false };
    if (op == OPERATOR_LINEAR || op == OPERATOR_AFFINE)
        parts[count++] = (struct operator_part){ dynamic ? "linear_transformations" : "linear_transformation",
                                                 0, dimension * dimension, true };
    if (op == OPERATOR_TRANSLATION || op == OPERATOR_AFFINE)
        parts[count++] =
            (struct operator_part){ dynamic ? "translations" : "translation",
                                    graph_operator_size(op, dimension) - dimension, dimension, false };
    return count;
}

/* A dataset. Its `rows` of `size` values are `stride` apart among the shared parameters. */
struct parameter {
    char *name, *sums_name, *key;
    struct array_form form;
    size_t first, rows, size, stride;
};

struct parameters {
    struct parameter *items;
    size_t count;
};

static void list_operator(struct parameters *list, const struct graph_schema *schema, size_t index,
                          enum side side)
{
    struct operator_part parts[OPERATOR_MOST_PARTS];
    enum graph_operator op = schema->relations[index].op;
    size_t count = graph_operator_parts(op, schema->dimension, schema->dynamic, parts);
    for (const struct operator_part *part = parts; part < parts + count; part++) {
        struct array_form form = { .type = ARRAY_FLOAT32 };
        if (schema->dynamic)
            form.shape[form.axes++] = schema->relation_ids;
        if (part->is_matrix)
            form.shape[form.axes++] = schema->dimension;
        form.shape[form.axes++] = part->is_matrix ? schema->dimension : part->size;
        list->items[list->count++] = (struct parameter){
            .name =
                text_format("model/relations/%zu/operator/%s/%s", index, graph_side_names[side], part->name),
            .key = text_format("%s_operators.%zu.%s", graph_side_names[side], index, part->name),
            .form = form,
            .first = graph_operator_place(schema, index, side) + part->first,
            .rows = schema->dynamic ? schema->relation_ids : 1,
            .size = part->size,
            .stride = SIDE_COUNT * graph_operator_size(op, schema->dimension),
        };
    }
}

static struct parameters list_parameters(const struct graph_schema *schema)
{
    size_t most = schema->relation_count * SIDE_COUNT * OPERATOR_MOST_PARTS + schema->type_count;
    struct parameters list = { memory_new(most, sizeof *list.items), 0 };
    for (size_t i = 0; i < schema->relation_count; i++)
        for (int side = schema->dynamic ? SIDE_LHS : SIDE_RHS; side < SIDE_COUNT; side++)
            list_operator(&list, schema, i, side);
    for (size_t i = 0; schema->global_embedding && i < schema->type_count; i++)
        list.items[list.count++] = (struct parameter){
            .name = text_format("model/entities/%s/global_embedding", schema->types[i].name),
            .key = text_format("global_embs.emb_%s", schema->types[i].name),
            .form = { ARRAY_FLOAT32, 1, { schema->dimension } },
            .first = schema->types[i].global,
            .rows = 1,
            .size = schema->dimension,
        };
    for (size_t i = 0; i < list.count; i++)
        list.items[i].sums_name = text_format(SUMS_GROUP "%s", list.items[i].name);
    return list;
}

static void parameters_free(struct parameters *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].name);
        free(list->items[i].sums_name);
        free(list->items[i].key);
    }
    free(list->items);
}

/* The file, with each parameter's array and then each one's sums. */
struct opened {
    struct parameters list;
    struct located_file file;
    struct array *arrays;
};

/* Close it after a failure too. */
static ls_status open_file(struct opened *opened, const char *path, const struct graph_schema *schema,
                           struct ls_error *err)
{
    *opened = (struct opened){ .list = list_parameters(schema), .file = { .path = path, .fd = -1 } };
    size_t count = opened->list.count;
    opened->arrays = memory_new(2 * count + 1, sizeof *opened->arrays);
    const char **names = memory_new(2 * count + 1, sizeof *names);
    for (size_t i = 0; i < count; i++) {
        names[i] = opened->list.items[i].name;
        names[count + i] = opened->list.items[i].sums_name;
    }
    struct locator locator = { 0 };
    ls_status rc = count ? array_file_open(path, &opened->file.fd, &opened->file.bytes, err) : LS_OK;
    if (rc == LS_OK && count)
        rc = locator_find(&locator, &opened->file, names, 2 * count, opened->arrays, err);
    locator_stop(&locator);
    free(names);
    for (size_t i = 0; rc == LS_OK && i < count; i++)
        if (opened->arrays[i].form.type == ARRAY_ABSENT)
            rc = ls_fail(err, LS_INVALID, "has no dataset \"%s\": it is of another model",
                         opened->list.items[i].name);
    return rc;
}

static ls_status close_file(struct opened *opened, ls_status rc, struct ls_error *err)
{
    for (size_t i = 0; i < 2 * opened->list.count; i++)
        array_free(&opened->arrays[i]);
    free(opened->arrays);
    parameters_free(&opened->list);
    if (opened->file.fd >= 0)
        close(opened->file.fd);
    return rc == LS_OK ? rc : ls_wrap(err, rc, "%s", opened->file.path);
}

static ls_status read_parameter(int fd, const struct parameter *parameter, const struct array *array,
                                float *shared, struct ls_error *err)
{
    char found[ARRAY_SHAPE_SIZE], needed[ARRAY_SHAPE_SIZE];
    if (!text_equal(array_shape_text(found, &array->form), array_shape_text(needed, &parameter->form)))
        return ls_fail(err, LS_INVALID, "dataset \"%s\" has the shape %s, but the model needs %s",
                       parameter->name, found, needed);
    float *values = memory_large(parameter->rows * parameter->size + 1, sizeof *values, parameter->name, err);
    if (!values)
        return LS_RETRY;
    ls_status rc = array_read_floats(fd, array, 0, parameter->rows * parameter->size, values, err);
    for (size_t row = 0; rc == LS_OK && row < parameter->rows; row++)
        memcpy(shared + parameter->first + row * parameter->stride, values + row * parameter->size,
               parameter->size * sizeof *values);
    free(values);
    return rc;
}

ls_status shared_read(const char *path, const struct graph_schema *schema, float *values, float *squares,
                      struct ls_error *err)
{
    struct opened opened;
    ls_status rc = open_file(&opened, path, schema, err);
    if (squares)
        memset(squares, 0, schema->shared_count * sizeof *squares);
    for (size_t i = 0; rc == LS_OK && i < opened.list.count; i++) {
        const struct array *sums = &opened.arrays[opened.list.count + i];
        rc = read_parameter(opened.file.fd, &opened.list.items[i], &opened.arrays[i], values, err);
        if (rc == LS_OK && squares && sums->form.type != ARRAY_ABSENT)
            rc = read_parameter(opened.file.fd, &opened.list.items[i], sums, squares, err);
    }
    return close_file(&opened, rc, err);
}

ls_status shared_count_relations(const char *path, struct graph_schema *schema, struct ls_error *err)
{
    if (!schema->dynamic || schema->relations[0].op == OPERATOR_NONE)
        return LS_OK;
    struct opened opened;
    ls_status rc = open_file(&opened, path, schema, err);
    if (rc == LS_OK)
        schema->relation_ids = opened.arrays[0].form.shape[0];
    return close_file(&opened, rc, err);
}

ls_status shared_write(const char *path, const struct graph_schema *schema, const float *values,
                       const float *squares, const struct graph_stamp *stamp, struct ls_error *err)
{
    struct parameters list = list_parameters(schema);
    size_t count = squares ? 2 * list.count : list.count;
    struct array_plan *arrays = memory_new(2 * list.count + 1, sizeof *arrays);
    for (size_t i = 0; i < list.count; i++) {
        arrays[i] = (struct array_plan){ list.items[i].name, list.items[i].form, list.items[i].key };
        arrays[list.count + i] = (struct array_plan){ list.items[i].sums_name, list.items[i].form, NULL };
    }
    struct array_writer *writer = NULL;
    ls_status rc = stamp_open_writer(path, stamp, arrays, count, &writer, err);
    for (size_t i = 0; rc == LS_OK && i < count; i++) {
        const struct parameter *parameter = &list.items[i < list.count ? i : i - list.count];
        const float *from = (i < list.count ? values : squares) + parameter->first;
        for (size_t row = 0; rc == LS_OK && row < parameter->rows; row++)
            rc = array_writer_add(writer, i, from + row * parameter->stride, parameter->size, err);
    }
    free(arrays);
    parameters_free(&list);
    return writer ? array_writer_finish(writer, rc, true, err) : rc;
}
