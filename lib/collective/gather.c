/* The small exchanges of opening, before anyone knows the placement. */
#include "collective/gang.h"

enum { MOST_TO_ASK_DIRECTLY = 8 };

static ls_status exchange(struct collective *c, int sends, int receives, struct ls_error *err)
{
    c->round.send_count = sends;
    c->round.receive_count = receives;
    return c->link_ops->exchange(c->link, &c->round, err);
}

/* Two rounds, but with parcels in proportion to the ranks and not to their square. */
static ls_status relay_through_first(struct collective *c, char *all, size_t length, struct ls_error *err)
{
    int rank = c->watch.rank, others = c->watch.size - 1;
    size_t total = c->watch.size * length;
    if (rank > 0) {
        c->round.sends[0] = (struct parcel){ 0, 0, length, length, all + rank * length, 0 };
        c->round.receives[0] = (struct parcel){ 0, 0, total, total, all, 0 };
    }
    for (int peer = 1; rank == 0 && peer <= others; peer++) {
        c->round.receives[peer - 1] = (struct parcel){ peer, 0, length, length, all + peer * length, 0 };
        c->round.sends[peer - 1] = (struct parcel){ peer, 0, total, total, all, 0 };
    }
    int inward = rank == 0 ? others : 0, outward = rank > 0;
    ls_status rc = exchange(c, outward, inward, err);
    return rc == LS_OK ? exchange(c, inward, outward, err) : rc;
}

ls_status gang_gather(struct collective *c, void *all, size_t length, struct ls_error *err)
{
    int rank = c->watch.rank, size = c->watch.size;
    char *bytes = all;
    if (size == 1)
        return LS_OK;
    /* The first is always direct, so that each rank sees for itself who has not come. */
    if (c->all_came && size > MOST_TO_ASK_DIRECTLY)
        return relay_through_first(c, bytes, length, err);
    for (int i = 0; i < size - 1; i++) {
        int peer = (rank + 1 + i) % size;
        c->round.sends[i] = (struct parcel){ peer, 0, length, length, bytes + rank * length, 0 };
        c->round.receives[i] = (struct parcel){ peer, 0, length, length, bytes + peer * length, 0 };
    }
    ls_status rc = exchange(c, size - 1, size - 1, err);
    c->all_came = rc == LS_OK;
    return rc;
}
