#include "worker/data/parquet/footer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "worker/data/parquet/thrift.h"

enum {
    MAGIC_SIZE = 4,
    TAIL_SIZE = 8,
    MOST_FOOTER_BYTES = 256 << 20,
    MOST_INDEX_BYTES = 4096,
    MOST_GROUP_ROWS = INT32_MAX
};

ls_status parquet_read_at(int fd, uint64_t offset, void *out, size_t length, struct ls_error *err)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = pread(fd, (char *)out + done, length - done, (off_t)(offset + done));
        if (got == 0)
            return ls_fail(err, LS_INVALID, "the file was cut short while it was being read");
        if (got < 0 && errno != EINTR)
            return ls_fail(err, LS_IO, "read at byte %" PRIu64 ": %m", offset + done);
        done += (size_t)LS_MAX(got, 0);
    }
    return LS_OK;
}

static void read_statistics(struct thrift *in, const struct thrift_field *outer, struct statistics *out)
{
    struct string *const bounds[] = {
        [1] = &out->legacy_greatest, [2] = &out->legacy_least, [5] = &out->greatest, [6] = &out->least
    };
    thrift_enter(in, outer);
    for (struct thrift_field field = { 0 }; thrift_next(in, &field);) {
        if ((size_t)field.id < LS_COUNT(bounds) && bounds[field.id])
            *bounds[field.id] = thrift_binary(in, &field);
        else if (field.id == 3)
            out->nulls = thrift_integer(in, &field);
        else if (field.id == 9)
            out->nans = thrift_integer(in, &field);
        else
            thrift_skip(in, &field);
    }
}

static void read_chunk_details(struct thrift *in, const struct thrift_field *outer, struct chunk *out)
{
    int64_t dictionary_at = 0;
    int64_t *const numbers[] = { [5] = &out->values,
                                 [6] = &out->plain_bytes,
                                 [7] = &out->stored_bytes,
                                 [9] = &out->start,
                                 [11] = &dictionary_at };
    thrift_enter(in, outer);
    for (struct thrift_field field = { 0 }; thrift_next(in, &field);) {
        if ((size_t)field.id < LS_COUNT(numbers) && numbers[field.id])
            *numbers[field.id] = thrift_integer(in, &field);
        else if (field.id == 1)
            out->physical = thrift_int32(in, &field);
        else if (field.id == 4)
            out->codec = thrift_int32(in, &field);
        else if (field.id == 12)
            read_statistics(in, &field, &out->statistics);
        else
            thrift_skip(in, &field);
    }
    /* Some writers store 0 for no dictionary. */
    if (dictionary_at >= MAGIC_SIZE && dictionary_at < out->start)
        out->start = dictionary_at;
}

static void read_chunk(struct thrift *in, struct chunk *out)
{
    *out = (struct chunk){ .physical = -1, .statistics = { .nulls = -1, .nans = -1 } };
    for (struct thrift_field field = { 0 }; thrift_next(in, &field);) {
        out->encrypted |= field.id == 8 || field.id == 9;
        if (field.id == 1)
            out->elsewhere = thrift_binary(in, &field).length > 0;
        else if (field.id == 3)
            read_chunk_details(in, &field, out);
        else
            thrift_skip(in, &field);
    }
}

/* Sets the group's rows and bytes. `chunks` may be NULL. */
static ls_status read_group(struct thrift *in, const struct footer *footer, struct row_group *group,
                            struct chunk *chunks, struct ls_error *err)
{
    size_t count = 0, wanted = footer->schema->chunk_count;
    group->rows = -1;
    for (struct thrift_field field = { 0 }; thrift_next(in, &field);) {
        if (field.id == 3) {
            group->rows = thrift_integer(in, &field);
        } else if (field.id == 1) {
            count = thrift_structs(in, &field);
            for (size_t i = 0; i < count; i++) {
                struct chunk unkept, *chunk = chunks && i < wanted ? &chunks[i] : &unkept;
                read_chunk(in, chunk);
                group->stored_bytes += LS_MIN((uint64_t)chunk->stored_bytes, footer->file_size);
            }
        } else {
            thrift_skip(in, &field);
        }
    }
    if (in->failed || group->rows < 0)
        return ls_fail(err, LS_INVALID, "its entry in the footer is corrupt");
    if (count != wanted)
        return ls_fail(err, LS_INVALID, "it has %zu columns, but the schema has %zu", count, wanted);
    if (group->rows > MOST_GROUP_ROWS)
        return ls_fail(err, LS_INVALID, "its %" PRId64 " rows exceed the limit of %d", group->rows,
                       MOST_GROUP_ROWS);
    return LS_OK;
}

static ls_status read_groups(struct thrift *in, const struct thrift_field *field, const uint8_t *base,
                             struct footer *out, struct ls_error *err)
{
    struct buffer groups = { 0 };
    size_t count = thrift_structs(in, field);
    for (size_t i = 0; i < count; i++) {
        const uint8_t *start = in->at;
        struct row_group group = { .number = i + 1, .entry_at = out->data_end + (size_t)(start - base) };
        ls_status rc = read_group(in, out, &group, NULL, err);
        if (rc == LS_OK)
            rc = buffer_reserve(&groups, (out->group_count + 1) * sizeof group, err);
        if (rc != LS_OK)
            return ls_wrap(err, rc, "row group %zu", i + 1);
        out->groups = groups.data;
        group.entry_length = (size_t)(in->at - start);
        if (group.rows > 0)
            out->groups[out->group_count++] = group;
    }
    return LS_OK;
}

static void read_orders(struct thrift *in, const struct thrift_field *field, struct footer *out)
{
    enum { TYPE_ORDER = 1, TOTAL_ORDER = 2 };
    size_t count = thrift_structs(in, field);
    if (count > 0 && count == out->schema->chunk_count)
        out->known_order = memory_new(count, sizeof *out->known_order);
    for (size_t i = 0; i < count; i++) {
        int order = thrift_choice(in);
        if (out->known_order)
            out->known_order[i] = order == TYPE_ORDER || order == TOTAL_ORDER;
    }
}

/* Arrow's writer before version 4. */
static bool sorts_bytes_wrongly(struct string writer)
{
    char name[32] = "";
    memcpy(name, writer.data, LS_MIN(writer.length, sizeof name - 1));
    return text_starts_with(name, "parquet-cpp version") ||
           (text_starts_with(name, "parquet-cpp-arrow version ") && name[26] < '4' && name[27] == '.');
}

/* pandas' note describes every column, so only its list of index columns is parsed. */
static size_t find_index_start(struct string note, const struct parquet_schema *schema)
{
    static const char key[] = "\"index_columns\":";
    const char *at = note.length ? memmem(note.data, note.length, key, strlen(key)) : NULL;
    if (!at)
        return 0;
    at += strlen(key);
    char *list = text_format("%.*s", (int)LS_MIN(note.data + note.length - at, MOST_INDEX_BYTES), at);
    cJSON *names = cJSON_Parse(list); /* Unlike json_parse, it stops at the list's end. */
    free(list);
    size_t start = schema->field_count;
    for (int i = cJSON_GetArraySize(names) - 1; i >= 0 && start > 0; i--)
        start -=
            text_equal(cJSON_GetStringValue(cJSON_GetArrayItem(names, i)), schema->fields[start - 1].name);
    cJSON_Delete(names);
    return start < schema->field_count ? start : 0;
}

/* From a copy of the reader, since the rows do not depend on these notes being sound. */
static void read_notes(struct thrift in, const struct thrift_field *list, struct footer *out)
{
    enum { KEY = 1, VALUE = 2 };
    for (size_t left = thrift_structs(&in, list); left > 0 && !in.failed; left--) {
        struct string key = { 0 }, value = { 0 };
        for (struct thrift_field field = { 0 }; thrift_next(&in, &field);) {
            if (field.id == KEY || field.id == VALUE)
                *(field.id == KEY ? &key : &value) = thrift_binary(&in, &field);
            else
                thrift_skip(&in, &field);
        }
        if (key.length == strlen("pandas") && memcmp(key.data, "pandas", key.length) == 0)
            out->index_start = find_index_start(value, out->schema);
    }
}

static ls_status read_metadata(const uint8_t *bytes, size_t length, struct parquet_schema *known,
                               struct footer *out, struct ls_error *err)
{
    enum { SCHEMA = 2, GROUPS = 4, NOTES = 5, WRITER = 6, ORDERS = 7 };
    struct thrift in = { .at = bytes, .end = bytes + length };
    bool has_groups = false;
    ls_status rc = LS_OK;
    for (struct thrift_field field = { 0 }; rc == LS_OK && thrift_next(&in, &field);) {
        const uint8_t *start = in.at;
        if (field.id == NOTES && out->schema)
            read_notes(in, &field, out);
        if (field.id == GROUPS && out->schema && !has_groups) {
            has_groups = true;
            rc = read_groups(&in, &field, bytes, out, err);
        } else if (field.id == ORDERS && out->schema && !out->known_order) {
            read_orders(&in, &field, out);
        } else if (field.id == WRITER) {
            out->sorts_bytes_wrongly = sorts_bytes_wrongly(thrift_binary(&in, &field));
        } else {
            thrift_skip(&in, &field);
        }
        if (field.id == SCHEMA && !out->schema && !in.failed)
            rc = parquet_schema_parse((struct string){ (const char *)start, (size_t)(in.at - start) }, known,
                                      &out->schema, err);
    }
    if (rc == LS_OK && (in.failed || !has_groups))
        return ls_fail(err, LS_INVALID, "the footer, at byte %" PRIu64 ", is corrupt", out->data_end);
    return rc;
}

static ls_status find_footer(int fd, struct footer *out, uint32_t *length, struct ls_error *err)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return ls_fail(err, LS_INVALID, "Parquet is read from its end, so it must be a file, not a pipe");
    out->file_size = (uint64_t)status.st_size;
    if (out->file_size < MAGIC_SIZE + TAIL_SIZE)
        return ls_fail(err, LS_INVALID, "truncated: %" PRIu64 " bytes are too few for Parquet",
                       out->file_size);
    uint8_t tail[TAIL_SIZE];
    ls_status rc = parquet_read_at(fd, out->file_size - TAIL_SIZE, tail, TAIL_SIZE, err);
    if (rc != LS_OK)
        return rc;
    if (memcmp(tail + 4, "PARE", MAGIC_SIZE) == 0)
        return ls_fail(err, LS_INVALID,
                       "the footer is encrypted, which is not supported; write a plain copy");
    if (memcmp(tail + 4, "PAR1", MAGIC_SIZE) != 0)
        return ls_fail(err, LS_INVALID,
                       "no Parquet footer at its end, byte %" PRIu64
                       ": it is truncated, still being written, or not Parquet",
                       out->file_size);
    memcpy(length, tail, sizeof *length);
    if (*length > out->file_size - MAGIC_SIZE - TAIL_SIZE)
        return ls_fail(err, LS_INVALID, "corrupt: a footer of %" PRIu32 " bytes cannot fit in the file",
                       *length);
    if (*length > MOST_FOOTER_BYTES)
        return ls_fail(err, LS_INVALID, "the footer's %" PRIu32 " bytes exceed the limit of 256 MiB",
                       *length);
    out->data_end = out->file_size - TAIL_SIZE - *length;
    return LS_OK;
}

ls_status parquet_footer_read(int fd, struct parquet_schema *known, struct footer *out, struct ls_error *err)
{
    uint32_t length = 0;
    struct buffer bytes = { 0 };
    *out = (struct footer){ 0 };
    ls_status rc = find_footer(fd, out, &length, err);
    if (rc == LS_OK)
        rc = buffer_reserve(&bytes, length, err);
    if (rc == LS_OK)
        rc = parquet_read_at(fd, out->data_end, bytes.data, length, err);
    if (rc == LS_OK)
        rc = read_metadata(bytes.data, length, known, out, err);
    buffer_free(&bytes);
    return rc;
}

void parquet_footer_free(struct footer *footer)
{
    parquet_schema_release(footer->schema);
    free(footer->groups);
    free(footer->known_order);
}

ls_status parquet_chunks_read(int fd, const struct footer *footer, const struct row_group *group,
                              struct chunk_list *out, struct ls_error *err)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && (uint64_t)status.st_size != footer->file_size)
        return ls_fail(err, LS_INVALID, "the file has changed since it was opened");
    if (!out->chunks)
        out->chunks = memory_large(footer->schema->chunk_count + 1, sizeof *out->chunks, "a row group", err);
    ls_status rc = out->chunks ? buffer_reserve(&out->entry, group->entry_length, err) : LS_IO;
    if (rc == LS_OK)
        rc = parquet_read_at(fd, group->entry_at, out->entry.data, group->entry_length, err);
    if (rc != LS_OK)
        return rc;
    struct thrift in = { .at = out->entry.data, .end = (uint8_t *)out->entry.data + group->entry_length };
    struct row_group again = { 0 };
    if (read_group(&in, footer, &again, out->chunks, err) != LS_OK || again.rows != group->rows)
        return ls_fail(err, LS_INVALID, "the file has changed since it was opened");
    return LS_OK;
}

void parquet_chunks_free(struct chunk_list *list)
{
    free(list->chunks);
    buffer_free(&list->entry);
}
