/* The thread that keeps routine work on the volume away from the server's. */
#include <stdlib.h>
#include <string.h>

#include "agent/mlflow/call.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

/* A look for artifacts is followed by a pause that is many times as long. */
enum { SAVE_PAUSE_MS = 2000, PAUSE_PER_LOOK = 500, LONGEST_LOOK_PAUSE_MS = 60000, FINISH_SECONDS = 5 };

/* Sleeps until the client's first call, unless `at_work`. False once the agent stops. */
static bool await_turn(struct mlflow *mlflow, bool at_work)
{
    pthread_mutex_t *lock = &mlflow->ledger.lock;
    pthread_mutex_lock(lock);
    while (!at_work && !mlflow->used && !mlflow->stopping)
        pthread_cond_wait(&mlflow->wake, lock);
    int64_t due_ms = clock_monotonic_ms() + SAVE_PAUSE_MS;
    while (!mlflow->stopping && clock_wait_until(&mlflow->wake, lock, due_ms))
        continue;
    bool goes_on = !mlflow->stopping;
    pthread_mutex_unlock(lock);
    return goes_on;
}

static void *keep_up(void *context)
{
    struct mlflow *mlflow = context;
    const struct identity *identity = mlflow->ledger.identity;
    struct outbox *outbox = mlflow->receiver->outbox;
    struct listing listing = { 0 };
    /* An agent before this one may have been killed before it saw them all. */
    bool has_runs = artifacts_look(&listing, identity, outbox, false);
    int64_t look_due_ms = 0;
    while (await_turn(mlflow, has_runs)) {
        has_runs = true;
        ledger_save_changes(&mlflow->ledger);
        int64_t began_ms = clock_monotonic_ms();
        if (began_ms < look_due_ms)
            continue;
        artifacts_look(&listing, identity, outbox, false);
        look_due_ms =
            began_ms + LS_MIN((clock_monotonic_ms() - began_ms) * PAUSE_PER_LOOK, LONGEST_LOOK_PAUSE_MS);
    }
    ledger_save_changes(&mlflow->ledger);
    if (outbox_counts(outbox).refused_records > 0) /* A full spool may have dropped some. */
        listing.count = 0;
    artifacts_look(&listing, identity, outbox, true);
    free(listing.hashes);
    return NULL;
}

ls_status mlflow_start(struct receiver *receiver, const struct identity *identity, struct mlflow **out,
                       struct ls_error *err)
{
    struct mlflow *mlflow = memory_new(1, sizeof *mlflow);
    *mlflow = (struct mlflow){
        .receiver = receiver,
        .ledger = { .identity = identity,
                    .board = receiver->board,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .writing = PTHREAD_MUTEX_INITIALIZER },
        .wake = PTHREAD_COND_INITIALIZER,
    };
    int failure = pthread_create(&mlflow->thread, NULL, keep_up, mlflow);
    if (failure) {
        free(mlflow);
        return ls_fail(err, LS_IO, "start the thread for MLflow's runs: %s", strerror(failure));
    }
    mlflow->experiments = cJSON_CreateObject();
    *out = mlflow;
    return LS_OK;
}

bool mlflow_finish(struct mlflow *mlflow)
{
    if (!mlflow)
        return true;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += FINISH_SECONDS;
    if (pthread_mutex_timedlock(&mlflow->ledger.lock, &deadline) == 0) {
        mlflow->stopping = true;
        pthread_cond_signal(&mlflow->wake);
        pthread_mutex_unlock(&mlflow->ledger.lock);
        if (pthread_timedjoin_np(mlflow->thread, NULL, &deadline) == 0)
            return true;
    }
    log_warning("some of MLflow's artifacts may not be listed: the volume took more than %d s",
                FINISH_SECONDS);
    return false;
}

void mlflow_free(struct mlflow *mlflow)
{
    if (!mlflow)
        return;
    ledger_free(&mlflow->ledger);
    cJSON_Delete(mlflow->experiments);
    free(mlflow);
}
