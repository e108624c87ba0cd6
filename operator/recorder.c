#include "operator/recorder.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"
#include "operator/objects.h"
#include "store/provenance.h"
#include "store/store.h"

enum { STOP_PATIENCE_MS = 3000, WARNING_INTERVAL_MS = 30000, MOST_LOG_BYTES = 8 << 20 };

enum task_kind { TASK_PUT, TASK_GRANT, TASK_EVENT, TASK_LOG, TASK_IMAGE, TASK_REVOKE };

struct task {
    TAILQ_ENTRY(task) link;
    enum task_kind kind;
    struct receipt receipt; /* Given once it is done, if it says anything. */
    char *text;             /* The record, the password, a message, an output or a digest. */
    char key[sizeof((struct run_event *)0)->key], reason[RUN_REASON_SIZE];
    bool warning;
    int64_t time_ms;
    int attempt, rank;
    size_t log_bytes;
    int failures;
    int64_t due_ms;
};

TAILQ_HEAD(task_list, task);

struct recorder {
    pthread_t thread;
    void (*wake)(void *context);
    void *context;
    /* The thread's own: */
    struct store *store;
    bool migrated;
    int64_t warned_ms;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct task_list tasks, done;
    const struct task *current; /* Still in `tasks`, and not to be changed. */
    size_t log_bytes;           /* In `tasks`. */
    int64_t stop_by_ms, begin_by_ms;
};

static void task_free(struct task *task)
{
    free(task->text);
    free(task);
}

static ls_status put_run(struct store *store, const char *text, struct ls_error *err)
{
    cJSON *record = NULL;
    ls_status rc = json_parse(text, strlen(text), &record, err);
    if (rc == LS_OK)
        rc = store_put_run(store, record, err);
    cJSON_Delete(record);
    return rc;
}

static ls_status perform(struct store *store, const struct task *task, struct ls_error *err)
{
    const char *uid = task->receipt.run_uid;
    struct store_event event = { .run_uid = uid,
                                 .key = task->key,
                                 .time_ms = task->time_ms,
                                 .warning = task->warning,
                                 .reason = task->reason,
                                 .message = task->text };
    switch (task->kind) {
    case TASK_PUT:
        return put_run(store, task->text, err);
    case TASK_GRANT:
        return store_grant_run(store, uid, task->text, err);
    case TASK_EVENT:
        return store_add_event(store, &event, err);
    case TASK_LOG:
        return store_put_log(store, uid, task->attempt, task->rank, task->text, err);
    case TASK_IMAGE:
        return store_put_provenance(store, uid, task->attempt, task->rank, "image_digest", task->text, err);
    default:
        return store_revoke_run(store, uid, err);
    }
}

/* With a NULL task it only brings the schema up to date. Any failure has the schema checked again, since
 * the database may have been replaced. */
static ls_status attempt(struct recorder *recorder, const struct task *task)
{
    struct ls_error err;
    ls_status rc = task ? perform(recorder->store, task, &err) : store_migrate(recorder->store, &err);
    recorder->migrated = rc == LS_OK;
    int64_t now_ms = clock_monotonic_ms();
    if (rc != LS_OK && (!recorder->warned_ms || now_ms - recorder->warned_ms >= WARNING_INTERVAL_MS)) {
        log_warning("runs go on, but cannot be recorded yet: %s", err.text);
        recorder->warned_ms = now_ms;
    } else if (rc == LS_OK && task && recorder->warned_ms && task->failures) {
        log_info("Postgres takes records again");
        recorder->warned_ms = 0;
    }
    return rc;
}

static bool same_run(const struct task *a, const struct task *b)
{
    return text_equal(a->receipt.run_uid, b->receipt.run_uid);
}

/* A task that failed waits, and the later ones of its run with it, so that it holds up no other run. */
static void postpone(struct task *failed)
{
    int64_t due_ms = clock_monotonic_ms() + random_backoff_ms(++failed->failures, 200, 10000);
    for (struct task *task = failed; task; task = TAILQ_NEXT(task, link))
        if (same_run(task, failed))
            task->due_ms = due_ms;
}

static void work_on(struct recorder *recorder, struct task *task)
{
    recorder->current = task;
    pthread_mutex_unlock(&recorder->lock);
    ls_status rc = attempt(recorder, task);
    pthread_mutex_lock(&recorder->lock);
    recorder->current = NULL;
    task->receipt.refused = rc == LS_INVALID && task->kind != TASK_PUT && task->kind != TASK_REVOKE;
    if (rc != LS_OK && !task->receipt.refused) {
        postpone(task);
        return;
    }
    TAILQ_REMOVE(&recorder->tasks, task, link);
    recorder->log_bytes -= task->log_bytes;
    const struct receipt *receipt = &task->receipt;
    if (receipt->outcome_stored || receipt->login_granted || receipt->login_revoked || receipt->event_hash) {
        TAILQ_INSERT_TAIL(&recorder->done, task, link);
        recorder->wake(recorder->context);
    } else {
        task_free(task);
    }
}

/* The first task that is due. Without one, *due_ms is when to look again. */
static struct task *next_task(struct recorder *recorder, int64_t *due_ms)
{
    int64_t now_ms = clock_monotonic_ms();
    *due_ms = now_ms + 60000;
    if (now_ms >= recorder->begin_by_ms)
        return NULL;
    for (struct task *task = TAILQ_FIRST(&recorder->tasks); task; task = TAILQ_NEXT(task, link)) {
        if (task->due_ms <= now_ms)
            return task;
        *due_ms = LS_MIN(*due_ms, task->due_ms);
    }
    return NULL;
}

static bool migrate(struct recorder *recorder)
{
    pthread_mutex_unlock(&recorder->lock);
    ls_status rc = attempt(recorder, NULL);
    pthread_mutex_lock(&recorder->lock);
    return rc == LS_OK;
}

static void *serve(void *context)
{
    struct recorder *recorder = context;
    int failures = 0;
    pthread_mutex_lock(&recorder->lock);
    while (clock_monotonic_ms() < recorder->stop_by_ms) {
        int64_t due_ms;
        struct task *task = recorder->migrated ? next_task(recorder, &due_ms) : NULL;
        if (task) {
            work_on(recorder, task);
        } else if (recorder->stop_by_ms != INT64_MAX) {
            break;
        } else if (recorder->migrated) {
            clock_wait_until(&recorder->changed, &recorder->lock, due_ms);
        } else if (migrate(recorder)) {
            failures = 0;
        } else {
            due_ms = clock_monotonic_ms() + random_backoff_ms(++failures, 200, 2000);
            while (recorder->stop_by_ms == INT64_MAX &&
                   clock_wait_until(&recorder->changed, &recorder->lock, due_ms))
                continue;
        }
    }
    pthread_mutex_unlock(&recorder->lock);
    return NULL;
}

struct recorder *recorder_start(const char *database_url, void (*wake)(void *context), void *context)
{
    struct recorder *recorder = memory_new(1, sizeof *recorder);
    *recorder = (struct recorder){
        .wake = wake, .context = context, .store = store_new(database_url), .stop_by_ms = INT64_MAX
    };
    recorder->begin_by_ms = INT64_MAX;
    pthread_mutex_init(&recorder->lock, NULL);
    pthread_cond_init(&recorder->changed, NULL);
    TAILQ_INIT(&recorder->tasks);
    TAILQ_INIT(&recorder->done);
    if (pthread_create(&recorder->thread, NULL, serve, recorder) != 0) {
        log_error("there is no room for a thread");
        abort();
    }
    return recorder;
}

void recorder_stop(struct recorder *recorder)
{
    pthread_mutex_lock(&recorder->lock);
    recorder->stop_by_ms = clock_monotonic_ms() + STOP_PATIENCE_MS;
    pthread_cond_signal(&recorder->changed);
    pthread_mutex_unlock(&recorder->lock);
    pthread_join(recorder->thread, NULL);
    TAILQ_CONCAT(&recorder->tasks, &recorder->done, link);
    for (struct task *task = TAILQ_FIRST(&recorder->tasks), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        task_free(task);
    }
    store_free(recorder->store);
    pthread_cond_destroy(&recorder->changed);
    pthread_mutex_destroy(&recorder->lock);
    free(recorder);
}

void recorder_fence(struct recorder *recorder, int64_t begin_by_ms)
{
    pthread_mutex_lock(&recorder->lock);
    if (begin_by_ms > recorder->begin_by_ms)
        pthread_cond_signal(&recorder->changed);
    recorder->begin_by_ms = begin_by_ms;
    pthread_mutex_unlock(&recorder->lock);
}

size_t recorder_backlog(struct recorder *recorder)
{
    size_t count = 0;
    pthread_mutex_lock(&recorder->lock);
    for (const struct task *task = TAILQ_FIRST(&recorder->tasks); task; task = TAILQ_NEXT(task, link))
        count++;
    pthread_mutex_unlock(&recorder->lock);
    return count;
}

/* A newer record takes the place of one that still waits, so an outage costs one record a run. */
static void submit(struct recorder *recorder, const char *run_uid, struct task fresh)
{
    TEXT_COPY(fresh.receipt.run_uid, run_uid);
    pthread_mutex_lock(&recorder->lock);
    struct task *task;
    TAILQ_FOREACH(task, &recorder->tasks, link)
    {
        if (!same_run(task, &fresh))
            continue;
        fresh.due_ms = task->due_ms;
        if (task->kind == TASK_PUT && fresh.kind == TASK_PUT && task != recorder->current &&
            !fresh.receipt.outcome_stored && !task->receipt.outcome_stored)
            break;
    }
    if (task) {
        free(task->text);
        task->text = fresh.text;
    } else {
        task = memory_new(1, sizeof *task);
        *task = fresh;
        TAILQ_INSERT_TAIL(&recorder->tasks, task, link);
    }
    pthread_cond_signal(&recorder->changed);
    pthread_mutex_unlock(&recorder->lock);
}

void recorder_put_run(struct recorder *recorder, const char *run_uid, const cJSON *record, bool final)
{
    submit(recorder, run_uid,
           (struct task){ .kind = TASK_PUT, .text = json_print(record), .receipt.outcome_stored = final });
}

void recorder_add_event(struct recorder *recorder, const char *run_uid, const struct run_event *event,
                        int64_t time_ms)
{
    struct task task = { .kind = TASK_EVENT,
                         .receipt.event_hash = object_hash(event->key),
                         .text = memory_string(event->message),
                         .warning = event->warning,
                         .time_ms = time_ms };
    TEXT_COPY(task.key, event->key);
    TEXT_COPY(task.reason, event->reason);
    submit(recorder, run_uid, task);
}

bool recorder_put_log(struct recorder *recorder, const char *run_uid, int attempt, int rank, const char *text)
{
    size_t size = strlen(text) + 1;
    pthread_mutex_lock(&recorder->lock);
    bool fits = recorder->log_bytes + size <= MOST_LOG_BYTES;
    recorder->log_bytes += fits ? size : 0;
    pthread_mutex_unlock(&recorder->lock);
    if (!fits) {
        log_warning("run %s: the output of rank %d is dropped: too much waits for Postgres", run_uid, rank);
        return false;
    }
    submit(recorder, run_uid,
           (struct task){ .kind = TASK_LOG,
                          .text = memory_string(text),
                          .attempt = attempt,
                          .rank = rank,
                          .log_bytes = size });
    return true;
}

void recorder_put_image(struct recorder *recorder, const char *run_uid, int attempt, int rank,
                        const char *digest)
{
    submit(
        recorder, run_uid,
        (struct task){ .kind = TASK_IMAGE, .text = memory_string(digest), .attempt = attempt, .rank = rank });
}

void recorder_grant(struct recorder *recorder, const char *run_uid, const char *password)
{
    submit(
        recorder, run_uid,
        (struct task){ .kind = TASK_GRANT, .text = memory_string(password), .receipt.login_granted = true });
}

void recorder_revoke(struct recorder *recorder, const char *run_uid)
{
    submit(recorder, run_uid, (struct task){ .kind = TASK_REVOKE, .receipt.login_revoked = true });
}

bool recorder_take_receipt(struct recorder *recorder, struct receipt *receipt)
{
    pthread_mutex_lock(&recorder->lock);
    struct task *task = TAILQ_FIRST(&recorder->done);
    if (task) {
        TAILQ_REMOVE(&recorder->done, task, link);
        *receipt = task->receipt;
    }
    pthread_mutex_unlock(&recorder->lock);
    if (!task)
        return false;
    task_free(task);
    return true;
}
