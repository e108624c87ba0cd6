/* The ranks that share memory: their barrier and their mappings. LS_PEER leaves a verdict in the watch, and
 * no text. */
#pragma once

#include "collective/watch.h"

struct mapping;
struct control;

/* The owner sets the first five fields, and `file` to -1. */
struct node {
    struct watch *watch;
    const char *folder;
    int index, size;
    const int *ranks; /* Of the members, ascending. The first is the leader. */

    struct control *control; /* NULL for a rank on its own. */
    struct mapping *mappings;
    int file;
    size_t file_bytes;
    bool written_back; /* The file is on a disk or a server. */
    uint32_t barriers; /* How many this rank has entered. */
    double spin_seconds;
    int64_t next_move_ms; /* When it may next change cores to get away from a member. */
    bool crowded;         /* More members than cores. */
};

/* How the members wait for each other while they have no barrier yet. */
struct node_meeting {
    /* *agreed stays true only if it is true for every member. */
    ls_status (*meet)(void *context, bool *agreed, struct ls_error *err);
    void *context;
};

/* Every rank of the gang meets equally often, whatever the size of its node. Close it also after a failure.
 */
LS_MUST_USE ls_status node_open(struct node *node, const struct node_meeting *meeting, struct ls_error *err);
void node_close(struct node *node);

/* Zeroed and page-aligned, until node_close. Each member pays for an equal part, in member order. */
LS_MUST_USE ls_status node_map(struct node *node, size_t bytes, void **out, struct ls_error *err);

LS_MUST_USE ls_status node_barrier(struct node *node);

void node_announce(struct node *node, struct standing standing);
/* False if `rank` is not a member, or the node is not open. */
bool node_standing(const struct node *node, int rank, struct standing *out);
