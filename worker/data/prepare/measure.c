#include "worker/data/prepare/measure.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include <xxhash.h>

#include "worker/data/prepare/cells.h"

enum { LANES = 8, LONGEST_CATEGORY = 256 };

void moments_merge(struct moments *into, struct moments more)
{
    if (more.count == 0)
        return;
    double count = into->count + more.count, step = more.mean - into->mean, share = more.count / count;
    into->squares += more.squares + step * step * into->count * share;
    into->mean += step * share;
    into->count = count;
}

/* Deviations from the first value lose no digits to a large mean, and are exactly 0 for a constant. */
static struct moments moments_from(double count, double first, double sum, double squares)
{
    return (struct moments){ count, first + sum / count, fmax(squares - sum * sum / count, 0) };
}

static struct moments moments_of(const double *values, size_t count)
{
    double sums[LANES] = { 0 }, squares[LANES] = { 0 }, first = values[0], sum = 0, square = 0;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++) {
            sums[lane] += values[i + lane] - first;
            squares[lane] += (values[i + lane] - first) * (values[i + lane] - first);
        }
    for (; i < count; i++) {
        sum += values[i] - first;
        square += (values[i] - first) * (values[i] - first);
    }
    for (size_t lane = 0; lane < LANES; lane++) {
        sum += sums[lane];
        square += squares[lane];
    }
    return moments_from((double)count, first, sum, square);
}

static void add_values(struct moments *moments, double *values, size_t count)
{
    struct moments all = moments_of(values, count);
    if (fabs(all.mean) < 1e30 && all.squares < 1e60) { /* So every value is usable. */
        moments_merge(moments, all);
        return;
    }
    size_t usable = 0;
    for (size_t i = 0; i < count; i++) {
        double value = values[i];
        values[usable] = value;
        usable += fabs(value) <= FLT_MAX;
    }
    if (usable)
        moments_merge(moments, moments_of(values, usable));
}

/* Sums over rows, for neighbouring elements of lists: of deviations from each one's first usable value. */
struct element_sums {
    double counts[CELL_BLOCK], firsts[CELL_BLOCK], sums[CELL_BLOCK], squares[CELL_BLOCK];
};

static void add_elements(struct element_sums *restrict s, const double *restrict values, size_t count)
{
    for (size_t k = 0; k < count; k++) {
        double first = s->counts[k] == 0 ? values[k] : s->firsts[k];
        bool usable = fabs(values[k]) <= FLT_MAX;
        double deviation = usable ? values[k] - first : 0;
        s->firsts[k] = first;
        s->counts[k] += usable ? 1.0 : 0.0;
        s->sums[k] += deviation;
        s->squares[k] += deviation * deviation;
    }
}

/* Up to CELL_BLOCK elements of every row's list, from `begin` on. */
static ls_status measure_elements(const struct plan_column *column, const struct selection *selection,
                                  size_t pick, size_t begin, struct moments *moments, struct ls_error *err)
{
    struct element_sums s = { 0 };
    double values[CELL_BLOCK];
    size_t count = LS_MIN(column->width - begin, CELL_BLOCK);
    for (size_t i = 0; i < selection->count; i++) {
        if (cells_elements(selection, pick, i, begin, count, values, err) != LS_OK)
            return LS_INVALID;
        if (column->log)
            cells_take_logs(values, count);
        if (column->scaling_count == 1)
            add_values(moments, values, count);
        else
            add_elements(&s, values, count);
    }
    for (size_t k = 0; k < count; k++)
        if (s.counts[k] > 0)
            moments_merge(&moments[begin + k],
                          moments_from(s.counts[k], s.firsts[k], s.sums[k], s.squares[k]));
    return LS_OK;
}

ls_status measure_numbers(const struct plan_column *column, const struct selection *selection, size_t pick,
                          struct moments *moments, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (size_t begin = 0; column->list && begin < column->width && rc == LS_OK; begin += CELL_BLOCK)
        rc = measure_elements(column, selection, pick, begin, moments, err);
    for (size_t begin = 0; !column->list && begin < selection->count; begin += CELL_BLOCK) {
        double values[CELL_BLOCK];
        struct selection block = selection_block(selection, begin);
        if (cells_numbers(&block, pick, values, err) != LS_OK)
            return LS_INVALID;
        if (column->log)
            cells_take_logs(values, block.count);
        add_values(moments, values, block.count);
    }
    return rc;
}

void tally_overflow(struct tally *tally)
{
    dictionary_free(&tally->words);
    tally->overflowed = true;
}

void tally_count(struct tally *tally, struct string key, uint64_t count)
{
    if (tally->overflowed)
        return;
    dictionary_add(&tally->words, key)->value += count;
    if (tally->words.count > PLAN_MOST_CATEGORIES)
        tally_overflow(tally);
}

void measure_categories(const struct selection *selection, size_t pick, struct tally *tally)
{
    const struct column *column = &selection->columns[pick];
    for (size_t i = 0; i < selection->count && !tally->overflowed; i++) {
        char room[TEXT_NUMBER_SIZE];
        size_t row = selection_row(selection, i);
        if (cell_is_gap(column, row)) {
            tally_count(tally, string_of(TALLY_GAPS), 1);
            continue;
        }
        struct string value = cell_spelling(column, row, room);
        struct word *known = dictionary_find(&tally->words, value);
        if (known && known->text[0] != TALLY_GAPS[0])
            known->value++;
        else if (value.length > LONGEST_CATEGORY || !text_is_utf8(value.data, value.length))
            tally_count(tally, string_of(TALLY_UNFIT), 1);
        else
            tally_count(tally, value, 1);
    }
}

static uint64_t hash_list(const struct column *column, size_t row)
{
    static const size_t sizes[] = { [ELEMENT_BYTE] = 1,  [ELEMENT_INTEGER] = 8, [ELEMENT_UNSIGNED] = 8,
                                    [ELEMENT_FLOAT] = 4, [ELEMENT_DOUBLE] = 8,  [ELEMENT_STRING] = 0 };
    size_t start = column->starts[row], count = column->starts[row + 1] - start,
           size = sizes[column->field->element];
    const uint8_t *gaps = count ? column->element_gaps : NULL;
    uint64_t hash =
        column->indices && count ? XXH3_64bits(column->indices + start, count * sizeof(uint32_t)) : 0;
    if (count && size && !(gaps && memchr(gaps + start, 1, count)))
        return 3 * hash + XXH3_64bits(column->values.bytes + start * size, count * size);
    for (size_t at = start; at < start + count; at++) {
        hash = hash * DIGEST_BASE + 1;
        if (!gaps || !gaps[at])
            hash += size ? XXH3_64bits(column->values.bytes + at * size, size)
                         : XXH3_64bits(column->values.strings[at].data, column->values.strings[at].length);
    }
    return hash;
}

ls_status measure_digest(const struct selection *selection, size_t pick, const uint64_t *weights,
                         uint64_t *digest, struct ls_error *err)
{
    const struct column *column = &selection->columns[pick];
    bool single = column->field->form == FORM_SINGLE,
         numeric = single && column->field->element != ELEMENT_STRING;
    uint64_t sum = 0;
    for (size_t i = 0; !numeric && i < selection->count; i++) {
        size_t row = selection_row(selection, i);
        if (!column->gaps || !column->gaps[row])
            sum += weights[i] *
                   (single ? XXH3_64bits(column->values.strings[row].data, column->values.strings[row].length)
                           : hash_list(column, row));
    }
    for (size_t begin = 0; numeric && begin < selection->count; begin += CELL_BLOCK) {
        double values[CELL_BLOCK];
        struct selection block = selection_block(selection, begin);
        if (cells_numbers(&block, pick, values, err) != LS_OK)
            return LS_INVALID;
        for (size_t i = 0; i < block.count; i++) {
            uint64_t bits;
            memcpy(&bits, &values[i], sizeof bits);
            sum += weights[begin + i] * (bits ^ bits >> 33 ^ bits >> 52);
        }
    }
    *digest += sum;
    return LS_OK;
}
