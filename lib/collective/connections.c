#include "collective/connections.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "collective/tcp_mesh.h"

_Static_assert((int)CONNECTIONS_PER_PAIR == (int)LANE_COUNT, "the mesh makes a connection for each lane");

static ls_status connect_all(struct mesh *mesh, const struct collective_config *config, int *blamed_rank,
                             struct ls_error *err)
{
    struct watch watch = { config->rank, config->size, config->open_timeout_ms, .signals = config->signals };
    int lost = -1;
    ls_status rc = mesh_connect(mesh, &watch, &lost, err);
    if (rc != LS_RETRY && rc != LS_PEER)
        return rc;
    if (rc == LS_RETRY) {
        *blamed_rank = lost;
        return ls_fail(err, LS_PEER, "rank %d left while others waited for it", lost);
    }
    if (watch.verdict.kind == STANDING_LEFT) {
        *blamed_rank = -1;
        return ls_fail(err, LS_PEER, "the wait for other ranks was cancelled");
    }
    *blamed_rank = watch.verdict.rank;
    return ls_fail(err, LS_PEER, "rank %d could not be reached over TCP within %g s%s", *blamed_rank,
                   (double)watch.timeout_ms / 1e3, watch.detail);
}

ls_status connections_open(const struct collective_config *gang, const char *purpose,
                           int (*sockets)[CONNECTIONS_PER_PAIR], int *blamed_rank, struct ls_error *err)
{
    for (int rank = 0; rank < gang->size; rank++)
        for (int lane = 0; lane < LANE_COUNT; lane++)
            sockets[rank][lane] = -1;
    if (gang->size == 1)
        return LS_OK;
    if (!gang->addresses && !gang->folder)
        return ls_fail(err, LS_INVALID, "several ranks need addresses, or a folder to meet in");

    struct collective_config config = *gang;
    struct mesh *mesh = NULL;
    char *name = text_format("%s %s", gang->name ? gang->name : "", purpose);
    config.name = name;
    ls_status rc = mesh_open(&config, sockets, &mesh, err);
    if (rc == LS_OK)
        rc = connect_all(mesh, &config, blamed_rank, err);
    mesh_close(mesh);
    free(name);
    for (int rank = 0; rc != LS_OK && rank < gang->size; rank++)
        for (int lane = 0; lane < LANE_COUNT; lane++) {
            if (sockets[rank][lane] >= 0)
                close(sockets[rank][lane]);
            sockets[rank][lane] = -1;
        }
    return rc;
}
