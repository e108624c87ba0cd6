/* What stands behind lockstep.h. */
#pragma once

#include <pthread.h>

#include "client/api/lockstep.h"
#include "client/sender.h"
#include "collective/collective.h"

struct lockstep {
    int rank, size;
    struct collective *gang;
    struct collective_signals signals;
    struct collective_buffer **buffers;
    size_t buffer_count;
    struct collective_buffer *staging; /* For broadcasts, from the first on. */
    float *sums;                       /* For reduce-scatter. */
    size_t sums_capacity;
    lockstep_status failure; /* Of the gang, which is then of no more use. */
    struct ls_error cause;

    struct sender *sender; /* NULL outside a run. */
    atomic_llong ticks;
    pthread_mutex_t lock; /* For the rest. */
    int64_t step, loss_step;
    bool has_loss;
    double loss;
};

/* The text of lockstep_error. */
struct ls_error *handle_error(void);
#define handle_refuse(...) (ls_error_set(handle_error(), __VA_ARGS__), LOCKSTEP_INVALID)

typedef ls_status handle_work(lockstep *ls, void *arguments, struct ls_error *err);
/* Runs `work`. Where the code under it would abort, it gives LS_IO instead, and leaks what was being built.
 */
LS_MUST_USE ls_status handle_guard(handle_work *work, lockstep *ls, void *arguments, struct ls_error *err);

/* A sender_progress for a handle. */
void handle_write_progress(void *context, FILE *body);
