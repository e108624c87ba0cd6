/* The order of an epoch's rows: a permutation that depends only on the seed and the epoch. It is computed
 * place by place, so it needs no memory and a rank works out only its own rows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct order {
    size_t rows;
    bool shuffled;
    unsigned half_bits;
    uint64_t key;
};

struct order order_of_epoch(size_t rows, bool shuffled, uint64_t seed, int64_t epoch);

/* The rows at places [first, first + count). */
void order_fill(const struct order *order, size_t first, size_t count, size_t *rows);
