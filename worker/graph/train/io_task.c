#include "worker/graph/train/io_task.h"

static ls_status run(void *context, size_t number, struct ls_error *err)
{
    struct io_task *io_task = context;
    (void)number;
    ls_status rc = io_task->task(io_task->context, err);
    atomic_store(&io_task->done, true);
    wakeup_send(io_task->wakeup);
    return rc;
}

ls_status io_task_open(struct io_task *io_task, struct ls_error *err)
{
    return background_start(run, io_task, &io_task->background, err);
}

void io_task_close(struct io_task *io_task)
{
    background_stop(io_task->background);
    io_task->background = NULL;
}

void io_task_begin(struct io_task *io_task)
{
    atomic_store(&io_task->done, false);
    io_task->under_way = true;
    background_add(io_task->background);
}

ls_status io_task_finish(struct io_task *io_task, struct ls_error *err)
{
    io_task->under_way = false;
    return background_finish(io_task->background, err);
}
