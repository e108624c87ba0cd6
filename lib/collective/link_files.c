/* A link through files. Each rank writes only its own outbox, and polls its peers' with direct reads.
 *
 * An outbox is one page for the rank's standing, then two slots that the rounds use in turn. A parcel fills
 * whole pages and ends with a seal, so that a stale, torn or half-written one reads as "not yet". */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <xxhash.h>

#include "base/clock.h"
#include "base/memory.h"
#include "collective/flusher.h"
#include "collective/link.h"
#include "collective/roster.h"

enum {
    PAGE = 4096,
    ROUND_BYTES = 8 << 20,
    EAGER_BYTES = 128 << 10, /* Larger parcels are polled by their last page alone. */
    CHECK_EVERY_MS = 20,     /* How often a wait asks whether peers have left. */
    LONGEST_PAUSE_US = 10000,
    MOST_STALE_READS = 100,
};

struct seal {
    uint64_t round, length, checksum;
};

struct link {
    struct watch *watch;
    char *folder;
    int outbox;
    struct flusher *flusher; /* NULL if each write is synced at once. */
    int *inboxes;            /* By rank; -1 while closed. */
    rlim_t spare_files;      /* How many more inboxes may stay open. */
    bool direct;             /* Without it, only opening a file anew gets past the cache. */
    int stale_reads;         /* In a row. */
    uint64_t round;          /* From 1; 0 seals a standing. */
    size_t slot_bytes;
    unsigned char *stage; /* One slot's worth, aligned for direct I/O. */
};

static size_t sealed_size(size_t length)
{
    return (length + sizeof(struct seal) + PAGE - 1) / PAGE * PAGE;
}

static off_t slot_offset(const struct link *link)
{
    return PAGE + link->round % 2 * link->slot_bytes;
}

static void seal_parcel(unsigned char *pages, const void *data, size_t length, uint64_t round)
{
    if (length > 0)
        memcpy(pages, data, length);
    struct seal seal = { round, length, XXH3_64bits_withSeed(pages, length, round) };
    memcpy(pages + sealed_size(length) - sizeof seal, &seal, sizeof seal);
}

static bool write_stage(struct link *link, size_t length, off_t offset)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = pwrite(link->outbox, link->stage + done, length - done, offset + done);
        if (written < 0 && errno != EINTR)
            return false;
        done += LS_MAX(written, 0);
    }
    return link->flusher ? flusher_note_write(link->flusher) : fdatasync(link->outbox) == 0;
}

static int open_inbox(struct link *link, int peer)
{
    int fd = roster_open(link->folder, FILE_OUTBOX, peer, O_RDONLY | (link->direct ? O_DIRECT : 0));
    if (fd < 0 && errno == ENOENT) {
        /* NFS remembers a missing name until the folder is opened again. */
        int folder = open(link->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (folder >= 0)
            close(folder);
        errno = ENOENT;
    }
    if (fd >= 0 && !link->direct)
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return fd;
}

/* LS_RETRY when the bytes are not there yet. With LS_IO, errno says why. */
static ls_status read_inbox(struct link *link, int peer, unsigned char *pages, size_t length, off_t offset)
{
    int fd = link->inboxes[peer];
    if (fd >= 0)
        link->spare_files++;
    else
        fd = open_inbox(link, peer);
    ssize_t got = fd < 0 ? -1 : pread(fd, pages, length, offset);
    int cause = errno;
    bool whole = got == (ssize_t)length, keep = whole && link->direct && link->spare_files > 0;
    link->inboxes[peer] = keep ? fd : -1;
    if (keep)
        link->spare_files--;
    else if (fd >= 0)
        close(fd);
    link->stale_reads = got < 0 && cause == ESTALE ? link->stale_reads + 1 : 0;
    errno = cause;
    if (whole)
        return LS_OK;
    bool passing =
        cause == ENOENT || cause == EINTR || (cause == ESTALE && link->stale_reads < MOST_STALE_READS);
    return got >= 0 || passing ? LS_RETRY : LS_IO;
}

/* One try, with the codes of read_inbox. */
static ls_status fetch(struct link *link, const struct parcel *parcel, off_t offset, uint64_t round)
{
    size_t size = sealed_size(parcel->length), head = size > EAGER_BYTES ? size - PAGE : 0;
    ls_status rc = read_inbox(link, parcel->peer, link->stage + head, size - head, offset + head);
    if (rc != LS_OK)
        return rc;
    struct seal seal;
    memcpy(&seal, link->stage + size - sizeof seal, sizeof seal);
    if (seal.round != round || seal.length != parcel->length)
        return LS_RETRY;
    if (head > 0 && (rc = read_inbox(link, parcel->peer, link->stage, head, offset)) != LS_OK)
        return rc;
    if (seal.checksum != XXH3_64bits_withSeed(link->stage, parcel->length, round))
        return LS_RETRY;
    if (parcel->length > 0)
        memcpy(parcel->data, link->stage, parcel->length);
    return LS_OK;
}

static ls_status try_receive(struct link *link, const struct parcel *parcel)
{
    return fetch(link, parcel, slot_offset(link) + parcel->place * sealed_size(parcel->room), link->round);
}

static struct standing files_standing(struct link *link, int peer)
{
    struct standing standing = { STANDING_PRESENT, 0 };
    fetch(link, &(struct parcel){ .peer = peer, .length = sizeof standing, .data = &standing }, 0, 0);
    return standing.rank < link->watch->size ? standing : (struct standing){ STANDING_PRESENT, 0 };
}

static void files_announce(struct link *link, struct standing standing)
{
    seal_parcel(link->stage, &standing, sizeof standing, 0);
    write_stage(link, PAGE, 0);
}

static ls_status check_sender(struct link *link, const struct parcel *parcel)
{
    struct standing standing = files_standing(link, parcel->peer);
    /* It may have sent the parcel just before it left. */
    if (standing_is_gone(standing) && try_receive(link, parcel) != LS_OK)
        return watch_adopt(link->watch, standing);
    return LS_OK;
}

/* Waits for the first of `count` parcels, and keeps an eye on the senders of the others. */
static ls_status receive(struct link *link, const struct parcel *parcels, int count, int64_t began_ms)
{
    double first_try = clock_monotonic_seconds(), checked = first_try;
    ls_status rc;
    for (unsigned checks = 0; (rc = try_receive(link, parcels)) == LS_RETRY;) {
        double now = clock_monotonic_seconds();
        if (now - checked >= CHECK_EVERY_MS * 1e-3) {
            checked = now;
            if (link->flusher) /* The peer may be waiting for this rank's write. */
                flusher_hurry(link->flusher);
            if ((rc = check_sender(link, parcels)) != LS_OK ||
                (count > 1 && (rc = check_sender(link, &parcels[1 + checks++ % (count - 1)])) != LS_OK) ||
                (rc = watch_check(link->watch, parcels->peer, began_ms)) != LS_OK)
                break;
        }
        /* Pauses grow with the wait: they add a sixteenth to it at most, and spare the server. */
        long pause_us = LS_MIN((now - first_try) * 1e6 / 16, LONGEST_PAUSE_US);
        nanosleep(&(struct timespec){ .tv_nsec = 1 + pause_us * 1000 }, NULL);
    }
    if (checked > first_try)
        watch_rest(link->watch);
    return rc;
}

static ls_status files_exchange(struct link *link, const struct round *round, struct ls_error *err)
{
    size_t end = 0;
    link->round++;
    for (int i = 0, places = 0; i < round->send_count; i++) {
        const struct parcel *parcel = &round->sends[i];
        if (parcel->place < places)
            continue;
        size_t offset = places++ * sealed_size(parcel->room);
        seal_parcel(link->stage + offset, parcel->data, parcel->length, link->round);
        end = offset + sealed_size(parcel->length);
    }
    if (end > 0 && !write_stage(link, end, slot_offset(link)))
        return ls_fail(err, LS_IO, "write this rank's outbox in %s: %m", link->folder);

    int64_t began_ms = clock_monotonic_ms();
    for (int i = 0; i < round->receive_count; i++) {
        ls_status rc = receive(link, &round->receives[i], round->receive_count - i, began_ms);
        if (rc == LS_IO)
            return ls_fail(err, rc, "read rank %d's outbox in %s: %m", round->receives[i].peer, link->folder);
        if (rc != LS_OK)
            return rc;
    }
    return LS_OK;
}

static void files_close(struct link *link, bool drained)
{
    for (int peer = 0; peer < link->watch->size; peer++)
        if (link->inboxes[peer] >= 0)
            close(link->inboxes[peer]);
    flusher_stop(link->flusher);
    if (link->outbox >= 0)
        close(link->outbox); /* A write that was lost shows as this rank being late. */
    if (drained)
        roster_remove(link->folder, FILE_OUTBOX, link->watch->rank);
    if (link->stage != MAP_FAILED)
        munmap(link->stage, link->slot_bytes);
    free(link->inboxes);
    free(link->folder);
    free(link);
}

/* Some file systems refuse direct I/O when the file is opened, and others at the first write. */
static bool create_outbox(struct link *link)
{
    int rank = link->watch->rank, plain = roster_create(link->folder, FILE_DRAFT, rank, 0);
    link->outbox = plain;
    /* At full size before it has its name, since readers cache a file's size. */
    if (plain < 0 || ftruncate(plain, PAGE + 2 * link->slot_bytes) != 0 ||
        !roster_rename(link->folder, FILE_DRAFT, FILE_OUTBOX, rank))
        return false;
    link->outbox = roster_open(link->folder, FILE_OUTBOX, rank, O_RDWR | O_DIRECT);
    link->direct = link->outbox >= 0 && pwrite(link->outbox, link->stage, PAGE, 0) == PAGE;
    if (link->direct) {
        close(plain);
        return true;
    }
    int cause = errno;
    if (link->outbox >= 0)
        close(link->outbox);
    link->outbox = plain;
    errno = cause;
    return cause == EINVAL || cause == EOPNOTSUPP;
}

static ls_status files_open(const struct collective_config *config, struct watch *watch, struct link **out,
                            struct ls_error *err)
{
    struct rlimit files = { 0 };
    getrlimit(RLIMIT_NOFILE, &files);
    struct link *link = memory_new(1, sizeof *link);
    *link = (struct link){
        .watch = watch,
        .folder = memory_string(config->folder),
        .outbox = -1,
        .inboxes = memory_new(watch->size, sizeof *link->inboxes),
        .spare_files = files.rlim_cur / 4,
        .slot_bytes = ROUND_BYTES + (size_t)watch->size * 2 * PAGE,
    };
    for (int peer = 0; peer < watch->size; peer++)
        link->inboxes[peer] = -1;
    link->stage = mmap(NULL, link->slot_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (link->stage == MAP_FAILED || !create_outbox(link)) {
        ls_error_set(err, "make this rank's outbox in %s: %m", link->folder);
        files_close(link, false);
        return LS_IO;
    }
    link->flusher = link->direct ? flusher_start(link->outbox) : NULL;
    *out = link;
    return LS_OK;
}

const struct link_ops link_files = {
    .means = "direct file I/O",
    .round_bytes = ROUND_BYTES,
    .parcel_bytes = ROUND_BYTES,
    .latency_bytes = 128 << 10,
    .open = files_open,
    .exchange = files_exchange,
    .announce = files_announce,
    .standing = files_standing,
    .close = files_close,
};
