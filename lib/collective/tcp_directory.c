#include "collective/tcp_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"
#include "collective/roster.h"
#include "collective/thread.h"

enum { LOOKUP_PAUSE_MS = 10 };

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct entry {
    char *host;
    in_port_t port;
    unsigned lookups;
    atomic_int failure; /* Of the last look-up, as getaddrinfo's code. */
    /* `found` is the resolver's while WANTED, and the owner's otherwise. */
    _Atomic enum { IDLE, WANTED, FOUND } state;
    struct endpoint found;
};

struct directory {
    atomic_int users; /* The owner and the resolver, which may be stuck in a look-up when the owner leaves. */
    int rank, size;
    char *folder; /* NULL if the addresses are named. */
    struct entry entries[];
};

static struct endpoint endpoint_from(const struct sockaddr *address, in_port_t port)
{
    union socket_address copy;
    memcpy(&copy, address, address->sa_family == AF_INET ? sizeof copy.v4 : sizeof copy.v6);
    if (address->sa_family != AF_INET)
        return (struct endpoint){ copy.v6.sin6_addr, port };
    return (struct endpoint){ { .s6_addr32 = { 0, 0, htonl(0xffff), copy.v4.sin_addr.s_addr } }, port };
}

static struct endpoint loopback(in_port_t port)
{
    return (struct endpoint){ { .s6_addr32 = { 0, 0, htonl(0xffff), htonl(INADDR_LOOPBACK) } }, port };
}

/* BBR paces each burst at the rate that it last saw, and now and then all but stops to measure the path. */
static void avoid_pacing(int fd)
{
    char name[16] = "";
    getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){ sizeof name - 1 });
    if (text_starts_with(name, "bbr") &&
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "cubic", strlen("cubic")) != 0)
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

static int open_socket(const struct endpoint *endpoint, bool listens)
{
    union socket_address address = { .v6 = { AF_INET6, endpoint->port, .sin6_addr = endpoint->ip } };
    bool v4 = IN6_IS_ADDR_V4MAPPED(&endpoint->ip);
    if (v4)
        address.v4 =
            (struct sockaddr_in){ AF_INET, endpoint->port, .sin_addr = { endpoint->ip.s6_addr32[3] } };
    socklen_t length = v4 ? sizeof address.v4 : sizeof address.v6;
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    avoid_pacing(fd);
    if (!v4)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
    if (listens ? bind(fd, &address.any, length) == 0 && listen(fd, SOMAXCONN) == 0
                : connect(fd, &address.any, length) == 0 || errno == EINPROGRESS)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

int endpoint_dial(const struct endpoint *endpoint)
{
    return open_socket(endpoint, false);
}

struct endpoint endpoint_of_peer(int fd, in_port_t port)
{
    union socket_address address = { 0 };
    bool known = getpeername(fd, &address.any, &(socklen_t){ sizeof address }) == 0;
    return endpoint_from(&address.any, known ? port : 0);
}

/* A name with several addresses gives the next one each time. Returns getaddrinfo's code. */
static int look_up(struct entry *entry, int flags, struct endpoint *out)
{
    struct addrinfo wanted = { .ai_flags = flags, .ai_socktype = SOCK_STREAM }, *all = NULL;
    int failure = getaddrinfo(entry->host, NULL, &wanted, &all);
    if (failure)
        return failure;
    const struct addrinfo *chosen = all;
    for (unsigned i = entry->lookups++; i > 0; i--)
        chosen = chosen->ai_next ? chosen->ai_next : all;
    *out = endpoint_from(chosen->ai_addr, entry->port);
    freeaddrinfo(all);
    return 0;
}

void directory_close(struct directory *directory)
{
    if (!directory || atomic_fetch_sub(&directory->users, 1) > 1)
        return;
    for (int rank = 0; rank < directory->size; rank++)
        free(directory->entries[rank].host);
    if (directory->folder) /* The ranks may meet there again, at other ports. */
        roster_remove(directory->folder, FILE_PORT, directory->rank);
    free(directory->folder);
    free(directory);
}

static void *resolve(void *context)
{
    struct directory *directory = context;
    for (int rank = 0; atomic_load(&directory->users) > 1; rank = (rank + 1) % directory->size) {
        struct entry *entry = &directory->entries[rank];
        if (atomic_load(&entry->state) == WANTED) {
            int failure = look_up(entry, 0, &entry->found);
            atomic_store(&entry->failure, failure);
            atomic_store(&entry->state, failure ? IDLE : FOUND);
        }
        if (rank == directory->size - 1)
            clock_sleep_ms(LOOKUP_PAUSE_MS);
    }
    directory_close(directory);
    return NULL;
}

static ls_status start_resolver(struct directory *directory, struct ls_error *err)
{
    pthread_t thread;
    atomic_store(&directory->users, 2);
    if (!thread_start_quiet(&thread, resolve, directory)) {
        atomic_store(&directory->users, 1);
        return ls_fail(err, LS_IO, "start a thread to look up names: %m");
    }
    pthread_detach(thread);
    return LS_OK;
}

/* Cuts `address` up. */
static bool parse_address(char *address, struct entry *entry)
{
    char *colon = strrchr(address, ':');
    int64_t port;
    if (!colon || !text_to_integer(colon + 1, 1, UINT16_MAX, &port))
        return false;
    *colon = '\0';
    bool bracketed = *address == '[' && colon[-1] == ']';
    if (bracketed)
        colon[-1] = '\0';
    entry->host = memory_string(address + bracketed);
    entry->port = htons(port);
    return *entry->host && !strpbrk(entry->host, bracketed ? "[] " : "[]: ");
}

static ls_status parse_addresses(struct directory *directory, const char *addresses, struct ls_error *err)
{
    const char *mark = strstr(addresses, COLLECTIVE_RANK_MARK), *next = addresses;
    bool valid = !mark || !strchr(addresses, ',');
    for (int rank = 0; valid && rank < directory->size; rank++) {
        int length = (int)strcspn(next, ",");
        char *address = mark ? text_format("%.*s%d%s", (int)(mark - addresses), addresses, rank,
                                           mark + strlen(COLLECTIVE_RANK_MARK))
                             : text_format("%.*s", length, next);
        valid = parse_address(address, &directory->entries[rank]) &&
                (mark || (next[length] == ',') == (rank + 1 < directory->size));
        next += length + (next[length] == ',');
        free(address);
    }
    if (valid)
        return LS_OK;
    return ls_fail(
        err, LS_INVALID,
        "the addresses must be %d times HOST:PORT with commas between, or one with %s in it, not \"%s\"",
        directory->size, COLLECTIVE_RANK_MARK, addresses);
}

/* A pod's name may not be known yet, so a rank with a name listens on all of its host's addresses. */
static int listen_as(struct entry *own)
{
    struct endpoint endpoint = loopback(own->port);
    if (text_equal(own->host, "localhost") || text_ends_with(own->host, ".localhost") ||
        look_up(own, AI_NUMERICHOST, &endpoint) == 0)
        return open_socket(&endpoint, true);
    int fd = open_socket(&(struct endpoint){ in6addr_any, own->port }, true);
    endpoint.ip.s6_addr32[3] = htonl(INADDR_ANY);
    return fd < 0 && errno == EAFNOSUPPORT ? open_socket(&endpoint, true) : fd;
}

static ls_status open_named(struct directory *directory, const struct collective_config *config,
                            int *listener, in_port_t *port, struct ls_error *err)
{
    struct entry *own = &directory->entries[config->rank];
    ls_status rc = parse_addresses(directory, config->addresses, err);
    if (rc != LS_OK)
        return rc;
    *port = own->port;
    if ((*listener = listen_as(own)) < 0)
        return ls_fail(err, LS_IO, "listen on port %d as %s: %m", ntohs(own->port), own->host);
    return start_resolver(directory, err);
}

static ls_status open_local(struct directory *directory, const struct collective_config *config,
                            int *listener, in_port_t *port, struct ls_error *err)
{
    struct endpoint any_port = loopback(0);
    union socket_address own = { 0 };
    directory->folder = memory_string(config->folder);
    if ((*listener = open_socket(&any_port, true)) < 0 ||
        getsockname(*listener, &own.any, &(socklen_t){ sizeof own }) != 0)
        return ls_fail(err, LS_IO, "listen on loopback: %m");
    *port = own.v4.sin_port;
    int fd = roster_create(config->folder, FILE_PORT, config->rank, 0);
    bool written = fd >= 0 && file_write_all(fd, port, sizeof *port);
    if ((fd >= 0 && close(fd) != 0) || !written)
        return ls_fail(err, LS_IO, "post this rank's port in %s: %m", config->folder);
    return LS_OK;
}

ls_status directory_open(const struct collective_config *config, struct directory **out, int *listener,
                         in_port_t *port, struct ls_error *err)
{
    struct directory *directory = memory_new(1, sizeof *directory + config->size * sizeof(struct entry));
    directory->users = 1;
    directory->rank = config->rank;
    directory->size = config->size;
    int fd = -1;
    ls_status rc = (config->addresses ? open_named : open_local)(directory, config, &fd, port, err);
    if (rc != LS_OK) {
        if (fd >= 0)
            close(fd);
        directory_close(directory);
        return rc;
    }
    *listener = fd;
    *out = directory;
    return LS_OK;
}

static bool read_port(const char *folder, int rank, struct endpoint *out)
{
    in_port_t port = 0;
    int fd = roster_open(folder, FILE_PORT, rank, O_RDONLY);
    if (fd < 0)
        return false;
    bool whole = read(fd, &port, sizeof port) == sizeof port;
    close(fd);
    *out = loopback(port);
    return whole;
}

bool directory_take(struct directory *directory, int rank, struct endpoint *out)
{
    struct entry *entry = &directory->entries[rank];
    if (directory->folder)
        return read_port(directory->folder, rank, out);
    if (look_up(&(struct entry){ .host = entry->host, .port = entry->port }, AI_NUMERICHOST, out) == 0)
        return true;
    int state = atomic_load(&entry->state);
    if (state == FOUND)
        *out = entry->found;
    if (state != WANTED)
        atomic_store(&entry->state, state == FOUND ? IDLE : WANTED);
    return state == FOUND;
}

void directory_describe(struct directory *directory, int rank, char *out, size_t size)
{
    struct entry *entry = &directory->entries[rank];
    int failure = atomic_load(&entry->failure);
    if (directory->folder)
        snprintf(out, size, "loopback");
    else if (failure)
        snprintf(out, size, "%s (%s)", entry->host, gai_strerror(failure));
    else
        snprintf(out, size, "%s port %d", entry->host, ntohs(entry->port));
}
