#include "worker/data/parquet/bounds.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "worker/data/parquet/convert.h"

enum { MOST_SINGLE_LOADS = 4, MOST_BOUND_BYTES = 4096 };

union element_value {
    uint8_t byte;
    int64_t integer;
    float single;
    double number;
    struct string string;
};

/* `outwards` is the infinity to round towards. */
static double to_number(const struct field *field, union element_value value, double outwards)
{
    char digits[128];
    double number = 0;
    switch (field->element) {
    case ELEMENT_BYTE:
        return value.byte;
    case ELEMENT_FLOAT:
        return value.single;
    case ELEMENT_DOUBLE:
        return value.number;
    case ELEMENT_STRING:
        snprintf(digits, sizeof digits, "%.*s", (int)value.string.length, value.string.data);
        return nextafter(strtod(digits, NULL), outwards);
    default:
        number = field->element == ELEMENT_UNSIGNED ? (double)(uint64_t)value.integer : (double)value.integer;
        return fabs(number) < 0x1p53 ? number : nextafter(number, outwards);
    }
}

static bool decode(const struct leaf *leaf, struct string stored, struct arena *arena,
                   union element_value *out)
{
    struct ls_error ignored;
    char *copy =
        stored.data && stored.length <= MOST_BOUND_BYTES ? arena_take(arena, stored.length, &ignored) : NULL;
    if (!copy)
        return false;
    memcpy(copy, stored.data, stored.length);
    return parquet_convert_string(leaf, (struct string){ copy, stored.length }, out, arena, &ignored) ==
           LS_OK;
}

static bool in_order(struct string first, struct string last)
{
    int order = memcmp(first.data, last.data, LS_MIN(first.length, last.length));
    return order < 0 || (order == 0 && first.length <= last.length);
}

/* The stored pair that follows the type's own order, if there is one. A shortened string is still a bound. */
static bool choose_range(const struct footer *footer, const struct leaf *leaf, const struct statistics *stats,
                         struct string range[2])
{
    bool signed_order = leaf->physical < PHYSICAL_BYTES && !leaf->is_unsigned;
    bool modern = footer->known_order && footer->known_order[leaf->index] && stats->least.data &&
                  stats->greatest.data && (signed_order || !footer->sorts_bytes_wrongly);
    range[0] = modern ? stats->least : stats->legacy_least;
    range[1] = modern ? stats->greatest : stats->legacy_greatest;
    return leaf->ordered && (modern || signed_order);
}

static void add_range(const struct field *field, const union element_value ends[2], struct table_bounds *out)
{
    if (field->element == ELEMENT_STRING && field->meaning != MEANING_DECIMAL) {
        out->first = ends[0].string;
        out->last = ends[1].string;
        out->has_strings = in_order(out->first, out->last);
        return;
    }
    double least = to_number(field, ends[0], -INFINITY), greatest = to_number(field, ends[1], INFINITY);
    /* A writer that let a NaN into one end may have spoilt the other. Either zero stands for both. */
    out->has_numbers = least <= greatest;
    out->least = least == 0 ? -0.0 : least;
    out->greatest = greatest == 0 ? 0.0 : greatest;
}

static struct table_bounds bounds_of(const struct footer *footer, size_t index, const struct chunk *chunks,
                                     int64_t rows, struct arena *arena)
{
    const struct field *field = &footer->schema->fields[index];
    const struct leaf *leaf = &footer->schema->leaves[index];
    struct table_bounds bounds = { 0 };
    if (field->refusal || leaf->depth > 0 || chunks[leaf->index].encrypted)
        return bounds;
    const struct statistics *stats = &chunks[leaf->index].statistics;
    /* Training takes a NaN for a gap. */
    bool may_hold_nan =
        (field->element == ELEMENT_FLOAT || field->element == ELEMENT_DOUBLE) && stats->nans != 0;
    bounds.no_gaps = (leaf->present == 0 || stats->nulls == 0) && !may_hold_nan;
    bounds.only_gaps = leaf->present > 0 && stats->nulls == rows;
    struct string range[2];
    union element_value ends[2];
    if (leaf->physical != PHYSICAL_INT96 && choose_range(footer, leaf, stats, range) &&
        decode(leaf, range[0], arena, &ends[0]) && decode(leaf, range[1], arena, &ends[1]))
        add_range(field, ends, &bounds);
    return bounds;
}

/* A failure leaves bounds unknown, and a cursor will report it. */
static void load(struct bounds_cache *cache, const char *path, const struct footer *footer, size_t first,
                 size_t end)
{
    struct ls_error ignored;
    struct chunk_list list = { 0 };
    for (size_t field = first; field < end; field++)
        if (!cache->fields[field])
            cache->fields[field] =
                memory_large(footer->group_count, sizeof **cache->fields, "bounds", &ignored);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    for (size_t i = 0; i < footer->group_count; i++) {
        if (parquet_chunks_read(fd, footer, &footer->groups[i], &list, &ignored) != LS_OK)
            break;
        for (size_t field = first; field < end; field++)
            if (cache->fields[field])
                cache->fields[field][i] =
                    bounds_of(footer, field, list.chunks, footer->groups[i].rows, &cache->strings);
    }
    parquet_chunks_free(&list);
    close(fd);
}

struct table_bounds parquet_bounds_get(struct bounds_cache *cache, const char *path,
                                       const struct footer *footer, size_t group, size_t field)
{
    size_t count = footer->schema->field_count;
    pthread_mutex_lock(&cache->lock);
    if (!cache->fields)
        cache->fields = memory_new(count, sizeof *cache->fields);
    if (!cache->fields[field]) {
        /* Each load goes through the whole footer, so whoever keeps asking gets all columns at once. */
        bool all = ++cache->loads > MOST_SINGLE_LOADS;
        load(cache, path, footer, all ? 0 : field, all ? count : field + 1);
    }
    struct table_bounds bounds =
        cache->fields[field] ? cache->fields[field][group] : (struct table_bounds){ 0 };
    pthread_mutex_unlock(&cache->lock);
    return bounds;
}

void parquet_bounds_free(struct bounds_cache *cache, const struct footer *footer)
{
    for (size_t i = 0; cache->fields && i < footer->schema->field_count; i++)
        free(cache->fields[i]);
    free(cache->fields);
    arena_clear(&cache->strings);
}
