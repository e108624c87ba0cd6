#include "worker/graph/rank/translate.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/files.h"
#include "base/memory.h"
#include "worker/graph/rank/scan.h"

enum { MOST_QUOTED_BYTES = 120 };

/* Its ends are tickets until the names have been looked up. */
struct pending_edge {
    struct edge edge;
    uint32_t bucket;
};

/* Each batch becomes a folder of its own. */
struct translator {
    struct naming *naming;
    const char *folder;
    uint64_t most_bytes;
    struct translation *out;
    struct pending_edge *edges;
    size_t count, capacity;
    char **folders;
    size_t folder_count;
    ls_status failure; /* Of a batch, which is not the fault of the line that ended it. */
    struct ls_error error;
};

static void leave_out(struct translator *t, const char *kind, struct string name)
{
    if (t->out->unknown++ > 0)
        return;
    char *text = text_format("the %s \"%.*s\"", kind, (int)LS_MIN(name.length, MOST_QUOTED_BYTES), name.data);
    TEXT_COPY(t->out->example, text);
    text_disarm(t->out->example);
    free(text);
}

static bool resolve(struct translator *t, struct pending_edge *pending)
{
    const struct graph_schema *schema = t->naming->schema;
    pending->bucket = 0;
    for (int side = 0; side < SIDE_COUNT; side++) {
        size_t type = graph_relation(schema, pending->edge.relation)->types[side];
        const struct word *word = naming_redeem(t->naming, type, pending->edge.ends[side]);
        if (word->value == ENTITY_NONE) {
            leave_out(t, "entity", (struct string){ word->text, word->length });
            return false;
        }
        pending->edge.ends[side] = entity_offset(word->value);
        pending->bucket = (uint32_t)(pending->bucket * GRAPH_MOST_PARTITIONS + entity_partition(word->value));
    }
    return true;
}

static ls_status write_bucket(const char *folder, const struct pending_edge *edges, size_t count,
                              struct ls_error *err)
{
    struct bucket_id bucket = { { edges->bucket / GRAPH_MOST_PARTITIONS,
                                  edges->bucket % GRAPH_MOST_PARTITIONS } };
    struct edge_writer *writer;
    ls_status rc = edge_writer_open(folder, bucket, count, false, &writer, err);
    if (rc != LS_OK)
        return rc;
    struct edge block[SCAN_BLOCK_EDGES];
    for (size_t done = 0; rc == LS_OK && done < count; done += SCAN_BLOCK_EDGES) {
        size_t part = LS_MIN(count - done, SCAN_BLOCK_EDGES);
        for (size_t i = 0; i < part; i++)
            block[i] = edges[done + i].edge;
        rc = edge_writer_add(writer, block, part, err);
    }
    struct ls_error later;
    ls_status finished = edge_writer_finish(writer, rc == LS_OK ? err : &later);
    return rc == LS_OK ? finished : rc;
}

static int compare_buckets(const void *a, const void *b)
{
    return entity_compare(((const struct pending_edge *)a)->bucket, ((const struct pending_edge *)b)->bucket);
}

static ls_status write_batch(struct translator *t, struct ls_error *err)
{
    ls_status rc = naming_look_up(t->naming, err);
    size_t kept = 0;
    for (size_t i = 0; rc == LS_OK && i < t->count; i++)
        if (resolve(t, &t->edges[i]))
            t->edges[kept++] = t->edges[i];
    naming_forget(t->naming);
    t->count = 0;
    if (kept == 0)
        return rc;
    qsort(t->edges, kept, sizeof *t->edges, compare_buckets);
    char *folder = text_format("%s/%zu", t->folder, t->folder_count);
    t->folders = memory_resize(t->folders, t->folder_count + 1, sizeof folder);
    t->folders[t->folder_count++] = folder;
    rc = folder_make(folder, 0700, err);
    for (size_t begin = 0, end = 0; rc == LS_OK && begin < kept; begin = end) {
        while (end < kept && t->edges[end].bucket == t->edges[begin].bucket)
            end++;
        rc = write_bucket(folder, t->edges + begin, end - begin, err);
    }
    return rc;
}

static ls_status take_edge(void *context, const struct named_edge *named, struct ls_error *err)
{
    struct translator *t = context;
    const struct graph_schema *schema = t->naming->schema;
    struct edge edge = { .weight = 1 };
    if (!naming_find_relation(t->naming, named->relation, &edge.relation)) {
        if (!named->relation.data)
            return ls_fail(err, LS_INVALID, "names no relation, but the model has %zu", schema->relation_ids);
        leave_out(t, "relation", named->relation);
        return LS_OK;
    }
    for (int side = 0; side < SIDE_COUNT; side++)
        edge.ends[side] =
            naming_want(t->naming, graph_relation(schema, edge.relation)->types[side], named->ends[side]);
    if (t->count == t->capacity) {
        t->capacity = LS_MAX(2 * t->capacity, SCAN_BLOCK_EDGES);
        t->edges = memory_resize(t->edges, t->capacity, sizeof *t->edges);
    }
    t->edges[t->count++].edge = edge;
    /* Twice the edges, to sort them. */
    if (t->naming->wanted_bytes + 2 * t->count * sizeof *t->edges >= t->most_bytes ||
        t->count == INT32_MAX / 2)
        t->failure = write_batch(t, &t->error);
    if (t->failure != LS_OK)
        *err = t->error;
    return t->failure;
}

ls_status translate_edges(struct naming *naming, const struct edge_list *list, const char *folder,
                          uint64_t most_bytes, struct translation *out, cJSON *notes, struct ls_error *err)
{
    *out = (struct translation){ 0 };
    struct translator t = { .naming = naming, .folder = folder, .most_bytes = most_bytes, .out = out };
    ls_status rc = edge_list_read(list, take_edge, &t, notes, err);
    if (t.failure != LS_OK)
        *err = t.error;
    if (rc == LS_OK)
        rc = write_batch(&t, err);
    free(t.edges);
    if (rc == LS_OK && t.folder_count > 0)
        rc = edge_set_open(naming->schema, (const char *const *)t.folders, t.folder_count, &out->edges, err);
    for (size_t i = 0; i < t.folder_count; i++)
        free(t.folders[i]);
    free(t.folders);
    return rc;
}
