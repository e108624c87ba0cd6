/* A link through TCP. Parcels go straight from and to the caller's memory, on sockets that never block, so
 * that sending and receiving advance together however small the kernel's buffers are.
 *
 * A parcel and those that it says will follow make one message: a length, and then the bytes. */
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/memory.h"
#include "collective/cores.h"
#include "collective/link.h"
#include "collective/tcp_mesh.h"

enum {
    PARCEL_BYTES = 256 << 10, /* What arrives is summed while it is still in the second cache. */
    NAP_MS = 50,              /* Bounds how late a cancellation is seen. */
    LAST_WORDS_MS = 500,      /* How long a standing may trail the end of the other lane. */
    MOST_TO_TRY_BLINDLY = 2,  /* With more sockets, it is cheaper to ask which are ready. */
};

/* A whole cache line, since the kernel copies far more slowly between addresses that are not aligned alike.
 */
struct header {
    uint64_t length;
    int32_t cpu; /* Where the sender ran. */
    char padding[52];
};

/* One direction of a connection. */
struct stream {
    struct header header;
    size_t header_left, message_left;
    char *next;
    ssize_t due; /* Bytes left of this round's parcel. Below 0 when the stream is ahead of the rounds. */
};

struct peer {
    struct stream out, in;
    struct standing standing, arriving;
    size_t arrived; /* Bytes of `arriving`. */
};

struct link {
    struct watch *watch;
    struct mesh *mesh; /* NULL once all are connected. */
    int (*sockets)[LANE_COUNT];
    struct peer *peers;
    struct pollfd *polled; /* The sockets that this round still waits for, */
    int *polled_ranks;     /* and whose they are. */
    int polled_count;
    double spin_seconds;
    bool roomy; /* There are cores enough for all ranks, should they be on this machine. */
    int64_t next_move_ms;
};

static struct standing tcp_standing(struct link *link, int rank)
{
    struct peer *peer = &link->peers[rank];
    int fd = link->sockets[rank][LANE_STANDINGS];
    while (fd >= 0 && !standing_is_gone(peer->standing)) {
        ssize_t got =
            recv(fd, (char *)&peer->arriving + peer->arrived, sizeof peer->arriving - peer->arrived, 0);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        if (got <= 0) {
            peer->standing = (struct standing){ STANDING_LEFT, rank };
            break;
        }
        peer->arrived = (peer->arrived + got) % sizeof peer->arriving;
        if (peer->arrived == 0 && peer->arriving.rank < link->watch->size)
            peer->standing = peer->arriving;
    }
    return peer->standing;
}

static void close_lane(struct link *link, enum lane lane)
{
    for (int rank = 0; rank < link->watch->size; rank++) {
        if (link->sockets[rank][lane] >= 0)
            close(link->sockets[rank][lane]);
        link->sockets[rank][lane] = -1;
    }
}

static void tcp_announce(struct link *link, struct standing standing)
{
    for (int rank = 0; rank < link->watch->size; rank++)
        if (link->sockets[rank][LANE_STANDINGS] >= 0)
            send(link->sockets[rank][LANE_STANDINGS], &standing, sizeof standing, MSG_NOSIGNAL);
    /* Peers still get what was sent, and notice when they need more. */
    if (standing_is_gone(standing))
        close_lane(link, LANE_PARCELS);
}

/* A rank that hung up may have said whose fault that is. */
static ls_status lose(struct link *link, int rank)
{
    struct pollfd lane = { link->sockets[rank][LANE_STANDINGS], POLLIN, 0 };
    int64_t deadline_ms = clock_monotonic_ms() + LAST_WORDS_MS;
    while (!standing_is_gone(tcp_standing(link, rank))) {
        if (lane.fd < 0 || clock_monotonic_ms() > deadline_ms)
            return watch_adopt(link->watch, (struct standing){ STANDING_LEFT, rank });
        poll(&lane, 1, NAP_MS);
    }
    return watch_adopt(link->watch, link->peers[rank].standing);
}

static bool is_due(const struct stream *stream)
{
    return stream->header_left > 0 || stream->due > 0;
}

static void load(struct stream *stream, const struct parcel *parcel)
{
    if (stream->message_left == 0 && stream->due == 0) {
        stream->message_left = parcel->length + parcel->following;
        stream->header = (struct header){ .length = stream->message_left, .cpu = sched_getcpu() };
        stream->header_left = sizeof stream->header;
    }
    stream->next = (char *)parcel->data - stream->due;
    stream->due += (ssize_t)parcel->length;
}

/* Moves the rest of the header and up to `length` bytes. Returns how many, or -1 if the peer is gone. */
static ssize_t move(int fd, struct stream *stream, size_t length, bool sends)
{
    struct iovec parts[] = { { (char *)(&stream->header + 1) - stream->header_left, stream->header_left },
                             { stream->next, length } };
    struct msghdr message = { .msg_iov = parts, .msg_iovlen = LS_COUNT(parts) };
    ssize_t moved = sends ? sendmsg(fd, &message, MSG_NOSIGNAL) : recvmsg(fd, &message, 0);
    if (moved <= 0)
        return moved < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
    size_t of_header = LS_MIN((size_t)moved, stream->header_left), of_message = moved - of_header;
    stream->header_left -= of_header;
    stream->message_left -= of_message;
    stream->next += of_message;
    stream->due -= (ssize_t)of_message;
    return moved;
}

static ls_status serve(struct link *link, int rank, bool *advanced, struct ls_error *err)
{
    struct stream *out = &link->peers[rank].out, *in = &link->peers[rank].in;
    int fd = link->sockets[rank][LANE_PARCELS];
    size_t expected = in->header_left > 0 ? in->message_left : 0;
    bool opens = in->header_left > 0;
    ssize_t sent = is_due(out) ? move(fd, out, out->due, true) : 0;
    ssize_t got = is_due(in) ? move(fd, in, in->due, false) : 0;
    if (opens && in->header_left == 0 && in->header.length != expected)
        return ls_fail(err, LS_INVALID, "rank %d sent %zu bytes, not %zu: all ranks must make the same calls",
                       rank, (size_t)in->header.length, expected);
    *advanced |= sent > 0 || got > 0;
    return sent < 0 || got < 0 ? lose(link, rank) : LS_OK;
}

/* Rather than wait, send what later rounds would: that keeps a long wire full. A failure shows again then. */
static bool send_ahead(struct link *link, const struct round *round)
{
    bool advanced = false;
    for (int i = 0; i < round->send_count; i++) {
        int rank = round->sends[i].peer;
        struct stream *out = &link->peers[rank].out;
        if (!is_due(out) && out->message_left > 0)
            advanced |= move(link->sockets[rank][LANE_PARCELS], out, LS_MIN(out->message_left, PARCEL_BYTES),
                             true) > 0;
    }
    return advanced;
}

/* Serves the sockets that are ready, and drops those that are done. */
static ls_status serve_all(struct link *link, bool blindly, bool *advanced, struct ls_error *err)
{
    int kept = 0;
    for (int i = 0; i < link->polled_count; i++) {
        int rank = link->polled_ranks[i];
        ls_status rc = blindly || link->polled[i].revents ? serve(link, rank, advanced, err) : LS_OK;
        if (rc != LS_OK)
            return rc;
        short events = (short)((is_due(&link->peers[rank].out) ? POLLOUT : 0) |
                               (is_due(&link->peers[rank].in) ? POLLIN : 0));
        link->polled[kept] = (struct pollfd){ link->sockets[rank][LANE_PARCELS], events, 0 };
        link->polled_ranks[kept] = rank;
        kept += events != 0;
    }
    link->polled_count = kept;
    return LS_OK;
}

static ls_status finish_round(struct link *link, const struct round *round, struct ls_error *err)
{
    int64_t began_ms = 0;
    double spin_until = 0;
    bool advanced = false;
    ls_status rc = serve_all(link, true, &advanced, err);
    while (rc == LS_OK && link->polled_count > 0) {
        double now = clock_monotonic_seconds();
        if (advanced || spin_until == 0)
            spin_until = now + link->spin_seconds;
        bool spins = now < spin_until, blindly = spins && link->polled_count <= MOST_TO_TRY_BLINDLY;
        if (spins && !advanced)
            sched_yield(); /* The peer may need this very core. */
        if (!spins) {
            began_ms = began_ms ? began_ms : clock_monotonic_ms();
            if ((rc = watch_check(link->watch, link->polled_ranks[0], began_ms)) != LS_OK)
                break;
        }
        if (!blindly)
            poll(link->polled, link->polled_count, spins ? 0 : NAP_MS);
        advanced = false;
        rc = serve_all(link, blindly, &advanced, err);
        if (rc == LS_OK && !advanced && link->polled_count > 0)
            advanced = send_ahead(link, round);
    }
    if (began_ms)
        watch_rest(link->watch);
    return rc;
}

/* Of two ranks on one core, the higher moves. If they are on two machines after all, that does no harm. */
static void keep_apart(struct link *link)
{
    int cpu = sched_getcpu(), own = link->watch->rank;
    bool shared = false;
    for (int rank = 0; rank < own; rank++)
        shared |= link->peers[rank].in.header.cpu == cpu;
    if (!shared)
        return;
    cpu_set_t taken;
    CPU_ZERO(&taken);
    for (int rank = 0; rank < link->watch->size; rank++)
        CPU_SET(rank == own ? cpu : link->peers[rank].in.header.cpu, &taken);
    cores_leave(&taken, &link->next_move_ms);
}

static ls_status connect_all(struct link *link, struct ls_error *err)
{
    int lost = 0;
    ls_status rc = mesh_connect(link->mesh, link->watch, &lost, err);
    mesh_close(link->mesh);
    link->mesh = NULL;
    return rc == LS_RETRY ? lose(link, lost) : rc;
}

static void enlist(struct link *link, const struct parcel *parcel, bool sends)
{
    struct peer *peer = &link->peers[parcel->peer];
    bool listed = is_due(&peer->out) || is_due(&peer->in);
    load(sends ? &peer->out : &peer->in, parcel);
    if (!listed && (is_due(&peer->out) || is_due(&peer->in)))
        link->polled_ranks[link->polled_count++] = parcel->peer;
}

static ls_status tcp_exchange(struct link *link, const struct round *round, struct ls_error *err)
{
    ls_status rc = link->mesh ? connect_all(link, err) : LS_OK;
    if (rc != LS_OK)
        return rc;
    if (link->roomy)
        keep_apart(link);
    for (int i = 0; i < round->receive_count; i++)
        enlist(link, &round->receives[i], false);
    for (int i = 0; i < round->send_count; i++)
        enlist(link, &round->sends[i], true);
    return finish_round(link, round, err);
}

static void tcp_close(struct link *link, bool drained)
{
    (void)drained;
    mesh_close(link->mesh);
    close_lane(link, LANE_PARCELS);
    close_lane(link, LANE_STANDINGS);
    free(link->sockets);
    free(link->peers);
    free(link->polled);
    free(link->polled_ranks);
    free(link);
}

static ls_status tcp_open(const struct collective_config *config, struct watch *watch, struct link **out,
                          struct ls_error *err)
{
    struct link *link = memory_new(1, sizeof *link);
    *link = (struct link){
        .watch = watch,
        .sockets = memory_new(watch->size, sizeof *link->sockets),
        .peers = memory_new(watch->size, sizeof *link->peers),
        .polled = memory_new(watch->size, sizeof *link->polled),
        .polled_ranks = memory_new(watch->size, sizeof *link->polled_ranks),
        .spin_seconds = cores_spin_seconds(config->addresses ? 1 : watch->size),
        .roomy = cpu_allowance() >= watch->size,
    };
    for (int rank = 0; rank < watch->size; rank++)
        link->sockets[rank][LANE_PARCELS] = link->sockets[rank][LANE_STANDINGS] = -1;
    ls_status rc = mesh_open(config, link->sockets, &link->mesh, err);
    if (rc == LS_OK)
        *out = link;
    else
        tcp_close(link, false);
    return rc;
}

const struct link_ops link_tcp = {
    .means = "TCP",
    .round_bytes = 16 << 20,
    .parcel_bytes = PARCEL_BYTES,
    .latency_bytes = 16 << 10,
    .open = tcp_open,
    .exchange = tcp_exchange,
    .announce = tcp_announce,
    .standing = tcp_standing,
    .close = tcp_close,
};
