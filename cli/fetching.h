/* URLs in the commands that read data. They share the cache of local runs. */
#pragma once

#include "worker/data/fetch/fetch.h"

/* As fetch_source, from the working folder. *fetcher starts as NULL, and needs fetch_close once the files
 * have been read, also after a failure. */
LS_MUST_USE ls_status fetching_localize(struct fetcher **fetcher, struct spec_source *source,
                                        struct ls_error *err);
/* Likewise, with spec.data.s3, which may be NULL. */
LS_MUST_USE ls_status fetching_localize_with(struct fetcher **fetcher, const cJSON *s3,
                                             struct spec_source *source, struct ls_error *err);

/* LOCKSTEP_CACHE_DIR as an absolute path, or NULL. The caller frees it. */
char *fetching_chosen_cache(void);
