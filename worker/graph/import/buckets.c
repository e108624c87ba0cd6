#include "worker/graph/import/buckets.h"

#include <stdlib.h>

#include "base/memory.h"
#include "worker/graph/files/edges.h"
#include "worker/graph/import/key_sort.h"
#include "worker/math/hash.h"

/* Edges are sorted by a key of their file's number and so many random bits. */
enum { RANDOM_BITS = 40, BLOCK_EDGES = 1 << 14 };

struct buckets {
    struct workspace *workspace;
    size_t grid[SIDE_COUNT], file_count;
    uint64_t *counts; /* [file_count] */
    uint64_t seed, added;
    int shift; /* A key's pile is the bits from here up. */
    struct spool_file spool_file;
    struct spool piles[PILES];

    char *const *folders;
    bool weighted;
    struct keyed *room;
    size_t room_count;
    size_t opened; /* Files; the last is the writer's. */
    struct edge_writer *writer;
    size_t pending_count;
    struct edge pending[BLOCK_EDGES];
};

struct buckets *buckets_open(struct workspace *workspace, size_t folder_count, const size_t grid[SIDE_COUNT])
{
    struct buckets *buckets = memory_new(1, sizeof *buckets);
    buckets->workspace = workspace;
    memcpy(buckets->grid, grid, sizeof buckets->grid);
    buckets->file_count = folder_count * grid[SIDE_LHS] * grid[SIDE_RHS];
    buckets->counts = memory_new(buckets->file_count, sizeof *buckets->counts);
    buckets->seed = hash_mix(workspace->seed, HASH_ORDER);
    while ((((uint64_t)buckets->file_count << RANDOM_BITS) - 1) >> buckets->shift >= PILES)
        buckets->shift++;
    buckets->spool_file.space = &workspace->spools;
    for (size_t pile = 0; pile < PILES; pile++)
        buckets->piles[pile].file = &buckets->spool_file;
    return buckets;
}

void buckets_close(struct buckets *buckets)
{
    if (!buckets)
        return;
    struct ls_error ignored;
    if (buckets->writer) /* Only after a failure. */
        (void)!edge_writer_finish(buckets->writer, &ignored);
    for (size_t pile = 0; pile < PILES; pile++)
        spool_clear(&buckets->piles[pile]);
    spool_file_close(&buckets->spool_file);
    free(buckets->room);
    free(buckets->counts);
    free(buckets);
}

void buckets_add(struct buckets *buckets, size_t folder, struct bucket_id bucket, const struct edge *edge)
{
    uint64_t file = (folder * buckets->grid[SIDE_LHS] + bucket.sides[SIDE_LHS]) * buckets->grid[SIDE_RHS] +
                    bucket.sides[SIDE_RHS];
    struct keyed item = {
        file << RANDOM_BITS | hash_mix(buckets->seed, buckets->added++) >> (64 - RANDOM_BITS), .edge = *edge
    };
    buckets->counts[file]++;
    spool_write(&buckets->piles[item.key >> buckets->shift], &item, sizeof item);
}

static ls_status flush(struct buckets *buckets, struct ls_error *err)
{
    size_t count = buckets->pending_count;
    buckets->pending_count = 0;
    ls_status rc = workspace_tick(buckets->workspace, err);
    return rc == LS_OK && count ? edge_writer_add(buckets->writer, buckets->pending, count, err) : rc;
}

/* Finishes every file before this one, and opens it if there is one. */
static ls_status advance(struct buckets *buckets, size_t file, struct ls_error *err)
{
    size_t across = buckets->grid[SIDE_RHS], per_folder = buckets->grid[SIDE_LHS] * across;
    ls_status rc = LS_OK;
    while (rc == LS_OK && buckets->opened <= file && (rc = flush(buckets, err)) == LS_OK) {
        struct edge_writer *full = buckets->writer;
        size_t next = buckets->opened++;
        buckets->writer = NULL;
        if (full)
            rc = edge_writer_finish(full, err);
        if (rc == LS_OK && next < buckets->file_count)
            rc = edge_writer_open(buckets->folders[next / per_folder],
                                  (struct bucket_id){ { next % per_folder / across, next % across } },
                                  buckets->counts[next], buckets->weighted, &buckets->writer, err);
    }
    return rc;
}

static ls_status emit(struct buckets *buckets, const struct keyed *items, size_t count, struct ls_error *err)
{
    ls_status rc = spool_space_check(&buckets->workspace->spools, err);
    for (size_t i = 0; rc == LS_OK && i < count; i++) {
        size_t file = items[i].key >> RANDOM_BITS;
        if (file >= buckets->opened)
            rc = advance(buckets, file, err);
        else if (buckets->pending_count == BLOCK_EDGES)
            rc = flush(buckets, err);
        if (rc == LS_OK)
            buckets->pending[buckets->pending_count++] = items[i].edge;
    }
    return rc;
}

static ls_status sort_pile(struct buckets *buckets, struct spool *pile, struct ls_error *err)
{
    size_t count = pile->bytes / sizeof(struct keyed);
    if (count > buckets->room_count) {
        free(buckets->room);
        buckets->room_count = count + count / 16;
        buckets->room = memory_large(2 * buckets->room_count, sizeof *buckets->room, "shuffling edges", err);
        if (!buckets->room)
            return LS_RETRY;
    }
    struct spool_reader reader = spool_reader_open(pile, true);
    spool_read(&reader, buckets->room, count * sizeof *buckets->room);
    spool_reader_close(&reader);
    key_sort(buckets->room, buckets->room + count, count);
    return emit(buckets, buckets->room, count, err);
}

/* The pile's keys agree from the bit `shift` up. */
static ls_status write_pile(struct buckets *buckets, struct spool *pile, int shift, struct ls_error *err)
{
    if (pile->bytes == 0)
        return LS_OK;
    if (2 * pile->bytes <= buckets->workspace->pile_bytes || shift < SPLIT_BITS)
        return sort_pile(buckets, pile, err);
    struct spool_file file = { .space = &buckets->workspace->spools };
    struct spool parts[SPLITS];
    for (size_t part = 0; part < SPLITS; part++)
        parts[part] = (struct spool){ .file = &file };
    struct spool_reader reader = spool_reader_open(pile, true);
    ls_status rc = LS_OK;
    for (uint64_t i = 0; rc == LS_OK && spool_has_more(&reader); i++) {
        struct keyed item;
        spool_read(&reader, &item, sizeof item);
        spool_write(&parts[item.key >> (shift - SPLIT_BITS) & (SPLITS - 1)], &item, sizeof item);
        rc = workspace_tick_at(buckets->workspace, i, err);
    }
    spool_reader_close(&reader);
    for (size_t part = 0; part < SPLITS; part++)
        spool_seal(&parts[part]);
    for (size_t part = 0; part < SPLITS; part++) {
        if (rc == LS_OK)
            rc = write_pile(buckets, &parts[part], shift - SPLIT_BITS, err);
        spool_clear(&parts[part]);
    }
    spool_file_close(&file);
    return rc;
}

ls_status buckets_write(struct buckets *buckets, char *const *folders, bool weighted, struct ls_error *err)
{
    buckets->folders = folders;
    buckets->weighted = weighted;
    for (size_t pile = 0; pile < PILES; pile++)
        spool_seal(&buckets->piles[pile]);
    ls_status rc = LS_OK;
    for (size_t pile = 0; rc == LS_OK && pile < PILES; pile++)
        rc = write_pile(buckets, &buckets->piles[pile], buckets->shift, err);
    if (rc == LS_OK)
        rc = advance(buckets, buckets->file_count, err);
    size_t folder_count = buckets->file_count / (buckets->grid[SIDE_LHS] * buckets->grid[SIDE_RHS]);
    for (size_t i = 0; rc == LS_OK && i < folder_count; i++)
        rc = edge_folder_sync(folders[i], buckets->workspace->ticks, err);
    return rc;
}
