/* The ranks that share memory: their barrier and their mappings. LS_PEER leaves a verdict in the watch, and
 * no text. */
#pragma once

#include "collective/watch.h"

struct mapping;
struct control;

/* Starts zeroed but for the first five fields. */
struct node {
    struct watch *watch;
    const char *folder;
    int index, size;
    const int *ranks; /* Of the members, ascending. The first is the leader. */

    struct control *control; /* NULL for a rank on its own. */
    struct mapping *mappings;
    uint32_t barriers; /* How many this rank has entered. */
    double spin_seconds;
    bool crowded; /* More members than cores. */
};

/* Waits for the members by other means, while they have no barrier yet. */
typedef ls_status node_meeting(void *context, struct ls_error *err);

/* Every rank of the gang calls `meet` equally often, whatever the size of its node. */
LS_MUST_USE ls_status node_open(struct node *node, node_meeting *meet, void *context, struct ls_error *err);
void node_close(struct node *node);

/* Zeroed and page-aligned, until node_close. Each member pays for an equal part, in member order. */
LS_MUST_USE ls_status node_map(struct node *node, size_t bytes, void **out, struct ls_error *err);

LS_MUST_USE ls_status node_barrier(struct node *node);

void node_announce(struct node *node, struct standing standing);
/* False if `rank` is not a member, or the node is not open. */
bool node_standing(const struct node *node, int rank, struct standing *out);
