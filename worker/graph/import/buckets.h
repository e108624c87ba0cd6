/* Writes edges into their buckets in a random order, in bounded memory. The order depends on the seed and on
 * the order of adding, and not on the bound. */
#pragma once

#include "worker/graph/import/workspace.h"
#include "worker/graph/schema.h"

enum { BUCKETS_MOST_FOLDERS = 64 };

struct buckets;

/* Borrows `workspace`. */
struct buckets *buckets_open(struct workspace *workspace, size_t folder_count, const size_t grid[SIDE_COUNT]);
void buckets_close(struct buckets *buckets); /* Accepts NULL. */

void buckets_add(struct buckets *buckets, size_t folder, struct bucket_id bucket, const struct edge *edge);
/* Once, into folders that exist. Empty buckets get a file too, as PyTorch-BigGraph needs. */
LS_MUST_USE ls_status buckets_write(struct buckets *buckets, char *const *folders, bool weighted,
                                    struct ls_error *err);
