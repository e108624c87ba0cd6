/* A rank's side of leasing. It holds a fraction of a second of work, and asks for more while two thirds of
 * that are left, so it does not notice when rank 0 is slow to answer. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "worker/sync/lessor.h"
#include "worker/sync/pace.h"

enum { MOST_LEASES = 16 };
static const double ahead_seconds = 0.3, speed_memory_seconds = 1;

_Static_assert(sizeof(struct lease_request) <= SERVER_CALL_BYTES && sizeof(struct lease) <= SERVER_CALL_BYTES,
               "leases travel as calls");

struct leased {
    struct pace base;
    struct server *server;
    struct lessor *lessor; /* On rank 0. */
    int rank, ranks;
    bool any_share;

    struct server_call call;
    struct lease_request request; /* The latest. */
    bool asking;

    /* Since the last meeting. */
    int64_t since;
    struct lease leases[MOST_LEASES];
    size_t lease_count;
    int64_t held, ask_at; /* In turns. */
    int64_t meeting;      /* 0 until there is no more to be leased. */
    int slowest;
    bool urged;

    /* Sums that fade, over the time spent on turns. */
    double turns, seconds;
    double turn_began; /* 0 if none is under way. */
};

static void answer_request(void *context, int caller, const void *question, void *answer)
{
    struct lease_request request;
    memcpy(&request, question, sizeof request);
    struct lease lease = lessor_grant(context, caller, &request, clock_monotonic_seconds());
    memcpy(answer, &lease, sizeof lease);
}

static void end_turn(struct leased *pace)
{
    if (pace->turn_began == 0)
        return;
    double seconds = clock_monotonic_seconds() - pace->turn_began;
    double kept = exp(-seconds / speed_memory_seconds);
    /* A long turn stands for all of its time, and does not wipe out the turns before it any faster. */
    pace->turns = pace->turns * kept + (1 - kept) / fmax(seconds, 1e-9);
    pace->seconds = pace->seconds * kept + (1 - kept);
    pace->turn_began = 0;
}

static ls_status ask(struct leased *pace, int64_t horizon, bool urgent, struct ls_error *err)
{
    double speed = pace->seconds > 0 ? pace->turns / pace->seconds : 0;
    /* A speed is trusted only a few times as far ahead as it has been watched. */
    double ahead = fmin(ahead_seconds, 4 * pace->seconds * speed_memory_seconds);
    pace->request = (struct lease_request){
        .since = pace->since,
        .horizon = horizon,
        .held = pace->held,
        .wanted = 1 + (int64_t)(speed * ahead),
        .speed = speed,
        .urgent = urgent,
    };
    memcpy(pace->call.question, &pace->request, sizeof pace->request);
    pace->urged |= urgent;
    ls_status rc = server_call_begin(pace->server, &pace->call, err);
    pace->asking = rc == LS_OK;
    return rc;
}

static ls_status take_answer(struct leased *pace, struct ls_error *err)
{
    struct lease lease;
    pace->asking = false;
    ls_status rc = server_call_finish(pace->server, &pace->call, err);
    if (rc != LS_OK)
        return rc;
    memcpy(&lease, pace->call.answer, sizeof lease);
    if (pace->lease_count && pace->leases[pace->lease_count - 1].end == lease.begin)
        pace->leases[pace->lease_count - 1].end = lease.end;
    else if (lease.begin < lease.end)
        pace->leases[pace->lease_count++] = lease;
    pace->held += lease.end - lease.begin;
    pace->ask_at = (pace->request.held + lease.end - lease.begin) * 2 / 3;
    pace->meeting = lease.meeting;
    pace->slowest = lease.slowest;
    return LS_OK;
}

/* Returns once there is a turn to take, or a meeting. */
static ls_status await_lease(struct leased *pace, int64_t horizon, bool urgent, struct ls_error *err)
{
    int64_t began_ms = clock_monotonic_ms();
    ls_status rc = pace->asking ? take_answer(pace, err) : LS_OK;
    for (bool again = false; rc == LS_OK && !pace->held && !pace->meeting; again = true)
        if ((!again || (rc = server_pause(pace->server, pace->slowest, began_ms, err)) == LS_OK) &&
            (rc = ask(pace, horizon, urgent, err)) == LS_OK)
            rc = take_answer(pace, err);
    return rc;
}

static struct turn take_turn(struct leased *pace)
{
    int64_t number = pace->leases[0].begin++;
    if (pace->leases[0].begin == pace->leases[0].end)
        memmove(pace->leases, pace->leases + 1, --pace->lease_count * sizeof *pace->leases);
    pace->held--;
    pace->turn_began = clock_monotonic_seconds();
    return pace->any_share
               ? (struct turn){ .step = number / pace->ranks, .share = (int)(number % pace->ranks) }
               : (struct turn){ .step = number, .share = pace->rank };
}

static ls_status leased_next(struct pace *base, int64_t horizon, bool urgent, struct turn *turn,
                             struct ls_error *err)
{
    struct leased *pace = (struct leased *)base;
    ls_status rc = LS_OK;
    end_turn(pace);
    if (!pace->held)
        rc = await_lease(pace, horizon, urgent, err);
    else if (pace->asking && server_call_is_done(pace->server, &pace->call))
        rc = take_answer(pace, err);
    if (rc != LS_OK)
        return rc;
    if (!pace->held) {
        *turn = (struct turn){ .meets = true, .step = pace->meeting };
        pace->since = pace->meeting;
        pace->meeting = 0;
        pace->urged = false;
        return LS_OK;
    }
    *turn = take_turn(pace);
    bool due = pace->held <= pace->ask_at || (urgent && !pace->urged);
    bool may_ask = !pace->asking && !pace->meeting && pace->lease_count < MOST_LEASES;
    return due && may_ask ? ask(pace, horizon, urgent, err) : LS_OK;
}

static void leased_close(struct pace *base)
{
    struct leased *pace = (struct leased *)base;
    free(pace->lessor);
    free(pace);
}

struct pace *pace_leased(struct server *server, int rank, int ranks, int64_t first_step, bool any_share)
{
    struct leased *pace = memory_new(1, sizeof *pace);
    pace->base = (struct pace){ .next = leased_next, .close = leased_close };
    pace->server = server;
    pace->rank = rank;
    pace->ranks = ranks;
    pace->any_share = any_share;
    pace->since = first_step;
    if (rank == 0) {
        pace->lessor = lessor_new(ranks, any_share);
        server_set_handler(server, answer_request, pace->lessor);
    }
    return &pace->base;
}
