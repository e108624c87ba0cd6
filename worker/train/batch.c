#include "worker/train/batch.h"

int64_t batch_steps_per_epoch(const struct job *job)
{
    return (int64_t)((job->splits[SPLIT_TRAIN].data.rows + job->spec->batch_size - 1) /
                     job->spec->batch_size);
}

struct batch batch_of_step(const struct job *job, int64_t step, int share)
{
    const struct run_spec *spec = job->spec;
    int64_t steps = batch_steps_per_epoch(job);
    size_t all = job->splits[SPLIT_TRAIN].data.rows, first = (size_t)(step % steps) * spec->batch_size;
    size_t rows = LS_MIN(spec->batch_size, all - first), shares = (size_t)job->workers;
    return (struct batch){
        .step = step,
        .order = order_of_epoch(all, spec->data.shuffle, spec->seed, step / steps),
        .first = first,
        .rows = rows,
        .own = { rows * (size_t)share / shares, rows * ((size_t)share + 1) / shares },
    };
}
