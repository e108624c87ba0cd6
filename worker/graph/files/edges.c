#include "worker/graph/files/edges.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "worker/graph/files/array_writer.h"
#include "worker/graph/files/locator.h"

enum { BLOCK_EDGES = 4096 };
enum { EDGE_RELATION = SIDE_COUNT, EDGE_WEIGHT, EDGE_ARRAYS };
static const char *const array_names[EDGE_ARRAYS] = { "lhs", "rhs", "rel", "weight" };

struct edge_file {
    char *path;
    uint64_t bytes, count;
    struct array arrays[EDGE_ARRAYS];
    struct edge_file *next; /* Of the same bucket, in a later folder. */
};

struct edge_set {
    const struct graph_schema *schema;
    struct edge_file **buckets;
    uint64_t total;
};

static struct edge_file **files_of(const struct edge_set *set, struct bucket_id bucket)
{
    return &set->buckets[bucket.sides[SIDE_LHS] * set->schema->grid[SIDE_RHS] + bucket.sides[SIDE_RHS]];
}

static char *bucket_path(const char *folder, struct bucket_id bucket)
{
    return text_format("%s/edges_%zu_%zu.h5", folder, bucket.sides[SIDE_LHS], bucket.sides[SIDE_RHS]);
}

/* False for a stray file, such as the edges_0_0.tmp.h5 of an import that was stopped. */
static bool parse_bucket(const char *path, struct bucket_id *bucket)
{
    const char *name = strrchr(path, '/');
    char *end;
    bucket->sides[SIDE_LHS] = strtoul(name + strlen("/edges_"), &end, 10);
    bucket->sides[SIDE_RHS] = *end ? strtoul(end + 1, NULL, 10) : 0;
    char *expected = bucket_path("", *bucket);
    bool same = text_equal(name, expected);
    free(expected);
    return same;
}

static ls_status check_forms(const struct array arrays[EDGE_ARRAYS], struct ls_error *err)
{
    for (int i = 0; i < EDGE_ARRAYS; i++) {
        const struct array_form *form = &arrays[i].form;
        char shape[ARRAY_SHAPE_SIZE];
        if (form->type == ARRAY_ABSENT && i == EDGE_WEIGHT)
            continue;
        if (form->type == ARRAY_ABSENT)
            return ls_fail(err, LS_INVALID, "has no dataset \"%s\"", array_names[i]);
        if (form->axes != 1)
            return ls_fail(err, LS_INVALID, "dataset \"%s\" has the shape %s, and must have one axis",
                           array_names[i], array_shape_text(shape, form));
        if (i != EDGE_WEIGHT && !array_is_integral(form) && form->shape[0] > 0)
            return ls_fail(err, LS_INVALID, "dataset \"%s\" must hold integers", array_names[i]);
        if (form->shape[0] != arrays[0].form.shape[0])
            return ls_fail(err, LS_INVALID, "dataset \"%s\" has %" PRIu64 " values, but \"lhs\" has %" PRIu64,
                           array_names[i], form->shape[0], arrays[0].form.shape[0]);
    }
    return LS_OK;
}

static ls_status add_file(struct edge_set *set, struct locator *locator, const char *path,
                          struct bucket_id bucket, struct ls_error *err)
{
    const size_t *grid = set->schema->grid;
    if (bucket.sides[SIDE_LHS] >= grid[SIDE_LHS] || bucket.sides[SIDE_RHS] >= grid[SIDE_RHS])
        return ls_fail(err, LS_INVALID,
                       "is outside the model's %zu by %zu buckets: its folder has more partitions",
                       grid[SIDE_LHS], grid[SIDE_RHS]);
    struct located_file located = { .path = path };
    ls_status rc = array_file_open(path, &located.fd, &located.bytes, err);
    if (rc != LS_OK)
        return rc;
    struct edge_file **last = files_of(set, bucket), *file = memory_new(1, sizeof *file);
    while (*last)
        last = &(*last)->next;
    *last = file;
    *file = (struct edge_file){ .path = memory_string(path), .bytes = located.bytes };
    rc = locator_find(locator, &located, array_names, EDGE_ARRAYS, file->arrays, err);
    close(located.fd);
    file->count = file->arrays[0].form.shape[0];
    set->total += file->count;
    return rc == LS_OK ? check_forms(file->arrays, err) : rc;
}

static ls_status add_folder(struct edge_set *set, struct locator *locator, const char *folder,
                            struct ls_error *err)
{
    glob_t found;
    size_t added = 0;
    ls_status rc = folder_find(folder, "edges_*_*.h5", &found, err);
    for (size_t i = 0; rc == LS_OK && i < found.gl_pathc; i++) {
        struct bucket_id bucket;
        if (!parse_bucket(found.gl_pathv[i], &bucket))
            continue;
        added++;
        if ((rc = add_file(set, locator, found.gl_pathv[i], bucket, err)) != LS_OK)
            ls_error_prefix(err, "%s", found.gl_pathv[i]);
    }
    globfree(&found);
    if (rc == LS_OK && !added)
        return ls_fail(err, LS_INVALID, "%s: %s", folder,
                       file_exists(folder) ? "has no edges_L_R.h5, so it is no folder of edges"
                                           : "no such folder");
    return rc;
}

ls_status edge_set_open(const struct graph_schema *schema, const char *const *folders, size_t count,
                        struct edge_set **out, struct ls_error *err)
{
    struct edge_set *set = memory_new(1, sizeof *set);
    set->schema = schema;
    set->buckets = memory_new(schema->grid[SIDE_LHS] * schema->grid[SIDE_RHS], sizeof(struct edge_file *));
    struct locator locator = { 0 };
    ls_status rc = LS_OK;
    for (size_t i = 0; rc == LS_OK && i < count; i++)
        rc = add_folder(set, &locator, folders[i], err);
    locator_stop(&locator);
    if (rc == LS_OK)
        *out = set;
    else
        edge_set_close(set);
    return rc;
}

void edge_set_close(struct edge_set *set)
{
    if (!set)
        return;
    for (size_t i = 0; i < set->schema->grid[SIDE_LHS] * set->schema->grid[SIDE_RHS]; i++)
        for (struct edge_file *file = set->buckets[i], *next; file; file = next) {
            next = file->next;
            for (int k = 0; k < EDGE_ARRAYS; k++)
                array_free(&file->arrays[k]);
            free(file->path);
            free(file);
        }
    free(set->buckets);
    free(set);
}

uint64_t edge_set_total(const struct edge_set *set)
{
    return set->total;
}

uint64_t edge_set_count(const struct edge_set *set, struct bucket_id bucket)
{
    uint64_t count = 0;
    for (const struct edge_file *file = *files_of(set, bucket); file; file = file->next)
        count += file->count;
    return count;
}

struct block {
    int64_t indices[EDGE_WEIGHT][BLOCK_EDGES];
    float weights[BLOCK_EDGES];
};

static ls_status take_edge(const struct graph_schema *schema, struct bucket_id bucket,
                           const struct block *block, size_t at, struct edge *out, struct ls_error *err)
{
    int64_t id = block->indices[EDGE_RELATION][at];
    if ((uint64_t)id >= schema->relation_ids)
        return ls_fail(err, LS_INVALID, "rel is %" PRId64 ", but there are %zu relations", id,
                       schema->relation_ids);
    for (int side = 0; side < SIDE_COUNT; side++) {
        size_t type = graph_relation(schema, (size_t)id)->types[side];
        size_t partition = graph_partition(schema, type, bucket.sides[side]);
        int64_t offset = block->indices[side][at];
        if ((uint64_t)offset >= schema->types[type].counts[partition])
            return ls_fail(err, LS_INVALID,
                           "%s is %" PRId64 ", but partition %zu of \"%s\" has %" PRIu32 " entities",
                           array_names[side], offset, partition, schema->types[type].name,
                           schema->types[type].counts[partition]);
        out->ends[side] = (uint32_t)offset;
    }
    out->relation = (uint32_t)id;
    out->weight = block->weights[at];
    if (!(out->weight >= 0 && out->weight < INFINITY))
        return ls_fail(err, LS_INVALID, "weight is %g, and must be finite and not negative",
                       (double)out->weight);
    return LS_OK;
}

static ls_status read_block(int fd, const struct edge_file *file, uint64_t first, size_t count,
                            struct block *block, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (int i = 0; rc == LS_OK && i < EDGE_WEIGHT; i++)
        rc = array_read_integers(fd, &file->arrays[i], first, count, block->indices[i], err);
    if (rc == LS_OK && file->arrays[EDGE_WEIGHT].form.type != ARRAY_ABSENT)
        return array_read_floats(fd, &file->arrays[EDGE_WEIGHT], first, count, block->weights, err);
    for (size_t i = 0; i < count; i++)
        block->weights[i] = 1;
    return rc;
}

/* A file is open only during a read, because a set can have more files than a process may open. */
static ls_status read_file(const struct graph_schema *schema, const struct edge_file *file,
                           struct bucket_id bucket, uint64_t first, size_t count, struct edge *out,
                           struct ls_error *err)
{
    int fd;
    uint64_t bytes;
    ls_status rc = array_file_open(file->path, &fd, &bytes, err);
    if (rc != LS_OK)
        return rc;
    if (bytes != file->bytes)
        rc = ls_fail(err, LS_INVALID, "has changed since it was opened");
    struct block block;
    for (size_t done = 0; rc == LS_OK && done < count; done += BLOCK_EDGES) {
        size_t part = LS_MIN(count - done, BLOCK_EDGES);
        rc = read_block(fd, file, first + done, part, &block, err);
        for (size_t i = 0; rc == LS_OK && i < part; i++)
            if ((rc = take_edge(schema, bucket, &block, i, &out[done + i], err)) != LS_OK)
                ls_error_prefix(err, "edge %" PRIu64, first + done + i);
    }
    close(fd);
    return rc;
}

ls_status edge_set_read(struct edge_set *set, struct bucket_id bucket, uint64_t first, size_t count,
                        struct edge *out, struct ls_error *err)
{
    for (const struct edge_file *file = *files_of(set, bucket); file && count; file = file->next) {
        uint64_t skipped = LS_MIN(first, file->count), part = LS_MIN(count, file->count - skipped);
        ls_status rc = part ? read_file(set->schema, file, bucket, skipped, part, out, err) : LS_OK;
        if (rc != LS_OK)
            return ls_wrap(err, rc, "%s", file->path);
        first -= skipped;
        count -= part;
        out += part;
    }
    if (count)
        return ls_fail(err, LS_INVALID, "bucket (%zu, %zu) has only %" PRIu64 " edges",
                       bucket.sides[SIDE_LHS], bucket.sides[SIDE_RHS], edge_set_count(set, bucket));
    return LS_OK;
}

struct edge_writer {
    struct array_writer *arrays;
    bool weighted;
};

ls_status edge_writer_open(const char *folder, struct bucket_id bucket, uint64_t count, bool weighted,
                           struct edge_writer **out, struct ls_error *err)
{
    struct array_plan arrays[EDGE_ARRAYS];
    for (int i = 0; i < EDGE_ARRAYS; i++)
        arrays[i] = (struct array_plan){ array_names[i],
                                         { i == EDGE_WEIGHT ? ARRAY_FLOAT32 : ARRAY_INT64, 1, { count } },
                                         NULL };
    const struct array_file_plan plan = { .arrays = arrays,
                                          .array_count = weighted ? EDGE_ARRAYS : EDGE_WEIGHT };
    struct edge_writer writer = { .weighted = weighted };
    char *path = bucket_path(folder, bucket);
    ls_status rc = array_writer_open(path, &plan, &writer.arrays, err);
    free(path);
    if (rc == LS_OK) {
        *out = memory_new(1, sizeof writer);
        **out = writer;
    }
    return rc;
}

ls_status edge_writer_add(struct edge_writer *writer, const struct edge *edges, size_t count,
                          struct ls_error *err)
{
    struct block block;
    ls_status rc = LS_OK;
    for (size_t done = 0; rc == LS_OK && done < count; done += BLOCK_EDGES) {
        size_t part = LS_MIN(count - done, BLOCK_EDGES);
        for (size_t i = 0; i < part; i++) {
            const struct edge *edge = &edges[done + i];
            block.indices[SIDE_LHS][i] = edge->ends[SIDE_LHS];
            block.indices[SIDE_RHS][i] = edge->ends[SIDE_RHS];
            block.indices[EDGE_RELATION][i] = edge->relation;
            block.weights[i] = edge->weight;
        }
        for (size_t i = 0; rc == LS_OK && i < EDGE_WEIGHT; i++)
            rc = array_writer_add(writer->arrays, i, block.indices[i], part, err);
        if (rc == LS_OK && writer->weighted)
            rc = array_writer_add(writer->arrays, EDGE_WEIGHT, block.weights, part, err);
    }
    return rc;
}

ls_status edge_writer_finish(struct edge_writer *writer, struct ls_error *err)
{
    ls_status rc = array_writer_finish(writer->arrays, LS_OK, false, err);
    free(writer);
    return rc;
}

static bool write_out(const char *path, bool waits, atomic_llong *ticks)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    if (!waits)
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    bool good = !waits || fsync(fd) == 0;
    if (ticks)
        atomic_fetch_add(ticks, 1);
    return close(fd) == 0 && good;
}

ls_status edge_folder_sync(const char *folder, atomic_llong *ticks, struct ls_error *err)
{
    glob_t found;
    ls_status rc = folder_find(folder, "edges_*_*.h5", &found, err);
    /* With all of them under way first, one commit of the file system's journal covers them. */
    for (int waits = 0; waits < 2; waits++)
        for (size_t i = 0; rc == LS_OK && i < found.gl_pathc; i++)
            if (!write_out(found.gl_pathv[i], waits, ticks))
                rc = ls_fail(err, LS_IO, "write %s: %m", found.gl_pathv[i]);
    globfree(&found);
    if (rc == LS_OK)
        write_out(folder, true, NULL); /* Some shared file systems cannot sync a folder, and need not. */
    return rc;
}
