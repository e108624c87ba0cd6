#include "worker/data/fetch/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"
#include "worker/data/fetch/beat.h"
#include "worker/data/fetch/room.h"

enum {
    MARK_EVERY_MS = 200,
    SYNC_EVERY_BYTES = 256 << 20, /* So that the last sync is too short to look like a hang. */
    COPY_BYTES = 1 << 20,
};

static ls_status write_failed(const struct draft *d, struct ls_error *err)
{
    if (errno == ENOSPC || errno == EDQUOT)
        return ls_fail(
            err, LS_IO,
            "the disk of the cache %s is full (%m); enlarge it, or choose another with data.cache.path",
            d->fetcher->root);
    return ls_fail(err, LS_IO, "write %s: %m", d->path);
}

ls_status draft_open(struct draft *d, const char *path, struct ls_error *err)
{
    d->path = memory_string(path);
    d->mark = text_format("%s.mark", path);
    d->hash = XXH3_createState();
    d->sha256 = d->checksum ? EVP_MD_CTX_new() : NULL;
    d->marked_ms = clock_monotonic_ms();
    d->fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    return d->fd < 0 ? write_failed(d, err) : draft_restart(d, err);
}

ls_status draft_restart(struct draft *d, struct ls_error *err)
{
    if (d->length && ftruncate(d->fd, 0) != 0)
        return write_failed(d, err);
    d->length = d->synced_length = 0;
    if (!d->hash || XXH3_64bits_reset(d->hash) != XXH_OK ||
        (d->checksum && (!d->sha256 || !EVP_DigestInit_ex(d->sha256, EVP_sha256(), NULL))))
        return ls_fail(err, LS_IO, "cannot start a checksum");
    return LS_OK;
}

ls_status draft_append(struct draft *d, const void *bytes, size_t length, struct ls_error *err)
{
    ls_status rc = room_check(d->most_bytes, d->length + (int64_t)length, err);
    if (rc != LS_OK)
        return rc;
    if (!file_write_all(d->fd, bytes, length))
        return write_failed(d, err);
    d->length += (int64_t)length;
    XXH3_64bits_update(d->hash, bytes, length);
    if (d->sha256)
        EVP_DigestUpdate(d->sha256, bytes, length);
    if (d->length - d->synced_length >= SYNC_EVERY_BYTES) {
        if (fdatasync(d->fd) != 0)
            return write_failed(d, err);
        d->synced_length = d->length;
    }
    fetcher_tick(d->fetcher);
    return draft_pulse(d, err);
}

/* A mark that is lost or torn costs only a download. */
static void write_mark(struct draft *d)
{
    uint64_t mark[2] = { (uint64_t)d->length, XXH3_64bits_digest(d->hash) };
    int fd = open(d->mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd >= 0 && file_write_all(fd, mark, sizeof mark))
        d->marked_length = d->length;
    if (fd >= 0)
        close(fd);
    d->marked_ms = clock_monotonic_ms();
}

ls_status draft_pulse(struct draft *d, struct ls_error *err)
{
    if (d->length != d->marked_length && clock_monotonic_ms() - d->marked_ms >= MARK_EVERY_MS)
        write_mark(d);
    if (beat_is_lost(d->beat) || atomic_load(d->abandon))
        return ls_fail(err, LS_PEER, "the download was given up");
    return fetcher_check(d->fetcher, err);
}

ls_status draft_salvage(struct draft *d, const char *path, struct ls_error *err)
{
    uint64_t mark[2] = { 0 };
    struct text note = { 0 };
    char *mark_path = text_format("%s.mark", path);
    if (d->length == 0 && file_read(mark_path, sizeof mark, &note, err) == LS_OK &&
        note.length == sizeof mark)
        memcpy(mark, note.data, sizeof mark);
    text_free(&note);
    free(mark_path);
    int fd = mark[0] && mark[0] <= (uint64_t)d->most_bytes ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return LS_OK;
    char *block = memory_new(COPY_BYTES, 1);
    ls_status rc = LS_OK;
    for (ssize_t count;
         rc == LS_OK && (count = read(fd, block, LS_MIN(mark[0] - (uint64_t)d->length, COPY_BYTES))) > 0;)
        rc = draft_append(d, block, (size_t)count, err);
    free(block);
    close(fd);
    if (rc == LS_OK && ((uint64_t)d->length != mark[0] || XXH3_64bits_digest(d->hash) != mark[1]))
        rc = draft_restart(d, err);
    if (rc == LS_OK)
        write_mark(d);
    if (rc != LS_PEER) /* Also after a failure, which may have been for want of the space that it takes. */
        unlink(path);
    return rc;
}

static ls_status verify(struct draft *d, struct ls_error *err)
{
    unsigned char digest[32];
    char found[sizeof "sha256:" + 2 * sizeof digest] = "sha256:";
    EVP_DigestFinal_ex(d->sha256, digest, NULL);
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(found + strlen("sha256:") + 2 * i, 3, "%02x", digest[i]);
    if (strcasecmp(found, d->checksum) == 0)
        return LS_OK;
    return ls_fail(err, LS_INVALID, "the checksum of its %lld bytes is %s, not %s", (long long)d->length,
                   found, d->checksum);
}

ls_status draft_finish(struct draft *d, const char *target, struct ls_error *err)
{
    ls_status rc = d->checksum ? verify(d, err) : LS_OK;
    if (rc != LS_OK)
        return rc;
    bool synced = fsync(d->fd) == 0, closed = close(d->fd) == 0;
    d->fd = -1;
    rc = synced && closed && file_rename(d->path, target) ? LS_OK : write_failed(d, err);
    unlink(d->mark);
    return rc;
}

void draft_close(struct draft *d)
{
    if (d->fd >= 0) {
        if (d->length != d->marked_length)
            write_mark(d);
        close(d->fd);
    }
    XXH3_freeState(d->hash);
    EVP_MD_CTX_free(d->sha256);
    free(d->path);
    free(d->mark);
}
