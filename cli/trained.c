#include "cli/trained.h"

#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/memory.h"
#include "cli/database.h"
#include "store/query.h"
#include "worker/graph/files/model.h"

static ls_status checkpoint_of_run(const char *reference, char **path, struct ls_error *err)
{
    struct database *database = NULL;
    struct store_run run = { 0 };
    ls_status rc = database_open(&database, err);
    if (rc == LS_OK)
        rc = store_find_run(database_store(database), reference, &run, err);
    database_close(database);
    if (rc != LS_OK)
        return rc;
    if (!run.checkpoint)
        rc = ls_fail(err, LS_INVALID, "the run %s is %s and has no checkpoint", run.name, run.phase);
    else if (!file_exists(run.checkpoint))
        rc = ls_fail(err, LS_INVALID,
                     "its checkpoint %s is not on this machine; `lockstep cp` fetches one from a cluster",
                     run.checkpoint);
    else
        *path = memory_string(run.checkpoint);
    store_run_free(&run);
    return rc;
}

ls_status trained_locate(const char *reference, char **path, struct ls_error *err)
{
    /* A folder that is no checkpoint may just share a run's name. */
    bool is_path = *reference == '/' || *reference == '.' || text_ends_with(reference, "/") ||
                   strchr(reference, '/') != strrchr(reference, '/');
    if (!is_path && !text_ends_with(reference, ".h5") && !seal_is_present(reference) &&
        !graph_is_checkpoint(reference))
        return checkpoint_of_run(reference, path, err);
    *path = memory_string(reference);
    return LS_OK;
}

ls_status trained_load(const char *reference, struct checkpoint *checkpoint, struct ls_error *err)
{
    char *path = NULL;
    ls_status rc = trained_locate(reference, &path, err);
    if (rc == LS_OK && graph_is_checkpoint(path))
        rc = ls_fail(err, LS_INVALID,
                     "%s is a graph's checkpoint; `lockstep graph export` writes its vectors", path);
    if (rc == LS_OK)
        rc = checkpoint_load(checkpoint, path, err);
    free(path);
    return rc;
}

ls_status trained_plan(const struct checkpoint *checkpoint, struct plan **out, struct ls_error *err)
{
    ls_status rc = plan_read(json_get(checkpoint->description, "plan"), checkpoint->ids, out, err);
    if (rc == LS_OK && ((*out)->features != checkpoint->model.features ||
                        (*out)->label.class_count != checkpoint->model.classes))
        rc = ls_fail(err, LS_INVALID, "its plan for preparing rows does not fit its weights");
    return rc == LS_OK ? rc : ls_wrap(err, rc, "the checkpoint");
}
