#include "worker/data/table.h"

#include <stdlib.h>

#include "base/memory.h"
#include "worker/data/table_formats.h"
#include "worker/data/table_private.h"

static ls_status open_reader(struct table *table, const struct reader_request *request, struct ls_error *err)
{
    const struct reader_ops *ops = NULL;
    ls_status rc = table_choose_format(request->table->source.format, request->in, &ops, err);
    if (rc != LS_OK)
        return rc;
    if (request->first && request->first->ops != ops)
        return ls_fail(err, LS_INVALID, "is %s, but the files before it are %s", ops->name,
                       request->first->ops->name);
    if (request->labels_path && !ops->has_label_file)
        return ls_fail(err, LS_INVALID, "%s data holds its own labels: remove `labels`", ops->name);
    struct reader *reader = NULL;
    rc = ops->open(request, &reader, err);
    if (rc != LS_OK)
        return rc;
    reader->ops = ops;
    if (reader->schema.field_count == 0) { /* Blank lines only. */
        ops->close(reader);
        return LS_OK;
    }
    table->files[table->file_count++] =
        (struct table_file){ .path = request->in->path, .reader = reader, .first_part = table->part_count };
    table->part_count += reader->part_count;
    return LS_OK;
}

static ls_status open_file(struct table *table, const struct table_request *request, size_t index,
                           struct ls_error *err)
{
    const char *path = table->paths.items[index];
    struct reader_request file = {
        .table = request,
        .labels_path = table->label_paths.items ? table->label_paths.items[index] : NULL,
        .first = table->file_count ? table->files[0].reader : NULL,
    };
    ls_status rc = input_open(path, request->ticks, &file.in, err);
    if (rc == LS_OK) {
        input_tick(file.in);
        if (file.in->head_length > 0) /* Spark writes an empty file for an empty partition. */
            rc = open_reader(table, &file, err);
        else if (file.labels_path)
            rc = ls_fail(err, LS_INVALID, "the file is empty");
        if (rc == LS_INVALID)
            input_find_damage(file.in, err);
    }
    input_close(file.in);
    return rc == LS_OK ? rc : ls_wrap(err, rc, "%s", path);
}

static ls_status find_files(struct table *table, const struct table_request *request, struct ls_error *err)
{
    const struct spec_source *source = &request->source;
    const char *folder = request->folder ? request->folder : ".";
    ls_status rc = paths_expand(folder, source->path, &table->paths, err);
    if (rc != LS_OK || !source->labels)
        return rc;
    rc = paths_expand(folder, source->labels, &table->label_paths, err);
    if (rc == LS_OK && table->label_paths.count != table->paths.count)
        return ls_fail(err, LS_INVALID, "%s names %zu files, but %s names %zu: each needs its own label file",
                       source->path, table->paths.count, source->labels, table->label_paths.count);
    return rc;
}

ls_status table_open(const struct table_request *request, struct table **out, struct ls_error *err)
{
    struct table *table = memory_new(1, sizeof *table);
    ls_status rc = find_files(table, request, err);
    table->files = memory_new(table->paths.count + 1, sizeof *table->files);
    for (size_t i = 0; rc == LS_OK && i < table->paths.count; i++)
        rc = open_file(table, request, i, err);
    if (rc == LS_OK && table->file_count == 0)
        rc = ls_fail(err, LS_INVALID, "%s: has no rows",
                     table->paths.count == 1 ? table->paths.items[0] : request->source.path);
    if (rc == LS_OK)
        rc = table_merge_schemas(table, request, err);
    if (rc == LS_OK)
        rc = table_add_partitions(table, err);
    if (rc != LS_OK) {
        table_close(table);
        return rc;
    }
    *out = table;
    return LS_OK;
}

void table_close(struct table *table)
{
    if (!table)
        return;
    table_free_partitions(table);
    for (size_t i = 0; i < table->stored_count; i++)
        free(table->fields[i].refusal);
    free(table->fields);
    while (table->file_count > 0) { /* The first goes last, since the others may borrow from it. */
        struct table_file *file = &table->files[--table->file_count];
        file->reader->ops->close(file->reader);
        free(file->places);
    }
    free(table->files);
    paths_free(&table->paths);
    paths_free(&table->label_paths);
    free(table);
}

const struct table_schema *table_schema(const struct table *table)
{
    return &table->schema;
}

const char *table_first_path(const struct table *table)
{
    return table->first->path;
}

size_t table_part_count(const struct table *table)
{
    return table->part_count;
}

const struct table_file *table_file_of(const struct table *table, size_t part)
{
    size_t low = 0, high = table->file_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        *(table->files[middle].first_part <= part ? &low : &high) = middle;
    }
    return &table->files[low];
}

struct table_part table_part(const struct table *table, size_t part)
{
    const struct table_file *file = table_file_of(table, part);
    struct table_part found = file->reader->ops->part(file->reader, part - file->first_part);
    found.path = file->path;
    return found;
}

struct table_bounds table_bounds(const struct table *table, size_t part, size_t field)
{
    const struct table_file *file = table_file_of(table, part);
    if (field >= table->stored_count)
        return table_partition_bounds(table, file, field);
    const struct field *stored = table_stored_field(table, file, field);
    if (!stored)
        return (struct table_bounds){ .only_gaps = !table->fields[field].refusal };
    if (!file->reader->ops->bounds)
        return (struct table_bounds){ 0 };
    struct table_bounds bounds = file->reader->ops->bounds(file->reader, part - file->first_part,
                                                           (size_t)(stored - file->reader->schema.fields));
    bounds.has_numbers &= stored->scale == table->fields[field].scale || stored->meaning == MEANING_DECIMAL;
    return bounds;
}
