#include "worker/graph/plan/hold_out.h"

#include <stdlib.h>

#include "base/files.h"
#include "worker/math/hash.h"

/* A writer must know its count, so each bucket is read once to count and once for each split. */
struct divider {
    const double *fractions;
    uint64_t key, counts[SPLIT_COUNT];
    bool weighted;
    enum split split;
    struct edge_writer *writer;
};

static enum split split_of(const struct divider *divider, struct bucket_id bucket, const struct edge *edge)
{
    double draw = (double)(edge_hash(divider->key, bucket, edge) >> 11) * 0x1p-53;
    if (draw < divider->fractions[SPLIT_TEST])
        return SPLIT_TEST;
    return draw < divider->fractions[SPLIT_TEST] + divider->fractions[SPLIT_VALIDATION] ? SPLIT_VALIDATION
                                                                                        : SPLIT_TRAIN;
}

static ls_status count_block(void *context, struct bucket_id bucket, struct edge *edges, size_t count,
                             struct ls_error *err)
{
    (void)err;
    struct divider *divider = context;
    for (size_t i = 0; i < count; i++) {
        divider->counts[split_of(divider, bucket, &edges[i])]++;
        divider->weighted |= edges[i].weight != 1;
    }
    return LS_OK;
}

static ls_status write_block(void *context, struct bucket_id bucket, struct edge *edges, size_t count,
                             struct ls_error *err)
{
    struct divider *divider = context;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (split_of(divider, bucket, &edges[i]) == divider->split)
            edges[kept++] = edges[i];
    return edge_writer_add(divider->writer, edges, kept, err);
}

static ls_status write_share(const struct edge_walk *walk, struct edge_set *edges, struct bucket_id bucket,
                             struct divider *divider, const char *output, struct ls_error *err)
{
    char *folder = path_resolve(output, split_names[divider->split]);
    ls_status rc = folder_make(folder, 0775, err);
    if (rc == LS_OK)
        rc = edge_writer_open(folder, bucket, divider->counts[divider->split], divider->weighted,
                              &divider->writer, err);
    free(folder);
    if (rc != LS_OK)
        return rc;
    struct ls_error later;
    rc = edge_walk_bucket(walk, edges, bucket, write_block, divider, err);
    ls_status finished = edge_writer_finish(divider->writer, rc == LS_OK ? err : &later);
    return rc == LS_OK ? finished : rc;
}

ls_status hold_out_write(const struct edge_walk *walk, struct edge_set *edges,
                         const double fractions[SPLIT_COUNT], uint64_t seed, const char *output,
                         struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (size_t i = 0; rc == LS_OK && i < edge_walk_buckets(walk); i++) {
        struct bucket_id bucket = edge_walk_bucket_id(walk, i);
        struct divider divider = { .fractions = fractions, .key = hash_mix(seed, HASH_HOLD_OUT) };
        rc = edge_walk_bucket(walk, edges, bucket, count_block, &divider, err);
        for (; rc == LS_OK && divider.split < SPLIT_COUNT; divider.split++)
            if (divider.split == SPLIT_TRAIN || fractions[divider.split] > 0)
                rc = write_share(walk, edges, bucket, &divider, output, err);
    }
    for (int split = 0; rc == LS_OK && split < SPLIT_COUNT; split++) {
        char *folder = path_resolve(output, split_names[split]);
        rc = edge_folder_sync(folder, walk->ticks, err);
        free(folder);
    }
    return rc;
}
