/* The sole right to make or remove one entry of the cache.
 *
 * Whoever makes the folder filling/VERSION has it, and works in filling/VERSION/HOLDER, under a random name.
 * To replace a silent holder is to rename that folder: only one process can, it inherits what is inside, and
 * every path of the old holder leads nowhere, so that it can publish and remove nothing if it wakes. */
#pragma once

#include "worker/data/fetch/beat.h"
#include "worker/data/fetch/fetcher.h"

/* Starts as { 0 }, and needs claim_release whether or not it came to be held. */
struct claim {
    char *folder; /* filling/VERSION */
    char *home;   /* filling/VERSION/HOLDER; NULL until it is held. */
    char *work;   /* An empty folder in there, whose name nobody else has used. */
    struct beat *beat;
    int refusal; /* An errno that no further try will cure. */

    /* About the present holder, while that is somebody else. */
    char rival[NONCE_SIZE + 8];
    struct beat_watch watch;
    enum beat_verdict verdict;
};

/* The folders in a holder's home that earlier holders worked in. */
#define CLAIM_LEFTOVERS "left-*"

/* Does not wait. Call it again and again to outlast a dead holder. */
LS_MUST_USE ls_status claim_try(struct claim *claim, struct fetcher *f, const char *version,
                                struct ls_error *err);
bool claim_was_taken(const struct claim *claim);
/* With `keep`, what was done stays for the next holder, who need not wait. Leaves `claim` as { 0 }. */
void claim_release(struct claim *claim, bool keep);
