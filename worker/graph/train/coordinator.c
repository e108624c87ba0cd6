#include "worker/graph/train/coordinator.h"

#include <string.h>

#include "base/memory.h"

struct client {
    struct tally tally;
    int64_t ticks, progressed_ms;
    int stretches, partitions; /* That it holds. */
    bool blocked;              /* When it last asked. */
    int64_t asked_at;          /* `changes` by then. */
};

struct coordinator {
    struct schedule *schedule;
    size_t grid[SIDE_COUNT];
    int ranks;
    int64_t versions[GRAPH_MOST_PARTITIONS];
    bool held[GRAPH_MOST_PARTITIONS];

    int64_t round, next_step;
    int64_t changes; /* To the schedule or the horizon. */
    int stretches;   /* That are out. */
    bool winding_up;
    struct client clients[];
};

struct coordinator *coordinator_new(struct schedule *schedule, const size_t grid[SIDE_COUNT], int ranks)
{
    struct coordinator *coordinator =
        memory_new(1, sizeof *coordinator + (size_t)ranks * sizeof *coordinator->clients);
    coordinator->schedule = schedule;
    memcpy(coordinator->grid, grid, sizeof coordinator->grid);
    coordinator->ranks = ranks;
    coordinator->round = -1;
    return coordinator;
}

static void begin_round(struct coordinator *coordinator, int64_t round, int64_t now_ms)
{
    coordinator->round = round;
    coordinator->next_step = schedule_step(coordinator->schedule);
    coordinator->winding_up = false;
    coordinator->changes++;
    for (struct client *client = coordinator->clients; client < coordinator->clients + coordinator->ranks;
         client++) {
        client->tally = (struct tally){ 0 };
        client->progressed_ms = now_ms;
    }
}

static void take_in(struct coordinator *coordinator, int rank, const struct work_report *report,
                    int64_t now_ms)
{
    struct client *client = &coordinator->clients[rank];
    if (report->tally.batches != client->tally.batches || report->ticks != client->ticks)
        client->progressed_ms = now_ms;
    client->tally = report->tally;
    client->ticks = report->ticks;
    coordinator->changes += report->finishes || report->release_count;
    if (report->finishes) {
        schedule_finish(coordinator->schedule, rank, report->done);
        client->stretches--;
        coordinator->stretches--;
    }
    for (size_t i = 0; i < LS_MIN(report->release_count, REPORT_MOST_RELEASES); i++) {
        size_t partition = report->releases[i].partition % GRAPH_MOST_PARTITIONS;
        coordinator->versions[partition] = report->releases[i].version;
        coordinator->held[partition] = false;
        client->partitions--;
        schedule_release(coordinator->schedule, rank, partition);
    }
}

static void hand_out(struct coordinator *coordinator, int rank, int64_t horizon, int64_t now_ms,
                     struct work_reply *reply)
{
    struct client *client = &coordinator->clients[rank];
    /* A blocked rank asks every few milliseconds, and a search in vain goes through every bucket. */
    bool in_vain = client->blocked && client->asked_at == coordinator->changes;
    reply->answer =
        in_vain ? SCHEDULE_BLOCKED : schedule_take(coordinator->schedule, rank, horizon, &reply->stretch);
    client->asked_at = coordinator->changes;
    client->blocked = reply->answer == SCHEDULE_BLOCKED;
    if (reply->answer != SCHEDULE_GIVEN)
        return;
    reply->first_step = coordinator->next_step;
    coordinator->next_step += (int64_t)reply->stretch.count;
    coordinator->changes++;
    coordinator->stretches++;
    client->stretches++;
    client->progressed_ms = now_ms;
    for (int side = 0; side < SIDE_COUNT; side++) {
        size_t partition = reply->stretch.bucket.sides[side];
        if (coordinator->grid[side] == 1)
            continue;
        reply->versions[side] = coordinator->versions[partition];
        client->partitions += !coordinator->held[partition];
        coordinator->held[partition] = true;
    }
}

static struct tally sum_tallies(const struct coordinator *coordinator)
{
    struct tally sum = { 0 };
    for (const struct client *client = coordinator->clients;
         client < coordinator->clients + coordinator->ranks; client++)
        tally_add(&sum, client->tally);
    return sum;
}

/* Once all steps are handed out, a rank that only holds partitions keeps nobody waiting. */
static void name_awaited(const struct coordinator *coordinator, int asker, bool partitions_matter,
                         int64_t now_ms, struct work_reply *reply)
{
    reply->awaited = -1;
    for (int rank = 0; rank < coordinator->ranks; rank++) {
        const struct client *client = &coordinator->clients[rank];
        bool holds_work = client->stretches > 0 || (partitions_matter && client->partitions > 0);
        if (rank != asker && holds_work &&
            (reply->awaited < 0 || now_ms - client->progressed_ms > reply->quiet_ms)) {
            reply->awaited = rank;
            reply->quiet_ms = now_ms - client->progressed_ms;
        }
    }
}

struct work_reply coordinator_answer(struct coordinator *coordinator, int rank,
                                     const struct work_report *report, int64_t now_ms)
{
    struct work_reply reply = { .answer = SCHEDULE_SPENT };
    if (report->round > coordinator->round)
        begin_round(coordinator, report->round, now_ms);
    take_in(coordinator, rank, report, now_ms);
    reply.tally = sum_tallies(coordinator);
    /* Each meeting is at a later step than the one before, so that no two checkpoints have one name. */
    coordinator->winding_up |= report->urgent && reply.tally.batches > 0;
    if (report->asks && !coordinator->winding_up)
        hand_out(coordinator, rank, report->horizon, now_ms, &reply);
    for (int other = 0; other < coordinator->ranks; other++)
        reply.others_are_blocked |= other != rank && coordinator->clients[other].blocked;
    bool all_given = coordinator->winding_up || coordinator->next_step >= report->horizon;
    reply.order = all_given && !coordinator->stretches ? ORDER_MEET
                  : coordinator->winding_up            ? ORDER_WIND_UP
                                                       : ORDER_GO_ON;
    name_awaited(coordinator, rank, !all_given, now_ms, &reply);
    return reply;
}
