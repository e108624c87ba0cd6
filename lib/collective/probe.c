/* Finds the ranks that really share memory.
 *
 * Among ranks that claim one host, the lowest maps a page and the others map it too, only to read, so that no
 * write-back of theirs can disturb it. Once they hold the page, the leader stores fresh nonces in it and
 * never flushes. A mapping that is not shared keeps its old copy; to pass, it would have to be written back
 * and read anew for each nonce in turn. Ranks that fail try again among themselves. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <xxhash.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "collective/gang.h"
#include "collective/roster.h"

enum { NONCES = 3, MOST_PASSES = 8, UNSETTLED = -1 };

/* What each rank tells all others in each round. */
struct card {
    uint64_t host, nonce;
    int64_t leader;
};

struct probe {
    struct collective *c;
    struct card *cards, *own;
    int candidate; /* Whose page this rank tries, or UNSETTLED if it only keeps step. */
    _Atomic uint64_t *page;
};

uint64_t probe_host(const char *folder)
{
    /* One kernel and one mounted file system are needed to share pages, but are no proof of it. */
    struct text boot = { 0 };
    struct stat about = { 0 };
    if (file_read("/proc/sys/kernel/random/boot_id", 256, &boot, &(struct ls_error){ 0 }) != LS_OK)
        text_free(&boot);
    stat(folder, &about);
    uint64_t host = XXH3_64bits_withSeed(boot.data, boot.length, about.st_dev);
    text_free(&boot);
    return host;
}

static ls_status swap_cards(struct probe *probe, struct ls_error *err)
{
    return gang_gather(probe->c, probe->cards, sizeof *probe->cards, err);
}

/* The lowest unsettled rank on the host of `rank`, if there are two or more. */
static int find_candidate(const struct probe *probe, int rank)
{
    const struct card *cards = probe->cards;
    for (int other = 0; cards[rank].leader == UNSETTLED && other < probe->c->watch.size; other++)
        if (other != rank && cards[other].leader == UNSETTLED && cards[other].host == cards[rank].host)
            return LS_MIN(rank, other);
    return UNSETTLED;
}

static bool any_candidate(const struct probe *probe)
{
    for (int rank = 0; rank < probe->c->watch.size; rank++)
        if (find_candidate(probe, rank) != UNSETTLED)
            return true;
    return false;
}

/* Leaves `page` NULL where the mount refuses shared mappings. */
static ls_status map_page(struct probe *probe, bool leads, struct ls_error *err)
{
    const char *folder = probe->c->folder;
    const uint64_t zero = 0;
    int fd = leads ? roster_create(folder, FILE_PROBE, probe->candidate, 0)
                   : roster_open(folder, FILE_PROBE, probe->candidate, O_RDWR);
    ls_status rc = LS_OK;
    if (leads && (fd < 0 || !file_write_all(fd, &zero, sizeof zero) || fdatasync(fd) != 0))
        rc = ls_fail(err, LS_IO, "write a probe in %s: %m", folder);
    if (fd < 0)
        return rc;
    /* Reading first, since touching a page beyond the end of the file, as this mount sees it, is fatal. */
    uint64_t content;
    if (rc == LS_OK && pread(fd, &content, sizeof content, 0) == sizeof content) {
        void *page = mmap(NULL, sizeof zero, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        probe->page = page == MAP_FAILED ? NULL : page;
    }
    close(fd);
    if (probe->page)
        (void)atomic_load(probe->page);
    return rc;
}

static ls_status compare_nonces(struct probe *probe, bool leads, bool *shared, struct ls_error *err)
{
    ls_status rc = LS_OK;
    *shared = probe->page != NULL;
    for (int i = 0; i < NONCES && rc == LS_OK; i++) {
        if ((rc = swap_cards(probe, err)) != LS_OK)
            break;
        random_bytes(&probe->own->nonce, sizeof probe->own->nonce);
        if (leads && probe->page)
            atomic_store(probe->page, probe->own->nonce);
        rc = swap_cards(probe, err);
        *shared = *shared && atomic_load(probe->page) == probe->cards[probe->candidate].nonce;
    }
    return rc;
}

static ls_status run_pass(struct probe *probe, struct ls_error *err)
{
    int rank = probe->c->watch.rank;
    probe->candidate = find_candidate(probe, rank);
    probe->page = NULL;
    bool leads = probe->candidate == rank, follows = !leads && probe->candidate != UNSETTLED, shared = false;
    ls_status rc = leads ? map_page(probe, true, err) : LS_OK;
    if (rc == LS_OK)
        rc = swap_cards(probe, err);
    if (rc == LS_OK && follows)
        rc = map_page(probe, false, err);
    if (rc == LS_OK)
        rc = compare_nonces(probe, leads, &shared, err);
    if (shared)
        probe->own->leader = probe->candidate;
    else if (probe->own->leader == UNSETTLED && (leads || !probe->page))
        probe->own->leader = rank;
    if (rc == LS_OK)
        rc = swap_cards(probe, err);
    if (probe->page)
        munmap((void *)probe->page, sizeof *probe->page);
    if (leads)
        roster_remove(probe->c->folder, FILE_PROBE, rank);
    return rc;
}

ls_status probe_leaders(struct collective *c, uint64_t host, int *leaders, struct ls_error *err)
{
    struct card *cards = memory_new(c->watch.size, sizeof *cards);
    struct probe probe = { .c = c, .cards = cards, .own = &cards[c->watch.rank] };
    *probe.own = (struct card){ .host = host, .leader = UNSETTLED };
    ls_status rc = swap_cards(&probe, err);
    for (int pass = 0; rc == LS_OK && pass < MOST_PASSES && any_candidate(&probe); pass++)
        rc = run_pass(&probe, err);
    for (int rank = 0; rank < c->watch.size; rank++)
        leaders[rank] = cards[rank].leader == UNSETTLED ? rank : (int)cards[rank].leader;
    free(cards);
    return rc;
}
