#include "worker/graph/files/stamp.h"

#include <stdlib.h>

ls_status stamp_open_writer(const char *path, const struct graph_stamp *stamp,
                            const struct array_plan *arrays, size_t count, struct array_writer **out,
                            struct ls_error *err)
{
    char *config = stamp->config ? json_print(stamp->config) : NULL;
    const char *edges = cJSON_GetStringValue(cJSON_GetArrayItem(json_member(stamp->config, "edge_paths"), 0));
    const struct root_attribute attributes[] = {
        { "config/json", config ? config : "{}", 0 },  { "iteration/num_epochs", NULL, stamp->epochs },
        { "iteration/epoch_idx", NULL, stamp->epoch }, { "iteration/num_edge_paths", NULL, 1 },
        { "iteration/edge_path_idx", NULL, 0 },        { "iteration/edge_path", edges ? edges : "", 0 },
        { "iteration/num_edge_chunks", NULL, 1 },      { "iteration/edge_chunk_idx", NULL, 0 },
    };
    const struct array_file_plan plan = { arrays, attributes, count, LS_COUNT(attributes) };
    ls_status rc = array_writer_open(path, &plan, out, err);
    free(config);
    return rc;
}
