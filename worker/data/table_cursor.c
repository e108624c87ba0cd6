#include <stdlib.h>

#include "base/memory.h"
#include "worker/data/table_private.h"

struct table_cursor {
    const struct table_file *file;
    struct reader_cursor *stored;
};

ls_status table_cursor_open(const struct table *table, size_t part, const struct table_pick *picks,
                            size_t pick_count, struct table_cursor **out, struct ls_error *err)
{
    const struct table_file *file = table_file_of(table, part);
    for (size_t i = 0; i < pick_count; i++) {
        const struct field *field = &table->schema.fields[picks[i].field];
        if (field->refusal)
            return ls_fail(err, LS_INVALID, "%s: column \"%s\": %s", file->path, field->name, field->refusal);
    }
    struct reader_cursor *stored = NULL;
    ls_status rc = file->reader->ops->cursor_open(file->reader, part - file->first_part, picks, pick_count,
                                                  &stored, err);
    if (rc != LS_OK)
        return ls_wrap(err, rc, "%s", file->path);
    *out = memory_new(1, sizeof **out);
    **out = (struct table_cursor){ file, stored };
    return LS_OK;
}

ls_status table_cursor_read(struct table_cursor *cursor, size_t most, struct rows *out, struct ls_error *err)
{
    ls_status rc = cursor->file->reader->ops->cursor_read(cursor->stored, most, out, err);
    return rc == LS_OK ? rc : ls_wrap(err, rc, "%s", cursor->file->path);
}

void table_cursor_blame(const struct table_cursor *cursor, size_t row, struct ls_error *err)
{
    cursor->file->reader->ops->cursor_blame(cursor->stored, row, err);
    ls_error_prefix(err, "%s", cursor->file->path);
}

void table_cursor_close(struct table_cursor *cursor)
{
    if (!cursor)
        return;
    cursor->file->reader->ops->cursor_close(cursor->stored);
    free(cursor);
}
