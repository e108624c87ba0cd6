#include "worker/train/order.h"

#include "base/error.h"
#include "worker/math/hash.h"

enum { ROUNDS = 4, FEWEST_HALF_BITS = 4 }; /* Narrower halves give visibly uneven orders. */
enum { BLOCK = UINT8_MAX + 1 };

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

/* Following a cycle until it is back among the rows keeps it a permutation. How long that takes cannot be
 * predicted, so a block's places walk together, without a branch. */
static void shuffle_block(const struct order *order, size_t *rows, size_t count)
{
    uint8_t walking[BLOCK];
    for (size_t i = 0; i < count; i++)
        walking[i] = (uint8_t)i;
    while (count > 0) {
        size_t outside = 0;
        for (size_t i = 0; i < count; i++) {
            uint8_t at = walking[i];
            rows[at] = permute(order, rows[at]);
            walking[outside] = at;
            outside += rows[at] >= order->rows;
        }
        count = outside;
    }
}

void order_fill(const struct order *order, size_t first, size_t count, size_t *rows)
{
    for (size_t i = 0; i < count; i++)
        rows[i] = first + i;
    for (size_t done = 0; order->shuffled && done < count; done += BLOCK)
        shuffle_block(order, rows + done, LS_MIN(count - done, (size_t)BLOCK));
}
