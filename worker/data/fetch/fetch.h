/* Turns a source that may be a URL, or on a slow volume, into a local one, through a cache that many
 * processes share. docs/remote-data.md describes the cache's protocol. Errors and logs hold no secrets. */
#pragma once

#include <stdatomic.h>

#include "run/spec.h"

enum { FETCH_VERSION_SIZE = 33 };

/* All that it points to, but for `cache_folder`, must outlive the fetcher. */
struct fetch_settings {
    const char *folder;       /* Where relative paths start. */
    const char *cache_folder; /* Unless `cache` names one. If NULL, a URL is an error. */
    const cJSON *s3, *cache;  /* Those fields of spec.data. Each may be NULL. */

    /* The rest is optional. */
    atomic_llong *ticks;          /* Raised while this process, or the one that it waits for, advances. */
    const atomic_bool *cancelled; /* Ends any wait or download soon, with LS_PEER. */
    const char *run_folder;       /* Where a run's attempts note their versions, for later ones to keep to. */
    int attempt;
    void *context;
    void (*warn)(void *context, const char *message); /* In place of the log. */
    /* In a gang, one process chooses each version, and this call hands it to those that `follow`. */
    ls_status (*agree)(void *context, char version[FETCH_VERSION_SIZE], struct ls_error *err);
    bool follow;
};

struct fetcher;

/* Touches nothing yet. */
struct fetcher *fetch_open(const struct fetch_settings *settings);

/* Points the paths of `source` into the cache where they need it. They and their files last until
 * fetch_close. A gang's processes make the same calls in the same order. */
LS_MUST_USE ls_status fetch_source(struct fetcher *fetcher, struct spec_source *source, struct ls_error *err);

/* Rewrites the cache's paths in a reader's error as the sources that they stand for. Accepts NULL. */
void fetch_name_sources(const struct fetcher *fetcher, struct ls_error *err);

void fetch_close(struct fetcher *fetcher); /* Accepts NULL. */
