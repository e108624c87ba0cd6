/* A file's bytes from first to last, inflated if it is gzipped. Errors here do not name the file. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { INPUT_HEAD_SIZE = 64 << 10 };

struct input {
    const char *path;
    char head[INPUT_HEAD_SIZE]; /* The first bytes, for telling formats apart. Reading starts with them. */
    size_t head_length, head_taken;
    int fd;
    uint64_t stored_bytes;
    struct gzip *gzip; /* NULL for a plain file. */
    atomic_llong *ticks;
};

/* Borrows `path` and `ticks`, which may be NULL. On failure *out is untouched. */
LS_MUST_USE ls_status input_open(const char *path, atomic_llong *ticks, struct input **out,
                                 struct ls_error *err);
/* *got is less than `size` only at the end of the file. */
LS_MUST_USE ls_status input_read(struct input *in, void *buffer, size_t size, size_t *got,
                                 struct ls_error *err);
/* Goes to that byte of a file that is not gzipped. */
LS_MUST_USE ls_status input_seek(struct input *in, uint64_t offset, struct ls_error *err);
/* A damaged gzip stream yields nonsense before its checksum fails. After a parser's error, this reads on for
 * a while, and replaces `err` if such damage is the real cause. */
void input_find_damage(struct input *in, struct ls_error *err);
void input_tick(const struct input *in);
/* Accepts NULL. */
void input_close(struct input *in);
