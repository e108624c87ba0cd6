#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>

#include "base/clock.h"
#include "collective/connections.h"
#include "collective/roster.h"
#include "party.h"
#include "worker/sync/server/frame.h"

enum { TIMEOUT_MS = 250, NEVER = 1000 };

static ls_status read_key(struct member *me, uint32_t key, int64_t needs)
{
    float row[3];
    struct server_read read = { NARROW, &key, 1, .needs = needs, .out = row };
    ls_status rc = server_read_begin(me->server, &read, &err);
    return rc == LS_OK ? server_read_finish(me->server, &read, &err) : rc;
}

static void expect_blame(struct member *me, ls_status rc, int rank, const char *text)
{
    expect(rc == LS_PEER && strstr(err.text, text) && server_blamed_rank(me->server) == rank);
    expect(server_advance(me->server, NEVER, &err) == LS_PEER && strstr(err.text, text));
    expect(atomic_load(&me->signals.awaited_rank) == -1);
}

static void use_the_server(struct member *me)
{
    expect_ok(party_push_all(me, SINGLE, 0, 1));
    party_meet(me);
    float *values = party_read_all(me, SINGLE, 0, false);
    expect(values[0] == (float)me->size && values[1] == (float)me->size + 1);
    free(values);
}

static void it_meets_after_a_gang_on_tcp(void **state)
{
    party_run(state, (struct party){ 3, use_the_server, .transport = "tcp" });

    int reserved[2];
    struct sockaddr_in at[2];
    for (int rank = 0; rank < 2; rank++) {
        at[rank] = (struct sockaddr_in){ AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
        require((reserved[rank] = socket(AF_INET, SOCK_STREAM, 0)) >= 0);
        require(bind(reserved[rank], (struct sockaddr *)&at[rank], sizeof *at) == 0);
        getsockname(reserved[rank], (struct sockaddr *)&at[rank], &(socklen_t){ sizeof *at });
        setsockopt(reserved[rank], SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    }
    char addresses[64];
    snprintf(addresses, sizeof addresses, "localhost:%d,localhost:%d", ntohs(at[0].sin_port),
             ntohs(at[1].sin_port));
    party_run(state, (struct party){ 2, use_the_server, .transport = "tcp", .addresses = addresses });
    party_run(state, (struct party){ 2, use_the_server, .addresses = addresses });
    close(reserved[0]);
    close(reserved[1]);
}

static void send_garbage_to_rank_0(struct member *me)
{
    struct sockaddr_in at = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
    for (bool posted = false; !posted; clock_sleep_ms(1)) {
        int file = roster_open(me->config.folder, FILE_PORT, 0, O_RDONLY);
        posted = file >= 0 && read(file, &at.sin_port, sizeof at.sin_port) == sizeof at.sin_port;
        if (file >= 0)
            close(file);
    }
    char bytes[200];
    memset(bytes, 'x', sizeof bytes);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    expect(fd >= 0 && connect(fd, (struct sockaddr *)&at, sizeof at) == 0);
    expect(write(fd, bytes, sizeof bytes) == sizeof bytes);
    while (read(fd, bytes, sizeof bytes) > 0) /* Until it hangs up. */
        continue;
    close(fd);
}

static void come_as_a_stranger_first(struct member *me)
{
    if (me->rank == 0)
        return;
    struct collective_config stranger = me->config;
    int blamed = -1;
    stranger.secret = "the secret of another run";
    stranger.open_timeout_ms = 100;
    send_garbage_to_rank_0(me);
    struct server_config config = { &stranger, party_tables, TABLE_COUNT, .blamed_rank = &blamed };
    expect(server_open(&config, &me->server, &err) == LS_PEER && blamed == 0 && !me->server);
    expect(strstr(err.text, "rank 0 could not be reached"));
}

static void strangers_are_turned_away_and_the_gang_goes_on(void **state)
{
    party_run(state, (struct party){ 2, use_the_server, .before = come_as_a_stranger_first });
}

static void lose_rank_2(struct member *me)
{
    expect_ok(collective_barrier(me->gang, &err));
    if (me->rank == 2)
        raise(SIGKILL);
    expect_blame(me, read_key(me, 0, NEVER), 2, "rank 2 left");
}

static void a_dead_rank_is_named(void **state)
{
    party_run(state, (struct party){ 4, lose_rank_2, .casualties = 1 << 2 });
}

/* Rank 0 waits for the clock of rank 1, whose pushes rank 2 does not take. */
static void freeze_rank_2(struct member *me)
{
    if (me->rank != 1)
        expect_ok(server_advance(me->server, 1, &err));
    expect_ok(collective_barrier(me->gang, &err));
    if (me->rank == 2)
        raise(SIGSTOP);
    ls_status rc = me->rank == 0 ? read_key(me, 0, 1) : LS_OK;
    while (rc == LS_OK)
        rc = party_push_all(me, WIDE, 0, 1);
    expect(server_counts(me->server).pushed_bytes < 200 << 20);
    expect_blame(me, rc, 2, "rank 2 did not arrive");
}

static void be_more_patient_than_rank_0(struct member *me)
{
    me->config.timeout_ms *= 1 + 100 * me->rank;
}

static void a_frozen_rank_is_named_and_not_one_that_it_holds_up(void **state)
{
    party_run(state, (struct party){ 3, freeze_rank_2, .timeout_ms = TIMEOUT_MS,
                                     .before = be_more_patient_than_rank_0, .casualties = 1 << 2 });
}

/* Rank 2 freezes between rank 0's drain and rank 1's. The gang sees only that rank 1 is missing. */
static void freeze_rank_2_at_a_meeting(struct member *me)
{
    if (me->rank == 0)
        expect_ok(server_drain(me->server, &err));
    expect_ok(collective_barrier(me->gang, &err));
    if (me->rank == 2)
        raise(SIGSTOP);
    ls_status rc = me->rank == 0 ? collective_barrier(me->gang, &err) : LS_OK;
    while (rc == LS_OK)
        rc = server_drain(me->server, &err);
    expect(rc == LS_PEER && collective_blamed_rank(me->gang) == (me->rank == 0 ? 1 : -1));
    expect(server_find_culprit(me->server, me->gang) == 2);
}

static void a_rank_that_freezes_at_a_meeting_is_named_by_all(void **state)
{
    party_run(state, (struct party){ 3, freeze_rank_2_at_a_meeting, .gang_timeout_ms = 4 * TIMEOUT_MS,
                                     .casualties = 1 << 2 });
}

static void hold_back_the_clock_of_rank_2(struct member *me)
{
    if (me->rank != 2)
        expect_ok(server_advance(me->server, 1, &err));
    expect_ok(collective_barrier(me->gang, &err));
    if (me->rank != 2)
        expect_blame(me, read_key(me, (uint32_t)!me->rank, 1), 2, "rank 2 did not arrive");
}

static void a_held_read_names_the_rank_whose_clock_lags(void **state)
{
    party_run(state, (struct party){ 3, hold_back_the_clock_of_rank_2, .timeout_ms = TIMEOUT_MS,
                                     .before = be_more_patient_than_rank_0 });
}

static void *cancel_the_wait_for_rank_2(void *context)
{
    struct collective_signals *signals = context;
    while (atomic_load(&signals->awaited_rank) != 2)
        clock_sleep_ms(1);
    atomic_store(&signals->cancelled, true);
    return NULL;
}

static void wait_until_cancelled(struct member *me)
{
    pthread_t thread;
    if (me->rank != 2)
        expect_ok(server_advance(me->server, 1, &err));
    party_meet(me);
    if (me->rank != 0)
        return;
    expect(pthread_create(&thread, NULL, cancel_the_wait_for_rank_2, &me->signals) == 0);
    expect_blame(me, read_key(me, 1, 1), -1, "cancelled");
    pthread_join(thread, NULL);
    atomic_store(&me->signals.cancelled, false);
}

static void a_wait_shows_whom_it_is_for_and_can_be_cancelled(void **state)
{
    party_run(state, (struct party){ 3, wait_until_cancelled });
}

/* Rank 1 sends a good push for key 0 and then this, in place of running a server. */
static const struct misdeed {
    struct frame_header header;
    uint32_t slots[2];
    size_t missing_bytes;
    const char *complaint;
    bool as_owner;
} misdeeds[] = {
    { { FRAME_PUSH, NARROW, .count = 2, .body_bytes = 32 }, { 0, 1 }, 4, "rank 1 left" },
    { { FRAME_PUSH, NARROW, .count = 2, .body_bytes = 32 }, { 0, 601 }, 0, "no key 1202" },
    { { FRAME_PUSH, NARROW, .count = 2, .body_bytes = 1ULL << 40 }, { 0, 1 }, 0, "in place of 32" },
    { { FRAME_PUSH, NARROW, .count = 1 << 30, .body_bytes = 1ULL << 34 }, { 0, 1 }, 0, "does not have" },
    { { FRAME_PUSH, TABLE_COUNT, .count = 2, .body_bytes = 32 }, { 0, 1 }, 0, "no table 3" },
    { { FRAME_FAREWELL, .id = 2 }, { 0 }, 32, "names no rank" },
    { { FRAME_PONG }, { 0 }, 32, "wrong connection" },
    { { FRAME_PONG, .id = 77 }, { 0 }, 32, "fits no request", .as_owner = true },
    { { 99 }, { 0 }, 32, "rank 1 broke the server's protocol: there is no frame of kind 99" },
}, *misdeed;

static void send_the_misdeed(struct member *me)
{
    int sockets[2][CONNECTIONS_PER_PAIR], blamed;
    struct {
        struct frame_header header;
        uint32_t slots[2];
        float updates[6];
    } push = { misdeeds[0].header, { 0, 1 }, { 1, 1, 1, 1, 1, 1 } };
    expect_ok(connections_open(&me->config, "server", sockets, &blamed, &err));
    expect(write(sockets[0][0], &push, sizeof push) == sizeof push);
    push.header = misdeed->header;
    memcpy(push.slots, misdeed->slots, sizeof push.slots);
    expect(write(sockets[0][misdeed->as_owner], &push, sizeof push - misdeed->missing_bytes) > 0);
    if (!misdeed->as_owner)
        shutdown(sockets[0][0], SHUT_WR);
}

static void suffer_the_misdeed(struct member *me)
{
    if (me->rank == 1) {
        send_the_misdeed(me);
        return;
    }
    expect_blame(me, read_key(me, 0, NEVER), 1, misdeed->complaint);
    expect(misdeed->as_owner || server_own_record(me->server, NARROW, 0)[0] == 1);
}

static void a_frame_that_is_wrong_or_cut_off_is_not_applied(void **state)
{
    for (misdeed = misdeeds; misdeed < misdeeds + LS_COUNT(misdeeds); misdeed++)
        party_run(state, (struct party){ 2, suffer_the_misdeed, .impostors = 1 << 1 });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(it_meets_after_a_gang_on_tcp),
        scratch_test(strangers_are_turned_away_and_the_gang_goes_on),
        scratch_test(a_dead_rank_is_named),
        scratch_test(a_frozen_rank_is_named_and_not_one_that_it_holds_up),
        scratch_test(a_rank_that_freezes_at_a_meeting_is_named_by_all),
        scratch_test(a_held_read_names_the_rank_whose_clock_lags),
        scratch_test(a_wait_shows_whom_it_is_for_and_can_be_cancelled),
        scratch_test(a_frame_that_is_wrong_or_cut_off_is_not_applied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
