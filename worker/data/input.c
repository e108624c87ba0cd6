#include "worker/data/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <isa-l/igzip_lib.h>

#include "base/memory.h"

enum { STEP_BYTES = 4 << 20, DAMAGE_SEARCH_BYTES = 64 << 20 };

struct gzip {
    struct inflate_state state;
    bool in_member, failed;
    size_t file_bytes; /* Taken from the file so far. */
    uint8_t packed[4 * INPUT_HEAD_SIZE];
};

static ls_status read_plain(int fd, void *buffer, size_t size, size_t *got, struct ls_error *err)
{
    for (*got = 0; *got < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, (char *)buffer + *got, size - *got));
        if (count < 0)
            return ls_fail(err, LS_IO, "%m");
        if (count == 0)
            break;
        *got += (size_t)count;
    }
    return LS_OK;
}

/* Keeps half a buffer ahead, so that a member's header never arrives in parts. */
static ls_status refill(struct input *in, struct ls_error *err)
{
    struct gzip *gzip = in->gzip;
    size_t kept = gzip->state.avail_in, got = 0;
    if (kept >= sizeof gzip->packed / 2)
        return LS_OK;
    memmove(gzip->packed, gzip->state.next_in, kept);
    ls_status rc = read_plain(in->fd, gzip->packed + kept, sizeof gzip->packed - kept, &got, err);
    gzip->state.next_in = gzip->packed;
    gzip->state.avail_in = (uint32_t)(kept + got);
    gzip->file_bytes += got;
    return rc;
}

static ls_status damaged(const struct gzip *gzip, const char *how, struct ls_error *err)
{
    return ls_fail(err, LS_INVALID, "byte %zu: the gzip data %s", gzip->file_bytes - gzip->state.avail_in,
                   how);
}

static ls_status start_member(struct gzip *gzip, struct ls_error *err)
{
    struct inflate_state *state = &gzip->state;
    if (*state->next_in == 0) { /* Block devices pad with zeros. */
        while (state->avail_in > 0 && *state->next_in == 0)
            state->next_in++, state->avail_in--;
        return LS_OK;
    }
    if (*state->next_in != 0x1f)
        return damaged(gzip, "is followed by something else", err);
    struct isal_gzip_header header;
    memset(&header, 0, sizeof header);
    isal_inflate_reset(state);
    int code = isal_read_gzip_header(state, &header);
    if (code != ISAL_DECOMP_OK)
        return damaged(gzip, code == ISAL_END_INPUT ? "is truncated" : "has a corrupt header", err);
    state->crc_flag = ISAL_GZIP_NO_HDR_VER;
    gzip->in_member = true;
    return LS_OK;
}

static ls_status inflate_some(struct gzip *gzip, struct ls_error *err)
{
    struct inflate_state *state = &gzip->state;
    uint32_t had = state->avail_in, room = state->avail_out;
    int code = isal_inflate(state);
    if (code != ISAL_DECOMP_OK)
        return damaged(
            gzip, code == ISAL_INCORRECT_CHECKSUM ? "is corrupt: its checksum is wrong" : "is corrupt", err);
    gzip->in_member = state->block_state != ISAL_BLOCK_FINISH;
    if (gzip->in_member && state->avail_in == had && state->avail_out == room)
        return damaged(gzip, had ? "is corrupt" : "is truncated", err);
    return LS_OK;
}

static ls_status read_gzip(struct input *in, void *buffer, size_t size, size_t *got, struct ls_error *err)
{
    struct gzip *gzip = in->gzip;
    ls_status rc = LS_OK;
    gzip->state.next_out = buffer;
    gzip->state.avail_out = (uint32_t)size;
    while (rc == LS_OK && gzip->state.avail_out > 0) {
        rc = refill(in, err);
        if (rc != LS_OK || (!gzip->in_member && gzip->state.avail_in == 0))
            break;
        rc = gzip->in_member ? inflate_some(gzip, err) : start_member(gzip, err);
    }
    gzip->failed = rc != LS_OK;
    *got = size - gzip->state.avail_out;
    return rc;
}

static ls_status read_head(struct input *in, struct ls_error *err)
{
    struct stat info;
    if (in->fd < 0 || fstat(in->fd, &info) != 0)
        return ls_fail(err, errno == EIO || errno == ESTALE ? LS_IO : LS_INVALID, "%m");
    if (!S_ISREG(info.st_mode))
        return ls_fail(err, LS_INVALID, S_ISDIR(info.st_mode) ? "is a folder" : "is not a regular file");
    in->stored_bytes = (uint64_t)info.st_size;
    ls_status rc = read_plain(in->fd, in->head, sizeof in->head, &in->head_length, err);
    if (rc != LS_OK || in->head_length < 2 || memcmp(in->head, "\x1f\x8b", 2) != 0)
        return rc;
    in->gzip = memory_new(1, sizeof *in->gzip);
    isal_inflate_init(&in->gzip->state);
    in->gzip->state.next_in = memcpy(in->gzip->packed, in->head, in->head_length);
    in->gzip->state.avail_in = (uint32_t)in->head_length;
    in->gzip->file_bytes = in->head_length;
    return read_gzip(in, in->head, sizeof in->head, &in->head_length, err);
}

ls_status input_open(const char *path, atomic_llong *ticks, struct input **out, struct ls_error *err)
{
    struct input *in = memory_new(1, sizeof *in);
    in->path = path;
    in->ticks = ticks;
    in->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A named pipe must not hang the open. */
    ls_status rc = read_head(in, err);
    if (rc == LS_OK)
        *out = in;
    else
        input_close(in);
    return rc;
}

ls_status input_read(struct input *in, void *buffer, size_t size, size_t *got, struct ls_error *err)
{
    *got = LS_MIN(size, in->head_length - in->head_taken);
    memcpy(buffer, in->head + in->head_taken, *got);
    in->head_taken += *got;
    while (*got < size) {
        size_t step = LS_MIN(size - *got, (size_t)STEP_BYTES), count = 0;
        char *target = (char *)buffer + *got;
        ls_status rc = in->gzip ? read_gzip(in, target, step, &count, err)
                                : read_plain(in->fd, target, step, &count, err);
        *got += count;
        input_tick(in);
        if (rc != LS_OK || count < step)
            return rc;
    }
    return LS_OK;
}

ls_status input_seek(struct input *in, uint64_t offset, struct ls_error *err)
{
    in->head_taken = LS_MIN(offset, in->head_length);
    if (lseek(in->fd, (off_t)LS_MAX(offset, in->head_length), SEEK_SET) < 0)
        return ls_fail(err, LS_IO, "%m");
    return LS_OK;
}

void input_find_damage(struct input *in, struct ls_error *err)
{
    if (!in->gzip || in->gzip->failed)
        return;
    char ignored[INPUT_HEAD_SIZE];
    for (size_t total = 0, got = 1; got > 0 && total < DAMAGE_SEARCH_BYTES; total += got)
        if (read_gzip(in, ignored, sizeof ignored, &got, err) != LS_OK)
            return;
}

void input_tick(const struct input *in)
{
    if (in->ticks)
        atomic_fetch_add(in->ticks, 1);
}

void input_close(struct input *in)
{
    if (!in)
        return;
    if (in->fd >= 0)
        close(in->fd);
    free(in->gzip);
    free(in);
}
