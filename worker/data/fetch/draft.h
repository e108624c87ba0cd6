/* A file on its way into the cache. A mark beside it holds the length and the hash of what has arrived, so
 * that a successor can copy that much and prove it intact, whatever its writer or a crash did afterwards. */
#pragma once

#include <openssl/evp.h>
#include <xxhash.h>

#include "worker/data/fetch/fetcher.h"

struct draft {
    /* Set by the caller, who zeroes the rest. */
    struct fetcher *fetcher;
    const char *checksum; /* sha256:HEX, or NULL. */
    int64_t most_bytes;
    const struct beat *beat;    /* Of the claim. */
    const atomic_bool *abandon; /* Another file of the source has failed. */

    int64_t length;
    char *path, *mark;
    int fd;
    int64_t marked_length, marked_ms, synced_length;
    XXH3_state_t *hash;
    EVP_MD_CTX *sha256;
};

/* Call draft_close also after a failure. */
LS_MUST_USE ls_status draft_open(struct draft *d, const char *path, struct ls_error *err);
/* Takes over what an earlier draft at `path` has marked, if this one is empty and that one is intact. */
LS_MUST_USE ls_status draft_salvage(struct draft *d, const char *path, struct ls_error *err);
LS_MUST_USE ls_status draft_restart(struct draft *d, struct ls_error *err);
LS_MUST_USE ls_status draft_append(struct draft *d, const void *bytes, size_t length, struct ls_error *err);
/* Call it often. It keeps the mark fresh, and gives LS_PEER if there is no reason to go on. */
LS_MUST_USE ls_status draft_pulse(struct draft *d, struct ls_error *err);
/* Verifies the checksum, syncs, and renames the file to `target`. */
LS_MUST_USE ls_status draft_finish(struct draft *d, const char *target, struct ls_error *err);
void draft_close(struct draft *d);
