/* Runs ranks as processes, each with a gang and a server. */
#pragma once

#include <stdio.h>
#include <unistd.h>

#include "tests/unit/support.h"
#include "worker/sync/server/server.h"

/* cmocka's checks would resume the test runner inside the rank's process. */
#define expect(condition) ((condition) ? (void)0 : party_abort(__FILE__, __LINE__, #condition))
#define expect_ok(call) expect((call) == LS_OK)
_Noreturn void party_abort(const char *file, int line, const char *condition);

/* Updates are added to the values, and the first number of the state counts them. A value starts as its key.
 */
enum { NARROW, SINGLE, WIDE, TABLE_COUNT };
extern const struct server_table party_tables[TABLE_COUNT];

struct member {
    int rank, size;
    struct collective_config config;
    struct collective_signals signals;
    struct collective *gang;
    struct server *server;
};

struct party {
    int size;
    void (*body)(struct member *me);
    bool synchronous;
    const char *transport; /* Default: volume. */
    const char *addresses;
    int64_t timeout_ms;                /* The server's. Default: long. */
    int64_t gang_timeout_ms;           /* Likewise. */
    void (*before)(struct member *me); /* Before the server opens. May be NULL. */
    unsigned impostors;  /* A bit for each rank whose body has no server, but may open connections. */
    unsigned casualties; /* A bit for each rank that kills or stops itself. */
};

extern _Thread_local struct ls_error err;

/* Fails the test unless every rank but the casualties ends well. Leaves no process behind. */
void party_run(void **state, struct party party);

/* Leaves the rows at rest. */
void party_meet(struct member *me);
/* The caller frees both. */
uint32_t *party_all_keys(size_t table);
float *party_read_all(struct member *me, size_t table, int64_t needs, bool whole_records);
/* Adds `value` to every number of the table. */
ls_status party_push_all(struct member *me, size_t table, int64_t clock, float value);
/* Zeroed memory that the ranks of later parties share. */
void *party_share(size_t bytes);
