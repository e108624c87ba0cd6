#include <pthread.h>

#include "base/clock.h"
#include "base/memory.h"
#include "party.h"

enum { THREADS = 4, PUSHES = 60, CLOCKS = 40, STALENESS = 2 };

/* Push number i names every key that is a multiple of 1 + i % 5, from the top down. */
static void *push_and_read_back(void *context)
{
    struct member *me = context;
    uint32_t keys[1201], first = 0;
    float updates[1201][3], before = 0, now[3];
    for (int push = 0; push < PUSHES; push++) {
        size_t count = 0;
        for (int key = 1200; key >= 0; key -= 1 + push % 5, count++) {
            keys[count] = (uint32_t)key;
            for (int i = 0; i < 3; i++)
                updates[count][i] = (float)(1 + i + key % 7);
        }
        struct server_read read = { NARROW, &first, 1, .out = now };
        expect_ok(server_push(me->server, NARROW, 0, keys, count, updates[0], &err));
        expect_ok(server_read_begin(me->server, &read, &err));
        expect_ok(server_read_finish(me->server, &read, &err));
        expect(now[0] > before && now[1] == 2 * now[0] && now[2] == 3 * now[0]);
        before = now[0];
    }
    return NULL;
}

static void push_from_threads(struct member *me)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        expect(pthread_create(&threads[i], NULL, push_and_read_back, me) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    party_meet(me);
    float *records = party_read_all(me, NARROW, 0, true);
    for (size_t key = 0; key < party_tables[NARROW].rows; key++) {
        size_t pushes = 0;
        for (size_t every = 1; every <= 5; every++)
            pushes += key % every ? 0 : (size_t)me->size * THREADS * PUSHES / 5;
        for (size_t i = 0; i < 3; i++)
            expect(records[key * 6 + i] == (float)(key + pushes * (1 + i + key % 7)));
        expect(records[key * 6 + 3] == (float)pushes);
        const float *own = server_own_record(me->server, NARROW, (uint32_t)key);
        expect((int)key % me->size == me->rank ? own && own[3] == (float)pushes : !own);
    }
    struct server_counts counts = server_counts(me->server);
    expect(counts.pushes == (size_t)THREADS * PUSHES && counts.pulls == counts.pushes + 1);
    expect(counts.pulled_bytes == counts.pushes * 16 + (size_t)1201 * 28);
    free(records);
}

static void no_push_is_lost_under_many_threads(void **state)
{
    for (int size = 1; size <= 5; size++)
        party_run(state, (struct party){ size, push_from_threads });
}

/* More than sockets hold, and every number differs, so that a send that ends inside a row must go on there.
 */
static void exchange_wide_rows(struct member *me)
{
    enum { ROUNDS = 6 };
    size_t rows = party_tables[WIDE].rows, width = party_tables[WIDE].width;
    uint32_t *keys = party_all_keys(WIDE);
    float *updates = memory_new(rows * width, sizeof *updates);
    for (size_t i = 0; i < rows * width; i++)
        updates[i] = (float)i;
    for (int round = 0; round < ROUNDS; round++)
        expect_ok(server_push(me->server, WIDE, 0, keys, rows, updates, &err));
    expect_ok(server_advance(me->server, 1, &err));
    float *values = party_read_all(me, WIDE, 1, false);
    for (size_t key = 0; key < rows; key++)
        for (size_t i = key * width; i < (key + 1) * width; i++)
            expect(values[i] == (float)(key + i * ROUNDS * (size_t)me->size));
    free(values);
    free(updates);
    free(keys);
}

static void wide_rows_arrive_whole(void **state)
{
    party_run(state, (struct party){ 2, exchange_wide_rows });
    party_run(state, (struct party){ 3, exchange_wide_rows, .synchronous = true });
}

/* Each rank counts its clocks in a column of its own. The reads are begun before their clock can be there. */
static void count_clocks(struct member *me)
{
    uint32_t keys[] = { 0, 1, 2 };
    float updates[3][3] = { 0 }, rows[3][3];
    for (int key = 0; key < 3; key++)
        updates[key][me->rank] = 1;
    for (int64_t clock = 0; clock < CLOCKS; clock++) {
        struct server_read read = { NARROW, keys, 3, .needs = clock + 1 - STALENESS, .out = rows[0] };
        expect_ok(server_read_begin(me->server, &read, &err));
        if (clock / 5 % me->size == me->rank)
            clock_sleep_ms(1);
        expect_ok(server_push(me->server, NARROW, clock, keys, 3, updates[0], &err));
        expect_ok(server_advance(me->server, clock + 1, &err));
        expect_ok(server_read_finish(me->server, &read, &err));
        expect(read.complete >= read.needs);
        for (int key = 0; key < 3; key++)
            for (int rank = 0; rank < me->size; rank++)
                expect(rows[key][rank] - (float)key >= (float)(rank == me->rank ? clock : read.complete));
    }
    party_meet(me);
}

static void no_read_is_older_than_it_needs(void **state)
{
    for (int size = 1; size <= 3; size++)
        party_run(state, (struct party){ size, count_clocks });
}

/* Their sum depends on the order. */
static const float terms[] = { 1, 1e8F, -1e8F, 0.5F, 0.25F };

static void push_in_reverse_order(struct member *me)
{
    float sum = 0;
    for (int rank = me->size - 1; rank >= 0; rank--) {
        sum += terms[me->size - 1 - rank];
        if (rank == me->rank) {
            expect_ok(party_push_all(me, NARROW, 1, 1000));
            expect_ok(party_push_all(me, NARROW, 0, terms[rank]));
        }
        if (rank == me->rank && rank > 0)
            expect_ok(server_advance(me->server, 1, &err));
        party_meet(me);
    }
    float *before = party_read_all(me, NARROW, 0, true);
    party_meet(me);
    expect_ok(server_advance(me->server, 1, &err));
    float *after = party_read_all(me, NARROW, 1, true);
    for (size_t key = 0; key < party_tables[NARROW].rows; key++) {
        expect(before[key * 6] == (float)key && before[key * 6 + 3] == 0);
        expect(after[key * 6 + 2] == (float)key + sum && after[key * 6 + 3] == 1);
    }
    expect(party_push_all(me, NARROW, 0, 1) == LS_INVALID && strstr(err.text, "has passed"));
    free(before);
    free(after);
}

static void a_synchronous_server_sums_in_rank_order_and_hides_the_present_clock(void **state)
{
    for (int size = 1; size <= 5; size += 2)
        party_run(state, (struct party){ size, push_in_reverse_order, .synchronous = true });
}

static void answer_with_the_caller(void *context, int caller, const void *question, void *answer)
{
    (void)context;
    ((unsigned char *)answer)[SERVER_CALL_BYTES - 1] = *(const unsigned char *)question + caller;
}

static void call_before_there_is_a_handler(struct member *me)
{
    struct server_call call = { .rank = 1, .question = { 40 } };
    expect_ok(server_call_begin(me->server, &call, &err));
    party_meet(me);
    expect(!server_call_is_done(me->server, &call));
    party_meet(me);
    if (me->rank == 1)
        server_set_handler(me->server, answer_with_the_caller, NULL);
    expect_ok(server_call_finish(me->server, &call, &err));
    expect(call.answer[SERVER_CALL_BYTES - 1] == 40 + me->rank);
}

static void calls_wait_for_the_handler(void **state)
{
    party_run(state, (struct party){ 3, call_before_there_is_a_handler });
}

static void ask_for_what_is_not_there(struct member *me)
{
    float rows[3] = { 0 };
    struct server_read read = { SINGLE, (uint32_t[]){ 0, 2 }, 2, .out = rows };
    expect(server_read_begin(me->server, &read, &err) == LS_INVALID && strstr(err.text, "no key 2"));
    expect(server_push(me->server, SINGLE, 0, (uint32_t[]){ 1, 1 }, 2, rows, &err) == LS_INVALID);
    expect(server_push(me->server, TABLE_COUNT, 0, NULL, 0, NULL, &err) == LS_INVALID);
    read.count = 0;
    expect_ok(server_read_begin(me->server, &read, &err));
    expect_ok(server_read_finish(me->server, &read, &err));
    party_meet(me);
}

static void a_wrong_request_is_refused_and_harms_nothing(void **state)
{
    party_run(state, (struct party){ 2, ask_for_what_is_not_there });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(no_push_is_lost_under_many_threads),
        scratch_test(wide_rows_arrive_whole),
        scratch_test(no_read_is_older_than_it_needs),
        scratch_test(a_synchronous_server_sums_in_rank_order_and_hides_the_present_clock),
        scratch_test(calls_wait_for_the_handler),
        scratch_test(a_wrong_request_is_refused_and_harms_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
