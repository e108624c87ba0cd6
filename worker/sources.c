#include "worker/sources.h"

#include <stdlib.h>

#include "base/log.h"

/* Rank 0's text, summed with everyone else's zeros. */
static ls_status agree(void *context, char version[FETCH_VERSION_SIZE], struct ls_error *err)
{
    const struct job *job = ((const struct sources *)context)->job;
    double characters[FETCH_VERSION_SIZE] = { 0 };
    for (size_t i = 0; job->rank == 0 && i < FETCH_VERSION_SIZE; i++)
        characters[i] = version[i];
    ls_status rc = collective_sum(job->gang, characters, FETCH_VERSION_SIZE, err);
    for (size_t i = 0; rc == LS_OK && i < FETCH_VERSION_SIZE; i++)
        version[i] = (char)characters[i];
    return rc;
}

static void warn(void *context, const char *message)
{
    log_warning("%s", message);
    reporter_event(((const struct sources *)context)->reporter, "StaleData", message);
}

ls_status sources_fetch(struct sources *sources, struct spec_data *data, const char *folder,
                        struct ls_error *err)
{
    sources->fetcher = fetch_open(&(struct fetch_settings){
        .folder = folder,
        .cache_folder = getenv(ENV_CACHE_DIR),
        .s3 = data->s3,
        .cache = data->cache,
        .ticks = sources->job->ticks,
        .cancelled = sources->cancelled,
        .run_folder = sources->identity->run_folder,
        .attempt = sources->identity->attempt,
        .context = sources,
        .warn = warn,
        .agree = agree,
        .follow = sources->job->rank != 0,
    });
    reporter_progress(sources->reporter, &(struct run_progress){ .activity = "loading" });
    for (int split = 0; split < SPLIT_COUNT; split++) {
        ls_status rc = fetch_source(sources->fetcher, &data->splits[split], err);
        if (rc != LS_OK)
            return ls_wrap(err, rc, "spec.data.%s", split_names[split]);
    }
    return LS_OK;
}
