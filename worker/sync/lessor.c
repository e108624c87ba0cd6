#include "worker/sync/lessor.h"

#include <math.h>

#include "base/memory.h"

struct tenant {
    double speed, seen_seconds;
    int64_t held, wanted; /* When it was last seen. */
    int64_t leased;       /* In this round. */
    bool dismissed;       /* It knows the meeting. */
};

struct lessor {
    int ranks;
    bool any_share;
    int64_t since, meeting;
    bool announced; /* Some rank knows the meeting, so it stays where it is. */
    int64_t next;   /* The first turn that no rank has been given. */
    struct tenant tenants[];
};

struct lessor *lessor_new(int ranks, bool any_share)
{
    struct lessor *lessor = memory_new(1, sizeof *lessor + (size_t)ranks * sizeof *lessor->tenants);
    lessor->ranks = ranks;
    lessor->any_share = any_share;
    lessor->since = -1;
    return lessor;
}

static int64_t turns_per_step(const struct lessor *lessor)
{
    return lessor->any_share ? lessor->ranks : 1;
}

static void begin_round(struct lessor *lessor, const struct lease_request *request)
{
    lessor->since = request->since;
    lessor->meeting = LS_MAX(request->horizon, request->since + 1);
    lessor->announced = false;
    lessor->next = request->since * turns_per_step(lessor);
    for (int rank = 0; rank < lessor->ranks; rank++) {
        struct tenant *tenant = &lessor->tenants[rank];
        tenant->held = tenant->leased = 0;
        tenant->dismissed = false;
    }
}

/* The ranks other than one that still ask for work. */
struct others {
    double speed, fastest, held;
};

static struct others survey(const struct lessor *lessor, const struct tenant *own)
{
    struct others others = { 0 };
    for (const struct tenant *other = lessor->tenants; other < lessor->tenants + lessor->ranks; other++) {
        if (other == own || other->dismissed)
            continue;
        double speed = other->speed > 0 ? other->speed : own->speed;
        others.speed += speed;
        others.fastest = fmax(others.fastest, speed);
        others.held += fmax(0, (double)other->held - speed * (own->seen_seconds - other->seen_seconds));
    }
    return others;
}

/* A rank holds only a part of what it could do before all are done, so that a wrong speed can be made up for.
 * The part is smaller for a slow rank, since more is lost by waiting for it. */
static int64_t due_turns(const struct tenant *own, struct others others, int64_t left)
{
    if (own->speed <= 0)
        return !own->held;
    double fair = ((double)(left + own->held) + others.held) * own->speed / (own->speed + others.speed);
    double part = 0.5 + 0.25 * own->speed / fmax(own->speed, others.fastest);
    int64_t holds = LS_MAX(1, LS_MIN(own->wanted, (int64_t)(fair * part)));
    return LS_MAX(0, holds - own->held);
}

static struct lease lease_any(struct lessor *lessor, struct tenant *own)
{
    int64_t left = lessor->meeting * lessor->ranks - lessor->next;
    struct others others = survey(lessor, own);
    /* The others would be done with all of it before this rank was with one more turn. Each gets one turn in
     * a round nonetheless, or a speed that was once low would never be measured again. */
    bool too_slow = own->leased && own->speed > 0 && own->speed < others.fastest &&
                    ((double)left + others.held) * own->speed < others.speed;
    int64_t count = too_slow ? 0 : LS_MIN(left, due_turns(own, others, left));
    struct lease lease = { .begin = lessor->next, .end = lessor->next + count };
    lessor->next = lease.end;
    own->dismissed = too_slow || count == left;
    return lease;
}

/* All ranks may go up to one step, so none lacks a lease for a step that another waits for under a staleness
 * bound. That step is never far from the slowest rank, or a meeting could be minutes away. Running further
 * ahead would gain nothing, since the slowest has all its own shares to do. */
static struct lease lease_own(struct lessor *lessor, struct tenant *own)
{
    struct lease lease = { .begin = lessor->since + own->leased };
    int64_t reach = INT64_MAX;
    for (int rank = 0; rank < lessor->ranks; rank++) {
        const struct tenant *tenant = &lessor->tenants[rank];
        int64_t step = lessor->since + tenant->leased - tenant->held + 2 + tenant->wanted * 3 / 2;
        if (step < reach) {
            reach = step;
            lease.slowest = rank;
        }
    }
    lease.end = lessor->next = LS_MIN(lessor->meeting, LS_MAX(lessor->next, reach));
    own->dismissed = lease.end == lessor->meeting;
    return lease;
}

struct lease lessor_grant(struct lessor *lessor, int rank, const struct lease_request *request,
                          double now_seconds)
{
    struct tenant *own = &lessor->tenants[rank];
    if (request->since > lessor->since)
        begin_round(lessor, request);
    if (request->urgent && !lessor->announced) {
        int64_t turns = turns_per_step(lessor);
        lessor->meeting = LS_MAX(lessor->since + 1, (lessor->next + turns - 1) / turns);
    }
    own->speed = request->speed;
    own->seen_seconds = now_seconds;
    own->held = request->held;
    own->wanted = request->wanted;
    struct lease lease = lessor->any_share ? lease_any(lessor, own) : lease_own(lessor, own);
    own->held += lease.end - lease.begin;
    own->leased += lease.end - lease.begin;
    lessor->announced |= own->dismissed;
    lease.meeting = own->dismissed ? lessor->meeting : 0;
    return lease;
}
