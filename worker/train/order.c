#include "worker/train/order.h"

#include "worker/math/hash.h"

enum { ROUNDS = 4, FEWEST_HALF_BITS = 4 }; /* Narrower halves give visibly uneven orders. */

struct order order_of_epoch(size_t rows, bool shuffled, uint64_t seed, int64_t epoch)
{
    unsigned half_bits = FEWEST_HALF_BITS;
    while (half_bits < 31 && (size_t)1 << 2 * half_bits < rows)
        half_bits++;
    return (struct order){ rows, shuffled, half_bits, hash_mix(hash_mix(seed, HASH_ORDER), (uint64_t)epoch) };
}

/* A Feistel network permutes all numbers of 2 * half_bits bits. */
static uint64_t permute(const struct order *order, uint64_t place)
{
    uint64_t mask = ((uint64_t)1 << order->half_bits) - 1;
    uint64_t left = place >> order->half_bits, right = place & mask;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t mixed = left ^ (hash_mix(order->key, right * ROUNDS + round) & mask);
        left = right;
        right = mixed;
    }
    return left << order->half_bits | right;
}

void order_fill(const struct order *order, size_t first, size_t count, size_t *rows)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t row = first + i;
        /* Following the cycle until it is back among the rows keeps it a permutation. */
        while (order->shuffled && (row = permute(order, row)) >= order->rows)
            continue;
        rows[i] = row;
    }
}
