/* What the parts of fetching share. */
#pragma once

#include "worker/data/fetch/fetch.h"

enum { NONCE_SIZE = 17 };

struct fetcher {
    struct fetch_settings settings;
    char *wanted_root;   /* As given, or NULL. */
    char *root;          /* The cache's folder. */
    int64_t patience_ms; /* How long a server or another process may be silent. */
    char nonce[NONCE_SIZE];
    atomic_llong active_ms; /* When this process last advanced. */
    struct lease *leases;
};

void fetcher_tick(struct fetcher *f);
void fetcher_warn(const struct fetcher *f, const char *format, ...) LS_PRINTF(2);
/* Both give LS_PEER once cancelled. */
LS_MUST_USE ls_status fetcher_check(const struct fetcher *f, struct ls_error *err);
LS_MUST_USE ls_status fetcher_pause(const struct fetcher *f, int64_t duration_ms, struct ls_error *err);
/* Waits after that many failures in a row, and longer if the server asked for it. */
LS_MUST_USE ls_status fetcher_back_off(struct fetcher *f, int failures, int64_t asked_ms,
                                       struct ls_error *err);

/* A name for `length` bytes. */
void fetcher_digest(const void *bytes, size_t length, char out[FETCH_VERSION_SIZE]);
bool fetcher_is_digest(const char *text);
/* Such as "1.5 GiB". Returns `out`. */
char *fetcher_size_text(char out[TEXT_NUMBER_SIZE], int64_t bytes);
