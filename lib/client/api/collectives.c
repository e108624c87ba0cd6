/* The collective calls. Arguments are checked here, because a call that the gang refuses ends the gang. */
#include <string.h>

#include "base/memory.h"
#include "client/api/handle.h"

enum { STAGING_FLOATS = 1 << 18 };
static const size_t most_floats = (size_t)1 << 40;

struct call {
    struct collective_buffer *buffer;
    void *data;
    size_t count;
    int root;
};

static lockstep_status run(lockstep *ls, handle_work *work, struct call *call)
{
    if (!ls)
        return handle_refuse("the handle is NULL");
    ls_status rc = ls->failure ? LS_OK : handle_guard(work, ls, call, &ls->cause);
    if (rc != LS_OK)
        ls->failure = rc == LS_PEER ? LOCKSTEP_PEER : LOCKSTEP_SYSTEM;
    if (ls->failure)
        *handle_error() = ls->cause;
    else
        atomic_fetch_add_explicit(&ls->ticks, 1, memory_order_relaxed);
    return ls->failure;
}

static lockstep_status run_on_buffer(lockstep *ls, handle_work *work, const float *values, size_t count)
{
    struct call call = { .count = count };
    for (size_t i = 0; ls && !call.buffer && i < ls->buffer_count; i++)
        if (ls->buffers[i]->values == values)
            call.buffer = ls->buffers[i];
    if (ls && !call.buffer)
        return handle_refuse("the buffer is not a pointer that lockstep_buffer gave");
    if (ls && count > call.buffer->capacity)
        return handle_refuse("%zu values do not fit a buffer of %zu", count, call.buffer->capacity);
    return run(ls, work, &call);
}

static ls_status allocate(lockstep *ls, void *arguments, struct ls_error *err)
{
    struct call *call = arguments;
    ls->buffers = memory_resize(ls->buffers, ls->buffer_count + 1, sizeof *ls->buffers);
    ls_status rc = collective_allocate(ls->gang, call->count, BUFFER_PER_RANK, &call->buffer, err);
    if (rc == LS_OK)
        ls->buffers[ls->buffer_count++] = call->buffer;
    return rc;
}

lockstep_status lockstep_buffer(lockstep *ls, size_t count, float **out)
{
    if (!out)
        return handle_refuse("lockstep_buffer needs a place for the pointer");
    *out = NULL;
    if (count == 0 || count > most_floats)
        return handle_refuse("a buffer holds 1 to %zu values, not %zu", most_floats, count);
    struct call call = { .count = count };
    lockstep_status status = run(ls, allocate, &call);
    if (status == LOCKSTEP_OK && call.buffer)
        *out = call.buffer->values;
    return status;
}

static ls_status all_reduce(lockstep *ls, void *arguments, struct ls_error *err)
{
    const struct call *call = arguments;
    return collective_all_reduce(ls->gang, call->buffer, call->count, err);
}

lockstep_status lockstep_all_reduce(lockstep *ls, float *buffer, size_t count)
{
    return run_on_buffer(ls, all_reduce, buffer, count);
}

struct collector {
    float *sums;
    size_t begin;
};

static void collect(void *context, size_t begin, size_t count, const float *sums)
{
    const struct collector *collector = context;
    memcpy(collector->sums + (begin - collector->begin), sums, count * sizeof *sums);
}

/* The sums wait aside until no peer reads the buffer any more. */
static ls_status reduce_scatter(lockstep *ls, void *arguments, struct ls_error *err)
{
    const struct call *call = arguments;
    struct slice slice = collective_slice(call->count, ls->rank, ls->size);
    size_t length = slice.end - slice.begin;
    if (length > ls->sums_capacity) {
        ls->sums = memory_resize(ls->sums, length, sizeof *ls->sums);
        ls->sums_capacity = length;
    }
    struct collector collector = { ls->sums, slice.begin };
    ls_status rc = collective_reduce_scatter(ls->gang, call->buffer, call->count, collect, &collector, err);
    if (rc == LS_OK)
        rc = collective_barrier(ls->gang, err);
    if (rc == LS_OK && length > 0)
        memcpy(call->buffer->values + slice.begin, ls->sums, length * sizeof *ls->sums);
    return rc;
}

lockstep_status lockstep_reduce_scatter(lockstep *ls, float *buffer, size_t count)
{
    return run_on_buffer(ls, reduce_scatter, buffer, count);
}

static ls_status all_gather(lockstep *ls, void *arguments, struct ls_error *err)
{
    const struct call *call = arguments;
    return collective_all_gather(ls->gang, call->buffer, call->count, err);
}

lockstep_status lockstep_all_gather(lockstep *ls, float *buffer, size_t count)
{
    return run_on_buffer(ls, all_gather, buffer, count);
}

static ls_status sum(lockstep *ls, void *arguments, struct ls_error *err)
{
    const struct call *call = arguments;
    return collective_sum(ls->gang, call->data, call->count, err);
}

lockstep_status lockstep_sum(lockstep *ls, double *values, size_t count)
{
    if (!values && count > 0)
        return handle_refuse("the values are NULL");
    return run(ls, sum, &(struct call){ .data = values, .count = count });
}

/* A sum in which all but the root give zeroes. Bytes travel in pairs, as whole numbers: taken as floats, some
 * patterns would not survive an addition. */
static ls_status broadcast_piece(lockstep *ls, unsigned char *bytes, size_t length, bool is_root,
                                 struct ls_error *err)
{
    float *values = ls->staging->values;
    size_t count = (length + 1) / 2;
    memset(values, 0, count * sizeof *values);
    for (size_t i = 0; is_root && i < length; i += 2)
        values[i / 2] = (float)(bytes[i] | (i + 1 < length ? bytes[i + 1] << 8 : 0));
    ls_status rc = collective_all_reduce(ls->gang, ls->staging, count, err);
    for (size_t i = 0; rc == LS_OK && !is_root && i < length; i++)
        bytes[i] = (unsigned char)((int)values[i / 2] >> i % 2 * 8);
    return rc;
}

static ls_status broadcast(lockstep *ls, void *arguments, struct ls_error *err)
{
    const struct call *call = arguments;
    ls_status rc = LS_OK;
    if (ls->size == 1)
        return rc;
    if (!ls->staging)
        rc = collective_allocate(ls->gang, STAGING_FLOATS, BUFFER_PER_RANK, &ls->staging, err);
    for (size_t done = 0; rc == LS_OK && done < call->count; done += 2 * STAGING_FLOATS)
        rc = broadcast_piece(ls, (unsigned char *)call->data + done,
                             LS_MIN(call->count - done, 2 * STAGING_FLOATS), ls->rank == call->root, err);
    return rc;
}

lockstep_status lockstep_broadcast(lockstep *ls, void *data, size_t bytes, int root)
{
    if (!data && bytes > 0)
        return handle_refuse("the data is NULL");
    if (ls && (root < 0 || root >= ls->size))
        return handle_refuse("the root must be a rank from 0 to %d, not %d", ls->size - 1, root);
    return run(ls, broadcast, &(struct call){ .data = data, .count = bytes, .root = root });
}

static ls_status barrier(lockstep *ls, void *unused, struct ls_error *err)
{
    (void)unused;
    return collective_barrier(ls->gang, err);
}

lockstep_status lockstep_barrier(lockstep *ls)
{
    return run(ls, barrier, NULL);
}

lockstep_range lockstep_slice(const lockstep *ls, size_t count, int rank)
{
    if (!ls || rank < 0 || rank >= ls->size)
        return (lockstep_range){ 0, 0 };
    struct slice slice = collective_slice(count, rank, ls->size);
    return (lockstep_range){ slice.begin, slice.end };
}
