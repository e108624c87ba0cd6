/* Connects every rank with every other. */
#pragma once

#include "collective/tcp_greeting.h"
#include "collective/watch.h"

struct mesh;

/* Listens, and waits for nobody. `sockets` has a row for each rank, all -1, and is filled in as ranks are
 * reached. The caller closes what is in it. */
LS_MUST_USE ls_status mesh_open(const struct collective_config *config, int (*sockets)[LANE_COUNT],
                                struct mesh **out, struct ls_error *err);

/* Returns once all are connected. LS_PEER leaves a verdict in the watch. With LS_RETRY, rank *lost had been
 * reached and has hung up. */
LS_MUST_USE ls_status mesh_connect(struct mesh *mesh, struct watch *watch, int *lost, struct ls_error *err);

/* Stops listening. Accepts NULL. */
void mesh_close(struct mesh *mesh);
