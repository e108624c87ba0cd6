#include "worker/graph/train/checkpoint.h"

#include <stdlib.h>
#include <string.h>

#include "base/files.h"

enum { MOST_NUMBERS_BYTES = 64 << 20 };
static const char numbers_name[] = "lockstep_state.json";

/* An attempt's checkpoints share one copy. A link to the user's own files would change when they do. */
static ls_status add_entities(const struct graph_parameters *p, const char *folder, struct ls_error *err)
{
    char *copy = path_resolve(p->files.folder, "entities"), *target = path_resolve(folder, "entities");
    bool is_new = !file_exists(copy);
    ls_status rc =
        is_new ? folder_place(p->job->graph->entities, "{entity_count_*,entity_names_*,dynamic_rel_*}", copy,
                              file_copy, p->job->ticks, err)
               : LS_OK;
    if (rc == LS_OK)
        rc = folder_place(copy, "*", target, file_link, p->job->ticks, err);
    else if (folder_remove(copy, &(struct ls_error){ 0 }) != LS_OK)
        rc = LS_IO;
    free(copy);
    free(target);
    return rc;
}

static ls_status add_vectors(const struct graph_parameters *p, const char *folder, int64_t version,
                             struct ls_error *err)
{
    const struct graph_schema *schema = p->model.schema;
    ls_status rc = LS_OK;
    for (size_t type = 0; type < schema->type_count; type++)
        for (size_t partition = 0; rc == LS_OK && partition < schema->types[type].partitions; partition++) {
            char *target = graph_embeddings_path(folder, schema->types[type].name, partition, version);
            rc = file_link(p->model.paths[type][partition], target, p->job->ticks, err);
            free(target);
        }
    return rc;
}

ls_status graph_checkpoint_write(const struct graph_parameters *p, const cJSON *numbers, const char *folder,
                                 struct ls_error *err)
{
    struct graph_stamp stamp = partition_files_stamp(&p->files);
    int64_t version = stamp.epoch + 1; /* PyTorch-BigGraph goes on with the epoch of this number. */
    char *shared_path = graph_shared_path(folder, version),
         *numbers_path = path_resolve(folder, numbers_name);
    char *text = json_print(numbers);
    ls_status rc = add_vectors(p, folder, version, err);
    if (rc == LS_OK)
        rc = shared_write(shared_path, p->model.schema, p->replicated.shared, p->replicated.squares, &stamp,
                          err);
    if (rc == LS_OK)
        rc = add_entities(p, folder, err);
    if (rc == LS_OK)
        rc = file_publish(numbers_path, text, strlen(text), 0666, err);
    if (rc == LS_OK)
        rc = graph_checkpoint_commit(folder, stamp.config, version, err);
    free(text);
    free(numbers_path);
    free(shared_path);
    return rc;
}

ls_status graph_checkpoint_read_numbers(const char *folder, cJSON **numbers, struct ls_error *err)
{
    char *path = path_resolve(folder, numbers_name);
    struct text text = { 0 };
    ls_status rc = file_read(path, MOST_NUMBERS_BYTES, &text, err);
    if (rc == LS_OK && (rc = json_parse(text.data ? text.data : "", text.length, numbers, err)) != LS_OK)
        ls_error_prefix(err, "%s", path);
    text_free(&text);
    free(path);
    return rc;
}
