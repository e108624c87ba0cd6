#include "worker/data/parquet/assemble.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/parquet/convert.h"

enum { LEVEL_STEP = 4096, MOST_ENTRIES = 1 << 26 };

struct list_level {
    struct buffer starts;
    struct gap_flags gaps;
    size_t count;
};

struct lists {
    /* Levels are decoded ahead, as only the next row's first entry tells where a row ends. */
    uint8_t repetitions[LEVEL_STEP], definitions[LEVEL_STEP];
    size_t at, length;
    bool all_present; /* Then `definitions` is not filled. */
    size_t open;      /* How many lists, from the outermost, may get another item. */
    struct list_level levels[FIELD_MOST_AXES];
    struct buffer row_starts;
    struct nesting nesting[FIELD_MOST_AXES];
};

static ls_status bad_levels(struct ls_error *err)
{
    return ls_fail(err, LS_INVALID, "corrupt: its levels are malformed or end too soon");
}

/* Makes room for `length` flags, and clears the unwritten ones before `cleared`. */
static ls_status extend_flags(struct gap_flags *gaps, size_t cleared, size_t length, struct ls_error *err)
{
    ls_status rc = buffer_reserve(&gaps->flags, length, err);
    if (rc != LS_OK)
        return rc;
    memset((uint8_t *)gaps->flags.data + gaps->length, 0, cleared - gaps->length);
    gaps->length = length;
    return LS_OK;
}

static ls_status add_gap(struct gap_flags *gaps, size_t index, struct ls_error *err)
{
    ls_status rc = extend_flags(gaps, index, index + 1, err);
    if (rc == LS_OK)
        ((uint8_t *)gaps->flags.data)[index] = 1;
    return rc;
}

static ls_status finish_flags(struct gap_flags *gaps, size_t count, const uint8_t **out, struct ls_error *err)
{
    ls_status rc = gaps->length > 0 ? extend_flags(gaps, count, count, err) : LS_OK;
    *out = gaps->length > 0 ? gaps->flags.data : NULL;
    return rc;
}

/* Moves `present` elements from the front to their places among `count`. Gaps become `blank`. */
__attribute__((always_inline)) static inline void spread(char *elements, size_t size, const uint8_t *gaps,
                                                         size_t count, size_t present, const void *blank)
{
    while (count > present) {
        size_t gap = gaps[--count];
        present -= !gap;
        const void *const choices[] = { elements + present * size,
                                        blank }; /* Gaps defeat branch prediction. */
        memcpy(elements + count * size, choices[gap], size);
    }
}

static void spread_pending(struct assembler *assembler, char *elements, size_t size)
{
    static const struct string zero = { 0 }, empty = { "", 0 };
    const uint8_t *gaps = (uint8_t *)assembler->gaps.flags.data + assembler->filled;
    size_t count = assembler->count - assembler->filled;
    if (size == 1)
        spread(elements, 1, gaps, count, assembler->pending, &zero);
    else if (size == 4)
        spread(elements, 4, gaps, count, assembler->pending, &zero);
    else if (size == 8)
        spread(elements, 8, gaps, count, assembler->pending, &zero);
    else
        spread(elements, 16, gaps, count, assembler->pending,
               assembler->field->element == ELEMENT_STRING ? &empty : &zero);
}

static ls_status fill_pending(struct assembler *assembler, struct ls_error *err)
{
    struct values *values = &assembler->chunk.values;
    size_t size = values->leaf->element_size;
    ls_status rc = buffer_reserve(&assembler->elements, assembler->count * size, err);
    if (rc != LS_OK)
        return rc;
    char *elements = (char *)assembler->elements.data + assembler->filled * size;
    if (assembler->pending > 0)
        rc = values->read(values, assembler->pending, elements, err);
    if (rc == LS_OK && assembler->filled + assembler->pending < assembler->count) {
        rc = extend_flags(&assembler->gaps, assembler->count, assembler->count, err);
        if (rc == LS_OK)
            spread_pending(assembler, elements, size);
    }
    assembler->filled = assembler->count;
    assembler->pending = 0;
    return rc;
}

static ls_status turn_page(struct assembler *assembler, struct ls_error *err)
{
    struct chunk_reader *chunk = &assembler->chunk;
    if (assembler->count > 0) {
        ls_status rc = fill_pending(assembler, err);
        if (rc != LS_OK)
            return rc;
        if (assembler->field->element == ELEMENT_STRING) /* This read's strings may point into the page. */
            arena_adopt(&chunk->values.strings, &chunk->page);
    }
    return parquet_chunk_advance(chunk, &(size_t){ 0 }, err);
}

/* Takes the levels of `count` single values, which are 1 for a value and 0 for a gap. */
static ls_status take_gaps(struct assembler *assembler, size_t count, struct ls_error *err)
{
    size_t before = assembler->gaps.length;
    ls_status rc = extend_flags(&assembler->gaps, assembler->count, assembler->count + count, err);
    if (rc != LS_OK)
        return rc;
    uint8_t *flags = (uint8_t *)assembler->gaps.flags.data + assembler->count;
    if (!parquet_runs_read_bytes(&assembler->chunk.definitions, count, flags))
        return bad_levels(err);
    uint32_t present = 0;
    for (size_t i = 0; i < count; i++) {
        present += flags[i];
        flags[i] ^= 1;
    }
    assembler->pending += present;
    if (present == count)
        assembler->gaps.length = before;
    return LS_OK;
}

static ls_status take_singles(struct assembler *assembler, size_t rows, struct ls_error *err)
{
    struct chunk_reader *chunk = &assembler->chunk;
    ls_status rc = LS_OK;
    while (assembler->count < rows && rc == LS_OK) {
        if (chunk->page_left == 0) {
            rc = turn_page(assembler, err);
            continue;
        }
        size_t some = LS_MIN(rows - assembler->count, chunk->page_left);
        if (chunk->values.leaf->present == 0 || parquet_runs_pass(&chunk->definitions, some, 1))
            assembler->pending += some;
        else
            rc = take_gaps(assembler, some, err);
        assembler->count += some;
        chunk->page_left -= some;
    }
    return rc;
}

static ls_status decode_levels(struct assembler *assembler, struct ls_error *err)
{
    struct chunk_reader *chunk = &assembler->chunk;
    struct lists *lists = assembler->lists;
    ls_status rc = chunk->page_left == 0 ? turn_page(assembler, err) : LS_OK;
    if (rc != LS_OK)
        return rc;
    lists->at = 0;
    lists->length = LS_MIN(chunk->page_left, LEVEL_STEP);
    chunk->page_left -= lists->length;
    lists->all_present = parquet_runs_pass(&chunk->definitions, lists->length, chunk->values.leaf->present);
    if (!parquet_runs_read_bytes(&chunk->repetitions, lists->length, lists->repetitions) ||
        (!lists->all_present &&
         !parquet_runs_read_bytes(&chunk->definitions, lists->length, lists->definitions)))
        return bad_levels(err);
    for (size_t k = 0; k < chunk->values.leaf->depth && rc == LS_OK; k++)
        rc = buffer_reserve(&lists->levels[k].starts,
                            (lists->levels[k].count + LEVEL_STEP + 1) * sizeof(uint32_t), err);
    return rc;
}

/* Notes where the next list at level k starts. */
static void mark_start(struct assembler *assembler, size_t k)
{
    struct list_level *level = &assembler->lists->levels[k];
    size_t items = k + 1 < assembler->chunk.values.leaf->depth ? level[1].count : assembler->count;
    ((uint32_t *)level->starts.data)[level->count] = (uint32_t)items;
}

/* An entry continues the lists above its repetition level, and starts new ones from there down, as far as its
 * definition level reaches. */
static ls_status take_entry(struct assembler *assembler, size_t repetition, size_t definition,
                            struct ls_error *err)
{
    const struct leaf *leaf = assembler->chunk.values.leaf;
    struct lists *lists = assembler->lists;
    if (repetition > lists->open || definition > leaf->present ||
        (repetition > 0 && definition <= leaf->empty[repetition - 1]))
        return bad_levels(err);
    for (lists->open = repetition; lists->open < leaf->depth; lists->open++) {
        struct list_level *level = &lists->levels[lists->open];
        mark_start(assembler, lists->open);
        level->count++;
        if (definition <= leaf->empty[lists->open])
            return definition < leaf->empty[lists->open] ? add_gap(&level->gaps, level->count - 1, err)
                                                         : LS_OK;
    }
    assembler->count++;
    assembler->pending += definition == leaf->present;
    return definition == leaf->present ? LS_OK : add_gap(&assembler->gaps, assembler->count - 1, err);
}

/* Takes at once the entries that only add a value to the innermost list. */
static void take_stretch(struct assembler *assembler)
{
    const struct leaf *leaf = assembler->chunk.values.leaf;
    struct lists *lists = assembler->lists;
    size_t end = lists->at;
    if (lists->all_present && leaf->depth == 1) {
        const uint8_t *next_row = memchr(lists->repetitions + end, 0, lists->length - end);
        end = next_row ? (size_t)(next_row - lists->repetitions) : lists->length;
    } else {
        while (end < lists->length && lists->repetitions[end] == leaf->depth &&
               (lists->all_present || lists->definitions[end] == leaf->present))
            end++;
    }
    assembler->count += end - lists->at;
    assembler->pending += end - lists->at;
    lists->at = end;
}

static ls_status take_lists(struct assembler *assembler, size_t rows, struct ls_error *err)
{
    const struct chunk_reader *chunk = &assembler->chunk;
    const struct leaf *leaf = chunk->values.leaf;
    struct lists *lists = assembler->lists;
    ls_status rc = LS_OK;
    for (size_t k = 0; k < leaf->depth; k++)
        lists->levels[k].count = lists->levels[k].gaps.length = 0;
    for (size_t entries = 0; rc == LS_OK;) {
        if (lists->at == lists->length) {
            if (chunk->page_left == 0 && chunk->entries_left == 0 && lists->levels[0].count == rows)
                break;
            if (entries > MOST_ENTRIES)
                return ls_fail(err, LS_INVALID, "the lists of one batch of rows exceed the limit of %d items",
                               MOST_ENTRIES);
            rc = decode_levels(assembler, err);
            entries += lists->length;
            continue;
        }
        size_t at = lists->at;
        if (lists->repetitions[at] == 0 && lists->levels[0].count == rows)
            break;
        lists->at++;
        rc = take_entry(assembler, lists->repetitions[at],
                        lists->all_present ? leaf->present : lists->definitions[at], err);
        if (lists->open == leaf->depth)
            take_stretch(assembler);
    }
    return rc;
}

static ls_status finish_lists(struct assembler *assembler, size_t rows, struct column *out,
                              struct ls_error *err)
{
    struct lists *lists = assembler->lists;
    size_t depth = assembler->chunk.values.leaf->depth;
    ls_status rc = depth > 1 ? buffer_reserve(&lists->row_starts, (rows + 1) * sizeof(uint32_t), err) : LS_OK;
    for (size_t k = 0; k < depth && rc == LS_OK; k++) {
        mark_start(assembler, k);
        lists->nesting[k].starts = lists->levels[k].starts.data;
        rc = finish_flags(&lists->levels[k].gaps, lists->levels[k].count, &lists->nesting[k].gaps, err);
    }
    out->gaps = lists->nesting[0].gaps;
    out->starts = lists->nesting[0].starts;
    if (rc != LS_OK || depth == 1)
        return rc;
    uint32_t *starts = lists->row_starts.data;
    for (size_t row = 0; row <= rows; row++) {
        starts[row] = (uint32_t)row;
        for (size_t k = 0; k < depth; k++)
            starts[row] = lists->nesting[k].starts[starts[row]];
    }
    out->starts = starts;
    out->nesting = lists->nesting;
    return LS_OK;
}

static ls_status split_instants(struct assembler *assembler, struct column *out, struct ls_error *err)
{
    ls_status rc = buffer_reserve(&assembler->nanoseconds, assembler->count * sizeof(uint16_t), err);
    if (rc != LS_OK)
        return rc;
    int64_t *microseconds = assembler->elements.data;
    uint16_t *nanoseconds = assembler->nanoseconds.data;
    for (size_t i = 0; i < assembler->count; i++) {
        struct instant instant = ((struct instant *)assembler->elements.data)[i];
        microseconds[i] = instant.microseconds;
        nanoseconds[i] = (uint16_t)instant.nanoseconds;
    }
    out->nanoseconds = nanoseconds;
    return LS_OK;
}

static ls_status finish_elements(struct assembler *assembler, struct column *out, struct ls_error *err)
{
    struct values *values = &assembler->chunk.values;
    if (assembler->pending == assembler->count)
        out->values.bytes = parquet_values_borrow(values, assembler->count);
    if (out->values.bytes)
        return LS_OK;
    ls_status rc = fill_pending(assembler, err);
    out->values.bytes = assembler->elements.data;
    if (rc == LS_OK && values->leaf->conversion == CONVERT_INT96)
        rc = split_instants(assembler, out, err);
    if (rc == LS_OK)
        rc = finish_flags(&assembler->gaps, assembler->count,
                          assembler->lists ? &out->element_gaps : &out->gaps, err);
    return rc;
}

ls_status parquet_assembler_read(struct assembler *assembler, size_t rows, struct column *out,
                                 struct ls_error *err)
{
    *out = (struct column){ .field = assembler->field };
    assembler->count = assembler->filled = assembler->pending = assembler->gaps.length = 0;
    if (assembler->chunk.values.strings.blocks)
        arena_clear(&assembler->chunk.values.strings);
    ls_status rc = assembler->lists ? take_lists(assembler, rows, err) : take_singles(assembler, rows, err);
    if (rc == LS_OK && assembler->lists)
        rc = finish_lists(assembler, rows, out, err);
    return rc == LS_OK ? finish_elements(assembler, out, err) : rc;
}

ls_status parquet_assembler_skip(struct assembler *assembler, size_t rows, size_t step, struct ls_error *err)
{
    struct chunk_reader *chunk = &assembler->chunk;
    ls_status rc = LS_OK;
    /* A page of lists does not tell reliably how many rows it holds. */
    if (!assembler->lists && rows > chunk->page_left) {
        rows -= chunk->page_left;
        chunk->page_left = 0;
        rc = parquet_chunk_advance(chunk, &rows, err);
    }
    for (struct column unused; rows > 0 && rc == LS_OK; rows -= LS_MIN(rows, step))
        rc = parquet_assembler_read(assembler, LS_MIN(rows, step), &unused, err);
    return rc;
}

ls_status parquet_assembler_check_end(const struct assembler *assembler, struct ls_error *err)
{
    if (assembler->lists && assembler->lists->at < assembler->lists->length)
        return ls_fail(err, LS_INVALID, "corrupt: the column has more rows than its row group");
    return LS_OK;
}

ls_status parquet_assembler_open(struct page_source *source, const struct field *field,
                                 const struct leaf *leaf, const struct chunk *chunk, int64_t rows,
                                 struct assembler *out, struct ls_error *err)
{
    *out = (struct assembler){ .field = field,
                               .lists = leaf->depth > 0 ? memory_new(1, sizeof *out->lists) : NULL };
    ls_status rc = parquet_chunk_open(source, leaf, chunk, rows, &out->chunk, err);
    if (rc == LS_OK && chunk->values / rows > MOST_ENTRIES)
        return ls_fail(err, LS_INVALID, "its lists exceed the limit of %d items", MOST_ENTRIES);
    return rc;
}

void parquet_assembler_close(struct assembler *assembler)
{
    if (assembler->lists) {
        for (size_t k = 0; k < FIELD_MOST_AXES; k++) {
            buffer_free(&assembler->lists->levels[k].starts);
            buffer_free(&assembler->lists->levels[k].gaps.flags);
        }
        buffer_free(&assembler->lists->row_starts);
    }
    free(assembler->lists);
    buffer_free(&assembler->elements);
    buffer_free(&assembler->nanoseconds);
    buffer_free(&assembler->gaps.flags);
    parquet_chunk_close(&assembler->chunk);
}
