/* Opens a JSON Lines file: finds its keys and their types in a sample. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/text/accents.h"
#include "worker/data/text/guess.h"
#include "worker/data/text/jsonl.h"
#include "worker/data/text/jsonl_scan.h"

enum { SAMPLE_BYTES = 1 << 20, MOST_KEYS = 1 << 16 };

/* What one key has held. */
struct sighting {
    struct tally bare, strings; /* Lists' elements included. */
    bool single, list, object, nested_list;
};

struct survey {
    struct jsonl_columns *columns;
    struct sighting *sightings;
    size_t room;
};

static void make_room(struct survey *survey)
{
    survey->room = 2 * survey->room + 16;
    survey->columns->fields = memory_resize(survey->columns->fields, survey->room, sizeof(struct field));
    survey->sightings = memory_resize(survey->sightings, survey->room, sizeof *survey->sightings);
}

static ls_status find_key(struct survey *survey, struct string key, struct sighting **out,
                          struct ls_error *err)
{
    struct jsonl_columns *columns = survey->columns;
    ptrdiff_t field = name_index_find(&columns->index, columns->fields, key);
    if (field >= 0) {
        *out = &survey->sightings[field];
        return LS_OK;
    }
    if (memchr(key.data, '\0', key.length))
        return ls_fail(err, LS_INVALID, "a key holds a NUL");
    if (columns->count == MOST_KEYS)
        return ls_fail(err, LS_INVALID, "more than the limit of %d keys", MOST_KEYS);
    if (columns->count == survey->room)
        make_room(survey);
    columns->fields[columns->count] =
        (struct field){ .name = text_format("%.*s", (int)key.length, key.data) };
    *out = memset(&survey->sightings[columns->count], 0, sizeof **out);
    name_index_add(&columns->index, columns->fields, columns->count++);
    return LS_OK;
}

static void note_scalar(const struct survey *survey, struct sighting *seen, const struct token *value)
{
    if (!value_is_missing(&survey->columns->spelling, value->text))
        tally_add(value->kind == TOKEN_STRING ? &seen->strings : &seen->bare, value->text);
}

static ls_status note_value(const struct survey *survey, struct sighting *seen, const struct token *value,
                            struct ls_error *err)
{
    seen->object = seen->object || value->kind == TOKEN_OBJECT;
    seen->list = seen->list || value->kind == TOKEN_LIST;
    if (value->kind == TOKEN_STRING || (value->kind == TOKEN_BARE && !value_is_gap_word(value->text))) {
        seen->single = true;
        note_scalar(survey, seen, value);
    }
    if (value->kind != TOKEN_LIST)
        return LS_OK;
    struct jsonl_scan scan = { .at = value->text.data };
    struct token element;
    ls_status rc = LS_OK;
    while ((rc = jsonl_next_element(&scan, &element, err)) == LS_OK && !scan.done) {
        seen->object = seen->object || element.kind == TOKEN_OBJECT;
        seen->nested_list = seen->nested_list || element.kind == TOKEN_LIST;
        if (element.kind < TOKEN_LIST)
            note_scalar(survey, seen, &element);
    }
    return rc;
}

static ls_status note_line(struct survey *survey, const char *line, char *room, struct ls_error *err)
{
    struct jsonl_scan scan = { 0 };
    struct token key, value;
    ls_status rc = jsonl_start_line(line, &scan.at, err);
    if (rc != LS_OK || !scan.at)
        return rc;
    while (rc == LS_OK && (rc = jsonl_next_member(&scan, &key, &value, err)) == LS_OK && !scan.done) {
        struct sighting *seen = NULL;
        if (key.escaped)
            rc = jsonl_unescape(&key, &room, err);
        if (rc == LS_OK && value.escaped)
            rc = jsonl_unescape(&value, &room, err);
        char *composed = accents_compose(&key.text);
        if (rc == LS_OK)
            rc = find_key(survey, key.text, &seen, err);
        free(composed);
        if (rc == LS_OK)
            rc = note_value(survey, seen, &value, err);
    }
    return rc == LS_OK ? jsonl_end_line(&scan, &line, err) : rc;
}

static ls_status note_sample(struct survey *survey, const struct ranges *file, struct ls_error *err)
{
    struct range range;
    char *room = NULL;
    ls_status rc = range_open_whole(file, &range, err);
    while (rc == LS_OK && !range.ended &&
           (range.dropped + range.lines.length < SAMPLE_BYTES || survey->columns->count == 0)) {
        rc = range_fill(&range, err);
        room = memory_resize(room, (size_t)(range.end - range.at) + 1, 1);
        while (rc == LS_OK && range.at < range.end)
            rc = note_line(survey, range.at, room, err) == LS_OK
                     ? range_pass_lines(&range, range.line + 1, err)
                     : range_refuse(&range, range.line, err);
    }
    free(room);
    range_close(&range);
    return rc;
}

/* Strings stay text unless they are dates, or stand among numbers. */
static struct value_type guess_type(const struct sighting *seen)
{
    uint32_t strings = tally_typed(&seen->strings) + seen->strings.words;
    if (strings > 0 && tally_typed(&seen->bare) == 0) {
        struct value_type type = tally_guess(&seen->strings);
        type.kind = type.kind == KIND_DATE || type.kind == KIND_TIMESTAMP ? type.kind : KIND_TEXT;
        return type;
    }
    struct tally all = seen->bare;
    all.words += seen->strings.words + seen->strings.dates;
    all.digits |= seen->strings.digits;
    struct value_type type = tally_guess(&all);
    if (tally_typed(&all) == 0 && seen->single)
        type.kind = KIND_TEXT;
    return type;
}

static const char *find_refusal(const struct sighting *seen, const struct value_type *type)
{
    if (seen->object)
        return "holds nested objects, which cannot be read; flatten them, or leave the column out";
    if (seen->nested_list)
        return "holds lists of lists, which cannot be read; flatten them, or leave the column out";
    if (seen->list && seen->single)
        return "holds lists in some rows and single values in others";
    if (seen->list && type->kind > KIND_BOOLEAN)
        return "holds lists of text, but only lists of numbers can be read";
    return NULL;
}

static ls_status describe_columns(struct survey *survey, const cJSON *settings, struct ls_error *err)
{
    struct jsonl_columns *columns = survey->columns;
    struct sighting *seen = NULL;
    const cJSON *declared;
    cJSON_ArrayForEach(declared, json_get(settings, "types"))
        if (declared->string &&
            find_key(survey, (struct string){ declared->string, strlen(declared->string) }, &seen, err) !=
                LS_OK)
            return LS_INVALID;
    columns->types = memory_new(columns->count + 1, sizeof *columns->types);
    for (size_t i = 0; i < columns->count; i++) {
        struct value_type *type = &columns->types[i];
        seen = &survey->sightings[i];
        *type = guess_type(seen);
        if (guess_overrule(settings, columns->fields[i].name, type, err) != LS_OK)
            return LS_INVALID;
        bool as_written = type->declared && type->kind == KIND_TEXT;
        const char *refusal = as_written ? NULL : find_refusal(seen, type);
        columns->fields[i].form = seen->list && !as_written ? FORM_LIST : FORM_SINGLE;
        columns->fields[i].refusal = refusal ? memory_string(refusal) : NULL;
        guess_describe(type, &columns->fields[i]);
    }
    return LS_OK;
}

static ls_status find_columns(struct jsonl *jsonl, const struct table_request *request, struct ls_error *err)
{
    jsonl->columns = memory_new(1, sizeof *jsonl->columns);
    struct survey survey = { .columns = jsonl->columns };
    make_room(&survey);
    jsonl->owns_columns = true;
    jsonl->columns->closed = request->features || request->columns;
    jsonl->columns->spelling =
        (struct spelling){ .point = '.', .missing = json_copy(guess_given_missing(request)) };
    ls_status rc = guess_check_settings(request->csv, err);
    if (rc == LS_OK)
        rc = note_sample(&survey, &jsonl->file, err);
    if (rc == LS_OK)
        rc = describe_columns(&survey, request->csv, err);
    free(survey.sightings);
    return rc;
}

static void close_jsonl(struct reader *reader)
{
    struct jsonl *jsonl = (struct jsonl *)reader;
    if (jsonl->owns_columns) {
        guess_free_fields(jsonl->columns->fields, jsonl->columns->count);
        name_index_free(&jsonl->columns->index);
        cJSON_Delete((cJSON *)jsonl->columns->spelling.missing);
        free(jsonl->columns->types);
        free(jsonl->columns);
    }
    free(jsonl);
}

static ls_status open_jsonl(const struct reader_request *request, struct reader **out, struct ls_error *err)
{
    struct jsonl *jsonl = memory_new(1, sizeof *jsonl);
    ls_status rc = ranges_open(request->in, NULL, &jsonl->file, err);
    if (request->first && request->first->ops == &reader_jsonl)
        jsonl->columns = ((const struct jsonl *)request->first)->columns;
    else if (rc == LS_OK)
        rc = find_columns(jsonl, request->table, err);
    if (rc != LS_OK) {
        close_jsonl(&jsonl->base);
        return rc;
    }
    jsonl->base = (struct reader){ .ops = &reader_jsonl,
                                   .part_count = jsonl->file.count,
                                   .schema = { .format = "jsonl",
                                               .fields = jsonl->columns->fields,
                                               .field_count = jsonl->columns->count,
                                               .named = true,
                                               .label = -1 } };
    *out = &jsonl->base;
    return LS_OK;
}

/* An array is claimed too, to be refused with advice. A CSV header may start with a bracket, as in "[mm]". */
static bool recognise(const struct input *in)
{
    char *text = ranges_preview(in);
    const char *at = text ? text + strspn(text, " \t\n") : "";
    while (jsonl_is_filler(at)) {
        at += strcspn(at, "\n");
        at += strspn(at, " \t\n");
    }
    bool json = *at == '{' || (*at == '[' && strchr("{[", at[1 + strspn(at + 1, " \t\n")]));
    free(text);
    return json;
}

static struct table_part describe_part(const struct reader *reader, size_t part)
{
    return ranges_part(&((const struct jsonl *)reader)->file, part);
}

static ls_status open_cursor(const struct reader *reader, size_t part, const struct table_pick *picks,
                             size_t pick_count, struct reader_cursor **out, struct ls_error *err)
{
    const struct jsonl *jsonl = (const struct jsonl *)reader;
    return sheet_open(reader, &jsonl->file, jsonl->columns->types, part, picks, pick_count, out, err);
}

const struct reader_ops reader_jsonl = {
    .name = "jsonl",
    .recognise = recognise,
    .open = open_jsonl,
    .close = close_jsonl,
    .part = describe_part,
    .cursor_open = open_cursor,
    .cursor_read = jsonl_read_rows,
    .cursor_blame = sheet_blame,
    .cursor_close = sheet_close,
};
