#include "cli/local/journal.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

enum { RETRY_MS = 500, FINISH_MS = 10000 };

struct entry {
    struct entry *next;
    cJSON *record; /* It is a run, or else a log, or else an event. */
    char *output;
    int attempt, rank;
    struct run_event event;
    int64_t time_ms;
};

struct journal {
    struct store *store;
    const char *run_uid;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct entry *first, **end;
    int64_t finish_by_ms;
    struct ls_error failure;
};

static ls_status store_entry(struct journal *j, const struct entry *entry)
{
    if (entry->record)
        return store_put_run(j->store, entry->record, &j->failure);
    if (entry->output)
        return store_put_log(j->store, j->run_uid, entry->attempt, entry->rank, entry->output, &j->failure);
    struct store_event event = {
        .run_uid = j->run_uid,
        .key = entry->event.key,
        .time_ms = entry->time_ms,
        .warning = entry->event.warning,
        .reason = entry->event.reason,
        .message = entry->event.message,
    };
    return store_add_event(j->store, &event, &j->failure);
}

static void drop_first(struct journal *j)
{
    struct entry *entry = j->first;
    j->first = entry->next;
    if (!j->first)
        j->end = &j->first;
    cJSON_Delete(entry->record);
    free(entry->output);
    free(entry);
}

static void *write_entries(void *context)
{
    struct journal *j = context;
    pthread_mutex_lock(&j->lock);
    while (!j->finish_by_ms || (j->first && clock_monotonic_ms() < j->finish_by_ms)) {
        const struct entry *entry = j->first;
        if (!entry) {
            pthread_cond_wait(&j->wake, &j->lock);
            continue;
        }
        pthread_mutex_unlock(&j->lock);
        ls_status rc = store_entry(j, entry);
        pthread_mutex_lock(&j->lock);
        if (rc == LS_OK)
            drop_first(j);
        else
            clock_wait_until(&j->wake, &j->lock, clock_monotonic_ms() + RETRY_MS);
    }
    pthread_mutex_unlock(&j->lock);
    return NULL;
}

ls_status journal_start(struct store *store, const char *run_uid, struct journal **out, struct ls_error *err)
{
    struct journal *j = memory_new(1, sizeof *j);
    *j = (struct journal){
        .store = store,
        .run_uid = run_uid,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
        .end = &j->first,
    };
    int failure = pthread_create(&j->thread, NULL, write_entries, j);
    if (failure) {
        free(j);
        return ls_fail(err, LS_RETRY, "start a thread: %s", strerror(failure));
    }
    *out = j;
    return LS_OK;
}

static struct entry *append(struct journal *j)
{
    struct entry *entry = memory_new(1, sizeof *entry);
    entry->time_ms = clock_wall_ms();
    *j->end = entry;
    j->end = &entry->next;
    return entry;
}

void journal_add(struct journal *journal, const struct run *run, const struct decision *decision)
{
    pthread_mutex_lock(&journal->lock);
    for (size_t i = 0; i < decision->event_count; i++)
        append(journal)->event = decision->events[i];
    append(journal)->record = run_record(run);
    pthread_cond_signal(&journal->wake);
    pthread_mutex_unlock(&journal->lock);
}

void journal_add_log(struct journal *journal, int attempt, int rank, char *output)
{
    pthread_mutex_lock(&journal->lock);
    struct entry *entry = append(journal);
    entry->output = output;
    entry->attempt = attempt;
    entry->rank = rank;
    pthread_cond_signal(&journal->wake);
    pthread_mutex_unlock(&journal->lock);
}

ls_status journal_finish(struct journal *journal, struct ls_error *err)
{
    pthread_mutex_lock(&journal->lock);
    journal->finish_by_ms = clock_monotonic_ms() + FINISH_MS;
    pthread_cond_signal(&journal->wake);
    pthread_mutex_unlock(&journal->lock);
    pthread_join(journal->thread, NULL);
    ls_status rc = journal->first ? ls_fail(err, LS_RETRY, "%s", journal->failure.text) : LS_OK;
    while (journal->first)
        drop_first(journal);
    free(journal);
    return rc;
}
