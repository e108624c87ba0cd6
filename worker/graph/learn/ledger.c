#include "worker/graph/learn/ledger.h"

#include <string.h>

#define EPSILON 1e-10F
enum { AT_A_TIME = ROWWISE_MOST_STEPS };

struct account {
    const float *row; /* NULL if it is vacant. */
    uint32_t awaited;
    uint32_t sum; /* From 1; 0 before the first slope and after the last. */
};

struct shared_range {
    size_t first, size;
};

/* For a table that is at most half full. */
static unsigned bits_for(size_t rows)
{
    unsigned bits = 1;
    while ((size_t)1 << bits < 2 * rows)
        bits++;
    return bits;
}

void ledger_lay_out(struct ledger *ledger, size_t most_rows, size_t most_waiting, size_t most_edges,
                    struct room *room)
{
    most_waiting += AT_A_TIME;
    ledger->most_rows = most_rows;
    ledger->accounts = room_take(room, (size_t)1 << bits_for(most_rows), sizeof(struct account));
    ledger->sums = room_take(room, most_waiting * ledger->stride, sizeof(float));
    ledger->free_sums = room_take(room, most_waiting, sizeof(uint32_t));
    ledger->shared_slopes = room_take(room, ledger->schema->shared_count, sizeof(float));
    ledger->is_touched =
        room_take(room, ledger->schema->shared_count / ledger->schema->dimension, sizeof(bool));
    ledger->touched = room_take(room, SIDE_COUNT * (most_edges + 1), sizeof(struct shared_range));
}

void ledger_open(struct ledger *ledger, size_t uses, float rate)
{
    ledger->rate = rate;
    ledger->account_bits = bits_for(LS_MIN(uses, ledger->most_rows));
    memset(ledger->accounts, 0, sizeof(struct account) << ledger->account_bits);
    ledger->free_count = ledger->sums_used = 0;
}

static float *row_of(const struct ledger *ledger, const struct embeddings *table, size_t row)
{
    return table->values + row * ledger->schema->dimension;
}

static size_t home_of(const struct ledger *ledger, const float *row)
{
    uint64_t hash = (uintptr_t)row * 0x9e3779b97f4a7c15ULL;
    return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ULL >> (64 - ledger->account_bits);
}

/* The row's account, or the vacant one that it would get. */
static struct account *find(const struct ledger *ledger, const float *row)
{
    size_t mask = ((size_t)1 << ledger->account_bits) - 1, at = home_of(ledger, row);
    while (ledger->accounts[at].row && ledger->accounts[at].row != row)
        at = (at + 1) & mask;
    return &ledger->accounts[at];
}

void ledger_announce(struct ledger *ledger, const struct embeddings *table, size_t row)
{
    struct account *account = find(ledger, row_of(ledger, table, row));
    account->row = row_of(ledger, table, row);
    account->awaited++;
}

static float *sum_of(const struct ledger *ledger, const struct account *account)
{
    return account->sum ? ledger->sums + (account->sum - 1) * ledger->stride : NULL;
}

/* Rows whose last slopes have come, and the sums that are free once those rows are updated. */
struct due {
    struct row_steps steps;
    uint32_t sums[AT_A_TIME];
    size_t sum_count;
};

static void book(struct ledger *ledger, struct account *account, struct embeddings *table, size_t row,
                 const float *slopes, struct due *due)
{
    float *sum = sum_of(ledger, account);
    if (sum)
        ledger->kernels->rowwise->add(sum, sum, slopes, ledger->stride);
    if (account->awaited == 0) {
        size_t i = due->steps.count++;
        due->steps.values[i] = row_of(ledger, table, row);
        due->steps.squares[i] = table->squares + row;
        due->steps.slopes[i] = sum ? sum : slopes;
        due->sums[due->sum_count] = account->sum;
        due->sum_count += account->sum != 0;
        account->sum = 0;
    } else if (!sum) {
        account->sum = ledger->free_count ? ledger->free_sums[--ledger->free_count] : ++ledger->sums_used;
        memcpy(sum_of(ledger, account), slopes, ledger->stride * sizeof *slopes);
    }
}

/* Few enough that their cache misses overlap, stage by stage. */
static void book_some(struct ledger *ledger, struct embeddings *table, const uint32_t *rows, size_t count,
                      const float *slopes, bool announced)
{
    struct account *accounts[AT_A_TIME];
    struct due due;
    due.steps.count = due.sum_count = 0;
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&ledger->accounts[home_of(ledger, row_of(ledger, table, rows[i]))]);
    for (size_t i = 0; i < count; i++) {
        accounts[i] = find(ledger, row_of(ledger, table, rows[i]));
        const float *sum = sum_of(ledger, accounts[i]);
        for (size_t at = 0; sum && at < ledger->schema->dimension; at += PANEL_STEP)
            __builtin_prefetch(sum + at);
    }
    for (size_t i = 0; i < count; i++) {
        accounts[i]->awaited -= announced;
        book(ledger, accounts[i], table, rows[i], slopes + i * ledger->stride, &due);
    }
    ledger->kernels->rowwise->adagrad(&due.steps, ledger->schema->dimension, ledger->rate, EPSILON);
    for (size_t i = 0; i < due.sum_count; i++)
        ledger->free_sums[ledger->free_count++] = due.sums[i];
}

void ledger_book(struct ledger *ledger, struct embeddings *table, const uint32_t *rows, size_t count,
                 const float *slopes, bool announced)
{
    for (size_t first = 0; first < count; first += AT_A_TIME)
        book_some(ledger, table, rows + first, LS_MIN(count - first, (size_t)AT_A_TIME),
                  slopes + first * ledger->stride, announced);
}

float *ledger_shared(struct ledger *ledger, size_t first, size_t size)
{
    bool *is_touched = &ledger->is_touched[first / ledger->schema->dimension];
    if (!*is_touched)
        ledger->touched[ledger->touched_count++] = (struct shared_range){ first, size };
    *is_touched = true;
    return ledger->shared_slopes + first;
}

void ledger_close(struct ledger *ledger, const struct learner_tables *tables, float relation_rate)
{
    const struct update_rule rule = { .rate = relation_rate, .keep = 1, .epsilon = EPSILON };
    for (size_t i = 0; i < ledger->touched_count; i++) {
        size_t first = ledger->touched[i].first, size = ledger->touched[i].size;
        ledger->kernels->adagrad(&rule, size, tables->shared + first, ledger->shared_slopes + first,
                                 tables->shared_squares + first, NULL);
        memset(ledger->shared_slopes + first, 0, size * sizeof(float));
        ledger->is_touched[first / ledger->schema->dimension] = false;
    }
    ledger->touched_count = 0;
}
