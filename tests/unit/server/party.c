#include "party.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"

enum { PATIENCE_MS = 60000, MOST_RANKS = 8 };

_Thread_local struct ls_error err;

void party_abort(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: %s (last error: %s)\n", file, line, condition, err.text);
    _exit(1);
}

static void initialize(void *context, uint32_t key, float *record)
{
    const struct server_table *table = context;
    for (size_t i = 0; i < table->width; i++)
        record[i] = (float)key;
}

static void apply(void *context, int64_t clock, size_t count, const uint32_t *keys, float *const *records,
                  const float *updates)
{
    const struct server_table *table = context;
    (void)clock, (void)keys;
    for (size_t row = 0; row < count; row++) {
        for (size_t i = 0; i < table->width; i++)
            records[row][i] += updates[row * table->width + i];
        if (table->state_count)
            records[row][table->width]++;
    }
}

const struct server_table party_tables[TABLE_COUNT] = {
    [NARROW] = { 1201, 3, 1, (void *)&party_tables[NARROW], initialize, apply },
    [SINGLE] = { 2, 1, 0, (void *)&party_tables[SINGLE], initialize, apply },
    [WIDE] = { 601, 1001, 1, (void *)&party_tables[WIDE], initialize, apply },
};

static void run_rank(const struct party *party, const char *folder, int rank)
{
    const int crashes[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL }; /* cmocka would catch them. */
    for (size_t i = 0; i < LS_COUNT(crashes); i++)
        signal(crashes[i], SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct member me = { rank, party->size };
    me.config = (struct collective_config){
        .rank = rank,
        .size = party->size,
        .transport = party->transport ? party->transport : "volume",
        .folder = folder,
        .open_timeout_ms = PATIENCE_MS,
        .timeout_ms = party->gang_timeout_ms ? party->gang_timeout_ms : PATIENCE_MS,
        .signals = &me.signals,
        .addresses = party->addresses,
        .secret = party->size > 1 ? "the secret of this run" : NULL,
    };
    expect_ok(collective_open(&me.config, &me.gang, &err));
    expect_ok(collective_barrier(me.gang, &err));
    me.config.timeout_ms = party->timeout_ms ? party->timeout_ms : PATIENCE_MS;
    if (party->before)
        party->before(&me);
    struct server_config config = { &me.config, party_tables, TABLE_COUNT,
                                    .synchronous = party->synchronous };
    if (!(party->impostors >> rank & 1))
        expect_ok(server_open(&config, &me.server, &err));
    party->body(&me);
    if (!party->casualties)
        expect_ok(collective_barrier(me.gang, &err));
    server_close(me.server);
    collective_close(me.gang);
    exit(0); /* The sanitizers give their verdict here. */
}

void party_run(void **state, struct party party)
{
    static int parties;
    char folder[512];
    pid_t pids[MOST_RANKS];
    int failures = 0;
    snprintf(folder, sizeof folder, "%s/party-%d", (const char *)*state, parties++);
    fflush(NULL);
    for (int rank = 0; rank < party.size; rank++)
        if ((pids[rank] = fork()) == 0)
            run_rank(&party, folder, rank);
    for (int rank = 0; rank < party.size; rank++) {
        int code = 0;
        if (party.casualties >> rank & 1)
            continue;
        if (pids[rank] > 0 && process_wait(pids[rank], failures ? 0 : PATIENCE_MS, &code))
            pids[rank] = 0;
        failures += code != 0 || pids[rank] != 0;
    }
    for (int rank = 0; rank < party.size; rank++)
        if (pids[rank] > 0)
            process_stop(pids[rank], SIGKILL, 0);
    if (failures)
        fail_now("ranks failed in a party of %d", party.size);
}

void party_meet(struct member *me)
{
    expect_ok(server_drain(me->server, &err));
    expect_ok(collective_barrier(me->gang, &err));
}

uint32_t *party_all_keys(size_t table)
{
    uint32_t *keys = memory_new(party_tables[table].rows, sizeof *keys);
    for (uint32_t key = 0; key < party_tables[table].rows; key++)
        keys[key] = key;
    return keys;
}

float *party_read_all(struct member *me, size_t table, int64_t needs, bool whole_records)
{
    const struct server_table *shape = &party_tables[table];
    uint32_t *keys = party_all_keys(table);
    float *out = memory_new(shape->rows * shape->width, (1 + shape->state_count) * sizeof *out);
    struct server_read read = { table, keys, shape->rows, whole_records, needs, out };
    expect_ok(server_read_begin(me->server, &read, &err));
    expect_ok(server_read_finish(me->server, &read, &err));
    expect(read.complete >= needs);
    free(keys);
    return out;
}

ls_status party_push_all(struct member *me, size_t table, int64_t clock, float value)
{
    const struct server_table *shape = &party_tables[table];
    uint32_t *keys = party_all_keys(table);
    float *updates = memory_new(shape->rows * shape->width, sizeof *updates);
    for (size_t i = 0; i < shape->rows * shape->width; i++)
        updates[i] = value;
    ls_status rc = server_push(me->server, table, clock, keys, shape->rows, updates, &err);
    free(updates);
    free(keys);
    return rc;
}

void *party_share(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED);
    return memory;
}
