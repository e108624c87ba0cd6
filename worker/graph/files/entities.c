#include "worker/graph/files/entities.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "worker/graph/files/name_list.h"

static char *count_path(const char *folder, const char *type, size_t partition)
{
    return type ? text_format("%s/entity_count_%s_%zu.txt", folder, type, partition)
                : text_format("%s/dynamic_rel_count.txt", folder);
}

static char *names_path(const char *folder, const char *type, size_t partition)
{
    return type ? text_format("%s/entity_names_%s_%zu.json", folder, type, partition)
                : text_format("%s/dynamic_rel_names.json", folder);
}

ls_status graph_number_read(const char *path, int64_t most, int64_t *out, struct ls_error *err)
{
    static const char blanks[] = " \t\r\n", mark[] = "\xef\xbb\xbf";
    struct text text = { 0 };
    ls_status rc = file_read(path, 256, &text, err);
    char *content = text_release(&text),
         *digits = content + (text_starts_with(content, mark) ? strlen(mark) : 0);
    digits += strspn(digits, blanks);
    char *end = digits + strcspn(digits, blanks);
    bool alone = end[strspn(end, blanks)] == '\0';
    *end = '\0';
    if (rc == LS_OK && !(alone && text_to_integer(digits, 0, most, out)))
        rc = ls_fail(err, LS_INVALID, "%s: must hold one whole number from 0 to %" PRId64, path, most);
    free(content);
    return rc;
}

static ls_status read_count(const char *folder, const char *type, size_t partition, uint32_t *out,
                            struct ls_error *err)
{
    int64_t count = 0;
    char *path = count_path(folder, type, partition);
    ls_status rc = graph_number_read(path, UINT32_MAX, &count, err);
    free(path);
    *out = (uint32_t)count;
    return rc;
}

size_t entities_count_partitions(const char *folder, const char *type)
{
    for (size_t count = 0;; count++) {
        char *path = count_path(folder, type, count);
        bool present = count <= GRAPH_MOST_PARTITIONS && file_exists(path);
        free(path);
        if (!present)
            return count;
    }
}

static ls_status read_type(struct entity_type *type, const char *folder, struct ls_error *err)
{
    size_t found = entities_count_partitions(folder, type->name);
    if (found == 0)
        return ls_fail(err, LS_INVALID, "%s: has no entity_count_%s_0.txt, for the entity type \"%s\"",
                       folder, type->name, type->name);
    if (found > GRAPH_MOST_PARTITIONS)
        return ls_fail(err, LS_INVALID, "%s: \"%s\" has more than the %d partitions that are supported",
                       folder, type->name, GRAPH_MOST_PARTITIONS);
    if (type->partitions && found != type->partitions)
        return ls_fail(err, LS_INVALID, "%s: has %zu partitions of \"%s\", but the model has %zu", folder,
                       found, type->name, type->partitions);
    type->partitions = found;
    ls_status rc = LS_OK;
    for (size_t i = 0; rc == LS_OK && i < found; i++)
        rc = read_count(folder, type->name, i, &type->counts[i], err);
    return rc;
}

ls_status entities_read_counts(struct graph_schema *schema, const char *folder, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (size_t i = 0; rc == LS_OK && i < schema->type_count; i++)
        rc = read_type(&schema->types[i], folder, err);
    if (rc == LS_OK && schema->dynamic) {
        uint32_t ids = 0;
        rc = read_count(folder, NULL, 0, &ids, err);
        schema->relation_ids = ids;
    }
    return rc == LS_OK ? graph_schema_lay_out(schema, err) : rc;
}

bool entities_have_names(const char *folder, const char *type, size_t partition)
{
    char *path = names_path(folder, type, partition);
    bool present = file_exists(path);
    free(path);
    return present;
}

ls_status entities_visit_names(const char *folder, const char *type, size_t partition, name_visitor *visit,
                               void *context, struct ls_error *err)
{
    uint32_t count;
    ls_status rc = read_count(folder, type, partition, &count, err);
    if (rc != LS_OK)
        return rc;
    char *path = names_path(folder, type, partition);
    FILE *file = fopen(path, "rbe");
    bool visit_failed = false;
    rc = file ? name_list_read(file, count, visit, context, &visit_failed, err)
              : ls_fail(err, LS_INVALID, "%m");
    if (rc != LS_OK && !visit_failed)
        ls_error_prefix(err, "%s", path);
    if (file)
        fclose(file);
    free(path);
    return rc;
}

struct name_writer {
    char *path, *draft, *count_path;
    FILE *file;
    uint64_t count;
    bool overlong;
};

static void name_writer_free(struct name_writer *writer)
{
    free(writer->path);
    free(writer->draft);
    free(writer->count_path);
    free(writer);
}

ls_status name_writer_open(const char *folder, const char *type, size_t partition, struct name_writer **out,
                           struct ls_error *err)
{
    char nonce[13];
    random_hex(nonce, sizeof nonce);
    struct name_writer *writer = memory_new(1, sizeof *writer);
    writer->path = names_path(folder, type, partition);
    writer->draft = text_format("%s.%s.draft", writer->path, nonce);
    writer->count_path = count_path(folder, type, partition);
    writer->file = fopen(writer->draft, "wbe");
    if (!writer->file) {
        ls_error_set(err, "write %s: %m", writer->path);
        name_writer_free(writer);
        return LS_IO;
    }
    fputc('[', writer->file);
    *out = writer;
    return LS_OK;
}

void name_writer_add(struct name_writer *writer, struct string name)
{
    writer->overlong |= name.length > GRAPH_MOST_NAME_BYTES;
    fputs_unlocked(writer->count++ ? ",\n    \"" : "\n    \"", writer->file);
    for (size_t i = 0; i < name.length; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        if (byte == '"' || byte == '\\')
            putc_unlocked('\\', writer->file);
        if (byte < ' ')
            fprintf(writer->file, "\\u%04x", byte);
        else
            putc_unlocked(byte, writer->file);
    }
    putc_unlocked('"', writer->file);
}

ls_status graph_number_write(const char *path, int64_t number, struct ls_error *err)
{
    char *line = text_format("%" PRId64 "\n", number);
    ls_status rc = file_publish(path, line, strlen(line), 0666, err);
    free(line);
    return rc;
}

ls_status name_writer_finish(struct name_writer *writer, bool counted, struct ls_error *err)
{
    fputs("\n]\n", writer->file);
    bool failed = ferror(writer->file);
    ls_status rc = LS_OK;
    if (fclose(writer->file) != 0 || failed)
        rc = ls_fail(err, LS_IO, "write %s: %m", writer->path);
    else if (writer->overlong)
        rc = ls_fail(err, LS_INVALID, "%s: a name is longer than %d bytes", writer->path,
                     GRAPH_MOST_NAME_BYTES);
    else if (writer->count > UINT32_MAX)
        rc = ls_fail(err, LS_INVALID, "%s: a partition holds at most %" PRIu32 " names", writer->path,
                     UINT32_MAX);
    if (rc == LS_OK)
        rc = file_publish_draft(writer->draft, writer->path, err);
    else
        unlink(writer->draft);
    if (rc == LS_OK && counted)
        rc = graph_number_write(writer->count_path, (int64_t)writer->count, err);
    name_writer_free(writer);
    return rc;
}
