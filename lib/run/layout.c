#include "run/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"

char *layout_run(const char *volume, const char *name, const char *uid)
{
    return text_format("%s/runs/%s/%s", volume, name, uid);
}

char *layout_attempt(const char *run_folder, int attempt)
{
    return text_format("%s/attempt-%d", run_folder, attempt);
}

char *layout_exchange(const char *run_folder, int attempt)
{
    return text_format("%s/attempt-%d/exchange", run_folder, attempt);
}

char *layout_partitions(const char *run_folder, int attempt)
{
    return text_format("%s/attempt-%d/partitions", run_folder, attempt);
}

char *layout_checkpoint(const char *run_folder, int attempt, int64_t step, bool is_folder)
{
    return text_format("%s/attempt-%d/step-%06" PRId64 "%s", run_folder, attempt, step,
                       is_folder ? "" : LAYOUT_FILE_SUFFIX);
}

char *layout_snapshot(const char *run_folder, int attempt, int64_t step, bool is_folder)
{
    return text_format("%s/attempt-%d/snapshot-%06" PRId64 "%s", run_folder, attempt, step,
                       is_folder ? "" : LAYOUT_FILE_SUFFIX);
}

char *layout_source_version(const char *run_folder, int attempt, const char *key)
{
    return text_format("%s/attempt-%d/source-%s", run_folder, attempt, key);
}

char *layout_cache(const char *volume)
{
    return text_format("%s/cache", volume);
}

char *layout_own_checkpoints(const char *run_folder)
{
    return text_format("%s/checkpoints", run_folder);
}

char *layout_artifacts(const char *run_folder, const char *mlflow_run_id)
{
    return text_format("%s/artifacts/%s", run_folder, mlflow_run_id);
}

int layout_parse_attempt(const char *folder)
{
    const char *dash = strrchr(folder, '-');
    int64_t attempt = -1;
    text_to_integer(dash ? dash + 1 : NULL, 0, INT32_MAX, &attempt);
    return (int)attempt;
}

bool layout_parse_checkpoint(const char *path, int *attempt, int64_t *step)
{
    const char *name = strrchr(path, '/');
    if (!name || !(text_starts_with(name, "/step-") || text_starts_with(name, "/snapshot-")))
        return false;
    char *folder = path_parent(path), *rest;
    *attempt = layout_parse_attempt(folder);
    *step = strtoll(strchr(name, '-') + 1, &rest, 10);
    free(folder);
    return *attempt >= 0 && *step > 0 && (!*rest || text_equal(rest, LAYOUT_FILE_SUFFIX));
}

bool layout_is_folder(const char *checkpoint)
{
    return !text_ends_with(checkpoint, LAYOUT_FILE_SUFFIX);
}

char *layout_spool(const char *run_folder, int attempt, int rank)
{
    return text_format("%s/attempt-%d/spool-%d", run_folder, attempt, rank);
}

bool layout_parse_spool(const char *folder, int *attempt, int *rank)
{
    char *parent = path_parent(folder);
    *attempt = layout_parse_attempt(parent);
    *rank = layout_parse_attempt(folder); /* Its name ends in the same way. */
    free(parent);
    return *attempt >= 0 && *rank >= 0;
}

bool layout_has_spool(const char *run_folder)
{
    glob_t found;
    struct ls_error ignored;
    bool any =
        folder_find(run_folder, LAYOUT_SPOOL_PATTERN "/" LAYOUT_SEGMENT_PATTERN, &found, &ignored) != LS_OK ||
        found.gl_pathc > 0;
    globfree(&found);
    return any;
}
