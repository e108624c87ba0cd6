#include "worker/graph/plan/start.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/log.h"
#include "run/layout.h"
#include "worker/checkpoint/warm_start.h"
#include "worker/graph/import/import.h"
#include "worker/graph/plan/lineage.h"

/* The caller frees *path, also after a failure. */
static ls_status find_source(const struct job *job, const struct identity *identity, const char *base,
                             char **path, struct ls_error *err)
{
    const char *reference = job->spec->checkpoint.from;
    *path = path_resolve(base, reference);
    if (graph_is_checkpoint(*path))
        return graph_checkpoint_check(*path, false, job->ticks, err);
    if (text_ends_with(reference, LAYOUT_FILE_SUFFIX))
        return ls_fail(err, LS_INVALID, "%s: a graph's checkpoint is a folder, with checkpoint_version.txt",
                       *path);
    free(*path);
    *path = NULL;
    ls_status rc = warm_start_find_run(job, identity, base, path, err);
    if (rc == LS_OK && !layout_is_folder(*path))
        return ls_fail(err, LS_INVALID, "%s trained no graph, unlike this run", reference);
    return rc;
}

/* PyTorch-BigGraph overwrites the config, the version and the entities in place, so those get no links. */
static ls_status fill_draft(const char *source, const char *draft, atomic_llong *ticks, struct ls_error *err)
{
    struct graph_checkpoint checkpoint;
    struct ls_error ignored;
    ls_status rc = graph_checkpoint_open(&checkpoint, source, err);
    char *entities = NULL, *inner = path_resolve(draft, IMPORT_ENTITIES);
    char *pattern = text_format("{model,embeddings_*}.v%" PRId64 ".h5", checkpoint.version);
    if (rc == LS_OK)
        rc = folder_place(source, pattern, draft, file_link, ticks, err);
    if (rc == LS_OK &&
        graph_checkpoint_find_entities(&checkpoint, source, NULL, &entities, &ignored) == LS_OK)
        rc = folder_place(entities, "{entity,dynamic_rel}_{count*.txt,names*.json}", inner, file_copy, ticks,
                          err);
    if (rc == LS_OK)
        rc = graph_checkpoint_commit(draft, checkpoint.config, checkpoint.version, err);
    graph_checkpoint_free(&checkpoint);
    free(pattern);
    free(inner);
    free(entities);
    return rc;
}

ls_status graph_start_open(struct graph_start *start, const struct job *job, const struct identity *identity,
                           const char *base, const char *scratch, struct ls_error *err)
{
    char *source = NULL, *draft = path_resolve(scratch, "start");
    start->folder = path_resolve(identity->run_folder, "started-from");
    ls_status rc = file_exists(start->folder) ? LS_OK : find_source(job, identity, base, &source, err);
    if (rc == LS_OK && source) {
        log_info("the first vectors are from %s", source);
        rc = fill_draft(source, draft, job->ticks, err);
    }
    if (rc == LS_OK && source)
        rc = file_publish_draft(draft, start->folder, err);
    if (rc == LS_OK)
        rc = graph_checkpoint_open(&start->checkpoint, start->folder, err);
    start->entities = path_resolve(start->folder, IMPORT_ENTITIES);
    if (!file_exists(start->entities)) {
        free(start->entities);
        start->entities = NULL;
    }
    free(source);
    free(draft);
    return rc;
}

void graph_start_free(struct graph_start *start)
{
    graph_checkpoint_free(&start->checkpoint);
    free(start->folder);
    free(start->entities);
    start->folder = start->entities = NULL;
}

/* Every operator starts out changing nothing, so any can take the place of none. */
static ls_status check_relation(const struct graph_schema *before, const struct graph_schema *now, size_t i,
                                struct ls_error *err)
{
    const struct relation *old = &before->relations[i], *new = &now->relations[i];
    bool same = now->dynamic || before->relation_count == 1 || text_equal(old->name, new->name);
    for (int side = 0; side < SIDE_COUNT; side++)
        same &= text_equal(before->types[old->types[side]].name, now->types[new->types[side]].name);
    if (!same)
        return ls_fail(
            err, LS_INVALID,
            "its relation %zu is \"%.200s\", from %s to %s, and this run's is \"%.200s\", from %s to %s", i,
            old->name, before->types[old->types[SIDE_LHS]].name, before->types[old->types[SIDE_RHS]].name,
            new->name, now->types[new->types[SIDE_LHS]].name, now->types[new->types[SIDE_RHS]].name);
    if (old->op != new->op && old->op != OPERATOR_NONE)
        return ls_fail(err, LS_INVALID, "its operator for \"%.200s\" is %s, and this run's is %s", old->name,
                       graph_operator_names[old->op], graph_operator_names[new->op]);
    return LS_OK;
}

ls_status graph_start_check_model(const struct graph_start *start, const struct graph_schema *schema,
                                  struct ls_error *err)
{
    const struct graph_schema *before = &start->checkpoint.schema;
    if (before->dimension != schema->dimension)
        return ls_fail(err, LS_INVALID,
                       "its config.json has the dimension %zu, and spec.model.dimension is %zu; leave that "
                       "out to go on with these vectors",
                       before->dimension, schema->dimension);
    if (before->dynamic != schema->dynamic)
        return ls_fail(err, LS_INVALID, "its relations are %s, unlike this run's",
                       before->dynamic ? "dynamic" : "listed one by one");
    if (before->relation_count > schema->relation_count)
        return ls_fail(err, LS_INVALID, "it has %zu relations, and this run only %zu", before->relation_count,
                       schema->relation_count);
    ls_status rc = LS_OK;
    for (size_t i = 0; rc == LS_OK && i < before->relation_count; i++)
        rc = check_relation(before, schema, i, err);
    return rc;
}

static ls_status check_type(const struct entity_type *old, const struct entity_type *new,
                            struct ls_error *err)
{
    if (old->partitions != new->partitions)
        return ls_fail(err, LS_INVALID, "it has %zu partitions of \"%s\", and this run's data has %zu",
                       old->partitions, old->name, new->partitions);
    for (size_t i = 0; i < old->partitions; i++)
        if (old->counts[i] > new->counts[i])
            return ls_fail(err, LS_INVALID,
                           "it has %" PRIu32
                           " vectors for partition %zu of \"%s\", where this run's data has "
                           "%" PRIu32 " entities",
                           old->counts[i], i, old->name, new->counts[i]);
    return LS_OK;
}

ls_status graph_start_check_entities(const struct graph_start *start, const struct graph_schema *schema,
                                     const char *entities, atomic_llong *ticks, struct ls_error *err)
{
    const struct graph_schema *before = &start->checkpoint.schema;
    ls_status rc = LS_OK;
    for (size_t i = 0; rc == LS_OK && i < schema->type_count; i++) {
        size_t match = graph_find_type(before, schema->types[i].name);
        if (match < before->type_count)
            rc = check_type(&before->types[match], &schema->types[i], err);
    }
    if (rc == LS_OK && before->relation_ids > schema->relation_ids)
        rc = ls_fail(err, LS_INVALID, "it has %zu relations, and this run's data only %zu",
                     before->relation_ids, schema->relation_ids);
    return rc == LS_OK && start->entities ? lineage_check(schema, start->entities, entities, ticks, err) : rc;
}
