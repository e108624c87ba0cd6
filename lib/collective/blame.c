/* What happens when a call fails. */
#include "base/clock.h"
#include "collective/gang.h"

enum { LONGEST_INQUIRY_MS = 1000, INQUIRY_PAUSE_MS = 20 };

void gang_announce(struct collective *c, struct standing standing)
{
    node_announce(&c->node, standing);
    if (c->link)
        c->link_ops->announce(c->link, standing);
}

static struct standing standing_of(struct collective *c, int rank)
{
    struct standing standing = { STANDING_PRESENT, 0 };
    if (!node_standing(&c->node, rank, &standing) && c->link)
        standing = c->link_ops->standing(c->link, rank);
    return standing;
}

/* The late rank may itself be waiting for another. It then times out at about the same moment and says for
 * whom, so the chain of suspicions ends at the one rank that says nothing. */
static struct standing inquire(struct collective *c, int suspect)
{
    int64_t deadline_ms = clock_monotonic_ms() + LS_MIN(c->watch.timeout_ms, LONGEST_INQUIRY_MS);
    gang_announce(c, (struct standing){ STANDING_SUSPECTS, suspect });
    while (clock_monotonic_ms() < deadline_ms) {
        struct standing standing = standing_of(c, suspect);
        bool names_another = standing.kind != STANDING_PRESENT && standing.rank != c->watch.rank;
        if (names_another && standing_is_gone(standing))
            return standing;
        if (names_another)
            suspect = standing.rank;
        clock_sleep_ms(INQUIRY_PAUSE_MS);
    }
    return (struct standing){ STANDING_GAVE_UP, suspect };
}

static void explain(struct collective *c, struct standing verdict, struct ls_error *err)
{
    bool cancelled = verdict.kind == STANDING_LEFT && verdict.rank == c->watch.rank;
    c->blamed_rank = cancelled ? -1 : verdict.rank;
    if (cancelled)
        ls_error_set(err, "the wait for other ranks was cancelled");
    else if (verdict.kind == STANDING_LEFT)
        ls_error_set(err, "rank %d left while others waited for it", verdict.rank);
    else
        ls_error_set(err, "rank %d did not arrive within %g s%s", verdict.rank, c->watch.timeout_ms / 1e3,
                     verdict.rank == c->watch.verdict.rank ? c->watch.detail : "");
}

ls_status gang_finish(struct collective *c, ls_status rc, struct ls_error *err)
{
    if (rc == LS_OK)
        return rc;
    struct standing verdict = { STANDING_LEFT, c->watch.rank };
    if (rc == LS_PEER) {
        verdict = c->watch.verdict;
        if (verdict.kind == STANDING_SUSPECTS)
            verdict = inquire(c, verdict.rank);
        explain(c, verdict, err);
    }
    gang_announce(c, verdict);
    c->failed = true;
    return rc;
}
