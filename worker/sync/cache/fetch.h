/* A read that renews copies. The owners answer it with this rank's earlier pushes and none of its later ones,
 * so it keeps those, and applies them to the answer. */
#pragma once

#include "worker/sync/cache/copies.h"

/* Updates for copies, in the form that a table applies them. */
struct update_list {
    size_t count, capacity;
    uint32_t *keys;
    float **records;
    float *updates;
};

void update_list_add(struct update_list *list, uint32_t key, float *record, const float *update,
                     size_t width);
void update_list_free(struct update_list *list);

struct fetch {
    struct fetch *next;
    const struct server_table *table;
    struct server_read read;
    bool awaited; /* Some thread is finishing it. */

    struct copy **copies;
    uint32_t *keys;
    size_t capacity;

    struct update_list later;
    struct later_push *pushes; /* Where `later` divides. */
    size_t push_count;
};

struct fetch *fetch_new(const struct server *server, size_t table, bool whole_records);
/* Accepts NULL. */
void fetch_free(struct fetch *fetch);

/* Before it begins. The copy must be in no other fetch. */
void fetch_add(struct fetch *fetch, struct copy *copy, uint32_t now_ms);
LS_MUST_USE ls_status fetch_begin(struct fetch *fetch, struct server *server, int64_t needs,
                                  struct ls_error *err);

/* Each push since it began gives it the updates of its copies, and is then ended. */
void fetch_note_update(struct fetch *fetch, struct copy *copy, const float *update);
void fetch_end_push(struct fetch *fetch, int64_t clock);

/* Once its read is finished: renews the copies and lets go of them. */
void fetch_deliver(struct fetch *fetch);
