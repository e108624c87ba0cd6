#include "worker/graph/train/stretches.h"

#include <string.h>

enum { LOOK_EVERY_MS = 10 };

_Static_assert(sizeof(struct work_report) <= SERVER_CALL_BYTES &&
                   sizeof(struct work_reply) <= SERVER_CALL_BYTES,
               "reports and replies travel as calls");

void stretch_answer_call(void *context, int caller, const void *question, void *answer)
{
    struct work_report report;
    memcpy(&report, question, sizeof report);
    struct work_reply reply = coordinator_answer(context, caller, &report, clock_monotonic_ms());
    memcpy(answer, &reply, sizeof reply);
}

static ls_status call(struct stretch_runner *r, const struct work_report *report, struct ls_error *err)
{
    struct server *server = r->parameters->replicated.server;
    struct server_call request = { .rank = 0 };
    ls_status rc = LS_OK;
    memcpy(request.question, report, sizeof *report);
    if (!server)
        stretch_answer_call(r->coordinator, 0, request.question, request.answer);
    else if ((rc = server_call_begin(server, &request, err)) == LS_OK)
        rc = server_call_finish(server, &request, err);
    memcpy(&r->reply, request.answer, sizeof r->reply);
    return rc;
}

/* The partitions of the held stretches, in the order of need. Returns their number. */
static size_t list_wanted(const struct stretch_runner *r, size_t wanted[MOST_HELD_STRETCHES * SIDE_COUNT])
{
    size_t count = 0;
    for (size_t i = 0; i < r->held_count; i++)
        for (int side = 0; side < SIDE_COUNT; side++)
            if (r->job->graph->schema.grid[side] > 1)
                wanted[count++] = r->held[i].stretch.bucket.sides[side];
    return count;
}

static bool can_release(const struct stretch_runner *r, size_t partition)
{
    size_t wanted[MOST_HELD_STRETCHES * SIDE_COUNT];
    if (!r->holds[partition] || !swapper_is_stored(r->parameters->swapper, partition))
        return false;
    for (size_t i = list_wanted(r, wanted); i-- > 0;)
        if (wanted[i] == partition)
            return false;
    return true;
}

static bool oldest_is_over(const struct stretch_runner *r)
{
    return r->held_count && !r->held[0].lots &&
           (r->held[0].done == r->held[0].stretch.count || r->reply.order == ORDER_WIND_UP);
}

static bool has_news(const struct stretch_runner *r)
{
    for (size_t partition = 0; partition < GRAPH_MOST_PARTITIONS; partition++)
        if (can_release(r, partition))
            return true;
    return oldest_is_over(r);
}

/* Lots end in the order in which they were added. */
static void collect_lots(struct stretch_runner *r)
{
    for (const struct lot *lot; (lot = pool_collect(r->pool));) {
        struct held_stretch *held = r->held[0].lots ? &r->held[0] : &r->held[1];
        held->lots--;
        held->done += lot->count;
        lot->window->users--;
    }
    pool_add_to_tally(r->pool, &r->tally);
}

static void accept_stretch(struct stretch_runner *r)
{
    const struct work_reply *reply = &r->reply;
    r->held[r->held_count++] =
        (struct held_stretch){ .stretch = reply->stretch, .first_step = reply->first_step };
    for (int side = 0; side < SIDE_COUNT; side++) {
        size_t partition = reply->stretch.bucket.sides[side];
        if (r->job->graph->schema.grid[side] == 1)
            continue;
        r->holds[partition] = true;
        swapper_hear_of(r->parameters->swapper, partition, reply->versions[side]);
    }
}

static ls_status report_to_rank_0(struct stretch_runner *r, int64_t horizon, bool urgent,
                                  struct ls_error *err)
{
    struct work_report report = {
        .round = r->round, .horizon = horizon, .tally = r->tally, .ticks = *r->job->ticks, .urgent = urgent
    };
    if (oldest_is_over(r)) {
        report.finishes = true;
        report.done = r->held[0].done;
        memmove(r->held, r->held + 1, --r->held_count * sizeof *r->held);
    }
    for (size_t partition = 0; partition < GRAPH_MOST_PARTITIONS; partition++)
        if (report.release_count < REPORT_MOST_RELEASES && can_release(r, partition)) {
            r->holds[partition] = false;
            report.releases[report.release_count].partition = partition;
            report.releases[report.release_count++].version =
                swapper_version(r->parameters->swapper, partition);
        }
    report.asks = r->held_count < MOST_HELD_STRETCHES;
    ls_status rc = call(r, &report, err);
    if (rc == LS_OK && r->reply.answer == SCHEDULE_GIVEN)
        accept_stretch(r);
    return rc;
}

/* The edges load while the partitions do. */
static ls_status supply(struct stretch_runner *r, struct held_stretch *held, bool *lacks_partitions,
                        struct ls_error *err)
{
    const struct stretch *stretch = &held->stretch;
    while (held->queued < stretch->count) {
        struct lot lot = { .first = stretch->first + held->queued,
                           .first_step = held->first_step + (int64_t)held->queued };
        ls_status rc = batcher_get(r->batcher, stretch->bucket, stretch->epoch, lot.first, &lot.window, err);
        if (rc != LS_OK || pool_count_lots(r->pool) == POOL_MOST_LOTS)
            return rc;
        *lacks_partitions = !graph_parameters_use(r->parameters, stretch->bucket, &lot.tables);
        if (*lacks_partitions || !lot.window)
            break;
        lot.count = LS_MIN(stretch->count - held->queued, lot.window->first + lot.window->count - lot.first);
        lot.window->users++;
        held->queued += lot.count;
        held->lots++;
        pool_add(r->pool, &lot);
    }
    return LS_OK;
}

static ls_status supply_all(struct stretch_runner *r, bool *lacks_partitions, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (size_t i = 0; rc == LS_OK && i < r->held_count; i++) {
        rc = supply(r, &r->held[i], lacks_partitions, err);
        if (r->held[i].queued < r->held[i].stretch.count)
            break;
    }
    return rc;
}

/* While nobody waits, a partition is written only when its room is needed: the next bucket may want it again.
 */
static ls_status swap(struct stretch_runner *r, struct ls_error *err)
{
    size_t wanted[MOST_HELD_STRETCHES * SIDE_COUNT], count = list_wanted(r, wanted);
    return swapper_tend(r->parameters->swapper, wanted, count, r->reply.others_are_blocked || !r->held_count,
                        err);
}

static ls_status await_event(struct stretch_runner *r, bool lacks_partitions, struct step_outcome *outcome,
                             struct ls_error *err)
{
    struct server *server = r->parameters->replicated.server;
    bool trains = pool_count_lots(r->pool) > 0,
         stores = !r->held_count && swapper_is_busy(r->parameters->swapper);
    bool is_idle = !r->held_count && !stores;
    double began = outcome->lap_start;
    ls_status rc = LS_OK;
    if (is_idle && server && r->reply.awaited >= 0)
        rc = server_pause(server, r->reply.awaited, clock_monotonic_ms() - r->reply.quiet_ms, err);
    else
        wakeup_await(r->wakeup, clock_monotonic_ms() + LOOK_EVERY_MS);
    step_lap(outcome, trains ? PART_COMPUTE : is_idle ? PART_SYNC : PART_DATA);
    if (!trains && (lacks_partitions || stores))
        r->swap_wait_seconds += outcome->lap_start - began;
    return rc;
}

ls_status stretch_runner_advance(struct stretch_runner *r, bool urgent, struct step_outcome *outcome,
                                 struct ls_error *err)
{
    bool lacks_partitions = false;
    if (r->reply.order == ORDER_WIND_UP)
        pool_cut(r->pool);
    collect_lots(r);
    ls_status rc = report_to_rank_0(r, outcome->horizon, urgent, err);
    if (rc != LS_OK || r->reply.order == ORDER_MEET)
        return rc;
    if (r->reply.order == ORDER_GO_ON && (rc = swap(r, err)) == LS_OK)
        rc = supply_all(r, &lacks_partitions, err);
    if (rc == LS_OK)
        rc = replicated_exchange(&r->parameters->replicated, err);
    bool may_get_more = r->reply.answer == SCHEDULE_GIVEN && r->held_count < MOST_HELD_STRETCHES;
    return rc != LS_OK || may_get_more || has_news(r) ? rc : await_event(r, lacks_partitions, outcome, err);
}

void stretch_runner_begin_round(struct stretch_runner *runner)
{
    runner->round++;
    runner->tally = (struct tally){ 0 };
    runner->reply = (struct work_reply){ .order = ORDER_GO_ON };
}
