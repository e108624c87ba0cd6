#include "worker/fingerprint.h"

#include <inttypes.h>
#include <stdio.h>

#include <xxhash.h>

/* Checkpoints hold fingerprints, so another block size or hash needs another label. */
#define LABEL "xxh3:"
enum { BLOCK_BYTES = 1 << 20 };

/* Each block is hashed with its place as the seed, and the hashes are added, so any rank may take any block.
 */
static uint64_t hash_share(const struct job *job, const void *array, size_t bytes, uint64_t number)
{
    uint64_t sum = 0;
    struct slice share = job_share(job, array ? (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES : 0);
    for (size_t block = share.begin; block < share.end; block++) {
        size_t at = block * BLOCK_BYTES;
        sum += XXH3_64bits_withSeed((const char *)array + at, LS_MIN(bytes - at, BLOCK_BYTES),
                                    number << 56 | block);
        job_tick(job);
    }
    return sum;
}

ls_status fingerprint_take(const struct job *job, const struct dataset *data, char out[FINGERPRINT_SIZE],
                           struct ls_error *err)
{
    size_t entries = dataset_entries(data);
    uint64_t own = hash_share(job, data->labels, data->rows * sizeof *data->labels, 1) +
                   hash_share(job, data->values, entries * sizeof *data->values, 2) +
                   hash_share(job, data->bytes, entries, 3) +
                   hash_share(job, data->row_starts, (data->rows + 1) * sizeof *data->row_starts, 4) +
                   hash_share(job, data->columns, entries * sizeof *data->columns, 5);
    /* Doubles add halves exactly. */
    double halves[] = { (double)(own >> 32), (double)(own & UINT32_MAX) };
    ls_status rc = collective_sum(job->gang, halves, LS_COUNT(halves), err);
    if (rc == LS_OK)
        snprintf(out, FINGERPRINT_SIZE, LABEL "%016" PRIx64,
                 ((uint64_t)halves[0] << 32) + (uint64_t)halves[1]);
    return rc;
}
