/* The higher rank of a pair makes its connections.
 *
 * A name server remembers for long that a pod's name was missing when an early rank asked for it. The
 * earliest rank's own name was never missing, though. So where addresses are named, the lower rank calls too,
 * only to show where it is, and every callee tells its caller where the ranks are that it has met. */
#include "collective/tcp_mesh.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"

enum {
    LOOK_EVERY_MS = 5,
    GREETING_MS = 5000,
    LONGEST_PAUSE_MS = 500,
    SPARE_VISITS = 64, /* Beyond these, a new visitor takes the place of the oldest. */
    SPARE_FILES = 256,
};

struct visit {
    struct greeting greeting; /* Its fd is -1 while there is none. */
    int64_t began_ms;
    struct endpoint *told; /* A caller's room for what the callee knows. */
};

struct contact {
    struct visit call;
    bool introduced; /* It has been shown where this rank is. */
    int failures;
    int64_t next_call_ms;
    char trouble[96];
};

struct mesh {
    struct credentials own;
    struct directory *directory;
    bool named;
    int listener;
    int (*sockets)[LANE_COUNT];
    struct endpoint *known;   /* By rank. */
    struct contact *contacts; /* By rank. */
    struct visit *visitors;
    int most_visitors;
    struct pollfd *polled;
    struct visit **polled_visits;
};

static void hang_up(struct visit *visit)
{
    if (visit->greeting.fd >= 0)
        close(visit->greeting.fd);
    free(visit->told);
    memset(visit, 0, sizeof *visit);
    visit->greeting.fd = -1;
}

static int missing_lane(const struct mesh *mesh, int rank)
{
    for (int lane = 0; rank != mesh->own.rank && lane < LANE_COUNT; lane++)
        if (mesh->sockets[rank][lane] < 0)
            return lane;
    return -1;
}

static void call_later(struct contact *contact, const char *trouble)
{
    if (trouble)
        snprintf(contact->trouble, sizeof contact->trouble, ": %s", trouble);
    contact->next_call_ms =
        clock_monotonic_ms() + random_backoff_ms(++contact->failures, 2, LONGEST_PAUSE_MS);
}

static void fail_visit(struct mesh *mesh, struct visit *visit, const char *trouble)
{
    if (visit->greeting.calls)
        call_later(&mesh->contacts[visit->greeting.peer], trouble);
    hang_up(visit);
}

static void start_call(struct mesh *mesh, int rank, int64_t now_ms)
{
    struct contact *contact = &mesh->contacts[rank];
    int lane = missing_lane(mesh, rank);
    bool due = rank < mesh->own.rank || (mesh->named && !contact->introduced);
    if (lane < 0 || !due || contact->call.greeting.fd >= 0 || now_ms < contact->next_call_ms)
        return;
    /* What others saw of a rank may be a proxy, so its name keeps getting turns. */
    struct endpoint endpoint = mesh->known[rank], looked_up;
    if ((!endpoint.port || contact->failures % 2) && directory_take(mesh->directory, rank, &looked_up))
        endpoint = looked_up;
    int fd = endpoint.port ? endpoint_dial(&endpoint) : -1;
    if (fd < 0)
        call_later(contact, endpoint.port ? strerror(errno) : NULL);
    else
        contact->call = (struct visit){ { .fd = fd, .calls = true, .peer = rank, .lane = lane },
                                        now_ms,
                                        memory_new(mesh->own.size, sizeof(struct endpoint)) };
}

static void learn(struct mesh *mesh, int rank, struct endpoint endpoint, bool first_hand)
{
    if (!endpoint.port || (mesh->known[rank].port && !first_hand))
        return;
    mesh->known[rank] = endpoint;
    mesh->contacts[rank].failures = 0;
    mesh->contacts[rank].next_call_ms = 0;
}

static void conclude(struct mesh *mesh, struct visit *visit)
{
    struct greeting *g = &visit->greeting;
    int *socket = &mesh->sockets[g->peer][g->lane];
    bool kept = g->calls == (g->peer < mesh->own.rank);
    if (g->calls || (!(kept && *socket >= 0) && greeting_accept(g, &mesh->own, mesh->known))) {
        learn(mesh, g->peer, endpoint_of_peer(g->fd, g->theirs.port), true);
        for (int rank = 0; g->calls && rank < mesh->own.size; rank++)
            learn(mesh, rank, visit->told[rank], false);
        mesh->contacts[g->peer].introduced = true;
        if (kept) {
            setsockopt(g->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
            *socket = g->fd;
            g->fd = -1;
        }
    }
    hang_up(visit);
}

static void advance(struct mesh *mesh, struct visit *visit)
{
    ls_status rc = greeting_advance(&visit->greeting, &mesh->own, visit->told);
    if (rc == LS_OK)
        conclude(mesh, visit);
    else if (rc != LS_RETRY)
        fail_visit(mesh, visit, visit->greeting.trouble ? visit->greeting.trouble : strerror(errno));
}

/* A few at a time, so that a flood cannot push out a visitor before it has been heard. */
static ls_status admit_visitors(struct mesh *mesh, struct ls_error *err)
{
    for (int admitted = 0; admitted < SPARE_VISITS / 8; admitted++) {
        int fd = accept4(mesh->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0)
            return errno == EMFILE || errno == ENFILE ? ls_fail(err, LS_IO, "accept a connection: %m")
                                                      : LS_OK;
        struct visit *oldest = mesh->visitors; /* A free place began at 0. */
        for (int i = 1; i < mesh->most_visitors; i++)
            if (mesh->visitors[i].began_ms < oldest->began_ms)
                oldest = &mesh->visitors[i];
        hang_up(oldest);
        *oldest = (struct visit){ .greeting.fd = fd, .began_ms = clock_monotonic_ms() };
    }
    return LS_OK;
}

static void enlist(struct mesh *mesh, struct visit *visit, int64_t now_ms, int *count)
{
    const struct greeting *g = &visit->greeting;
    /* A caller that has sent its proof stays, since the callee may already count on the connection. */
    bool committed = g->calls && g->stage == GREETING_AWAITS_PROOF;
    if (g->fd >= 0 && !committed && now_ms - visit->began_ms > GREETING_MS)
        fail_visit(mesh, visit, "no answer");
    if (g->fd < 0)
        return;
    mesh->polled_visits[*count] = visit;
    mesh->polled[(*count)++] = (struct pollfd){ g->fd, g->stage == GREETING_CONNECTS ? POLLOUT : POLLIN, 0 };
}

/* Polls a connection for each rank, the listener, and then the greetings. */
static ls_status take_turn(struct mesh *mesh, int *lost, struct ls_error *err)
{
    int size = mesh->own.size, count = size + 1;
    int64_t now_ms = clock_monotonic_ms();
    mesh->polled[size] = (struct pollfd){ mesh->listener, POLLIN, 0 };
    for (int rank = 0; rank < size; rank++) {
        mesh->polled[rank] = (struct pollfd){ mesh->sockets[rank][LANE_PARCELS], POLLRDHUP, 0 };
        start_call(mesh, rank, now_ms);
        enlist(mesh, &mesh->contacts[rank].call, now_ms, &count);
    }
    for (int i = 0; i < mesh->most_visitors; i++)
        enlist(mesh, &mesh->visitors[i], now_ms, &count);
    if (poll(mesh->polled, count, LOOK_EVERY_MS) < 0 && errno != EINTR)
        return ls_fail(err, LS_IO, "wait for connections: %m");
    for (*lost = 0; *lost < size; ++*lost)
        if (mesh->polled[*lost].revents)
            return LS_RETRY;
    for (int i = size + 1; i < count; i++)
        if (mesh->polled[i].revents)
            advance(mesh, mesh->polled_visits[i]);
    return mesh->polled[size].revents ? admit_visitors(mesh, err) : LS_OK;
}

static void explain_absence(struct mesh *mesh, int rank, struct watch *watch)
{
    char address[320];
    directory_describe(mesh->directory, rank, address, sizeof address);
    if (mesh->named || *mesh->contacts[rank].trouble)
        snprintf(watch->detail, sizeof watch->detail, ", at %s%s", address, mesh->contacts[rank].trouble);
}

ls_status mesh_connect(struct mesh *mesh, struct watch *watch, int *lost, struct ls_error *err)
{
    int64_t began_ms = clock_monotonic_ms();
    ls_status rc = LS_OK;
    for (int late = 0; rc == LS_OK && late < mesh->own.size;) {
        if (missing_lane(mesh, late) < 0)
            late++;
        else if ((rc = watch_check(watch, late, began_ms)) != LS_OK)
            explain_absence(mesh, late, watch);
        else
            rc = take_turn(mesh, lost, err);
    }
    watch_rest(watch);
    return rc;
}

/* The usual soft limit of 1,024 is too low for a few hundred ranks. */
static void allow_files(rlim_t needed)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= needed)
        return;
    files.rlim_cur = LS_MIN(needed, files.rlim_max);
    setrlimit(RLIMIT_NOFILE, &files);
}

ls_status mesh_open(const struct collective_config *config, int (*sockets)[LANE_COUNT], struct mesh **out,
                    struct ls_error *err)
{
    int size = config->size, most_visitors = size + SPARE_VISITS, most_polled = 2 * size + 1 + most_visitors;
    struct mesh made = { .named = config->addresses, .sockets = sockets, .most_visitors = most_visitors };
    ls_status rc = credentials_make(&made.own, config, err);
    if (rc != LS_OK ||
        (rc = directory_open(config, &made.directory, &made.listener, &made.own.port, err)) != LS_OK)
        return rc;
    allow_files(most_polled + size + SPARE_FILES);
    made.known = memory_new(size, sizeof *made.known);
    made.contacts = memory_new(size, sizeof *made.contacts);
    made.visitors = memory_new(most_visitors, sizeof *made.visitors);
    made.polled = memory_new(most_polled, sizeof *made.polled);
    made.polled_visits = memory_new(most_polled, sizeof(struct visit *));
    for (int rank = 0; rank < size; rank++)
        made.contacts[rank].call.greeting.fd = -1;
    for (int i = 0; i < most_visitors; i++)
        made.visitors[i].greeting.fd = -1;
    *out = memory_new(1, sizeof made);
    **out = made;
    return LS_OK;
}

void mesh_close(struct mesh *mesh)
{
    if (!mesh)
        return;
    close(mesh->listener);
    for (int rank = 0; rank < mesh->own.size; rank++)
        hang_up(&mesh->contacts[rank].call);
    for (int i = 0; i < mesh->most_visitors; i++)
        hang_up(&mesh->visitors[i]);
    directory_close(mesh->directory);
    free(mesh->known);
    free(mesh->contacts);
    free(mesh->visitors);
    free(mesh->polled);
    free(mesh->polled_visits);
    free(mesh);
}
