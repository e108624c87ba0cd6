#include "cli/local/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "cli/local/launch.h"
#include "run/layout.h"
#include "run/lifecycle.h"
#include "store/query.h"

#define MEMORY_FOLDER "/dev/shm"

ls_status ledger_save(const char *home, const struct run *run, struct ls_error *err)
{
    cJSON *resource = json_copy(run->resource);
    json_set(resource, "status", run_status_document(run));
    char *folder = layout_run(home, run->name, run->uid), *path = path_resolve(folder, "run.json"),
         *text = json_print(resource);
    ls_status rc = folder_make(folder, 0775, err);
    if (rc == LS_OK)
        rc = file_publish(path, text, strlen(text), 0600, err); /* Variables may hold secrets. */
    free(text);
    free(path);
    free(folder);
    cJSON_Delete(resource);
    return rc;
}

ls_status ledger_load(const char *home, const char *name, const char *uid, cJSON **resource,
                      struct ls_error *err)
{
    char *folder = layout_run(home, name, uid), *path = path_resolve(folder, "run.json");
    struct text content = { 0 };
    ls_status rc = file_read(path, 16 << 20, &content, err);
    if (rc == LS_OK && json_parse(content.data, content.length, resource, err) != LS_OK)
        rc = ls_wrap(err, LS_INVALID, "%s", path);
    text_free(&content);
    free(path);
    free(folder);
    return rc;
}

/* LS_INVALID if it is held. The lock counts only while its file still has the name. */
static ls_status take_lock(const char *path, int flags, int *lock, struct ls_error *err)
{
    for (;;) {
        struct stat info;
        int fd = open(path, flags | O_RDWR | O_CLOEXEC, 0600);
        if (fd < 0)
            return ls_fail(err, LS_IO, "%s: %m", path);
        if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
            close(fd);
            return ls_fail(err, LS_INVALID, "another command is carrying this run out");
        }
        if (fstat(fd, &info) != 0 || info.st_nlink > 0) {
            *lock = fd;
            return LS_OK;
        }
        close(fd);
    }
}

ls_status ledger_claim(const char *home, const struct run *run, int *lock, struct ls_error *err)
{
    char *folder = path_resolve(home, "running"), *path = path_resolve(folder, run->uid);
    ls_status rc = folder_make(folder, 0700, err);
    /* Another command's sweep holds a lock for a moment. */
    for (int tries = 0; tries == 0 ? rc == LS_OK : rc == LS_INVALID && tries < 10; tries++) {
        clock_sleep_ms(tries ? 50 : 0);
        rc = take_lock(path, O_CREAT, lock, err);
    }
    if (rc == LS_OK && !file_write_all(*lock, run->name, strlen(run->name))) {
        rc = ls_fail(err, LS_IO, "%s: %m", path);
        close(*lock);
    }
    free(path);
    free(folder);
    return rc;
}

void ledger_release(const char *home, const char *uid, int lock, bool recorded)
{
    char *path = text_format("%s/running/%s", home, uid);
    if (recorded)
        unlink(path);
    close(lock);
    free(path);
}

/* Memory is faster than a disk's write-back, where there is enough: a container often has only 64 MiB. */
char *ledger_exchange_folder(const char *home, const struct run *run)
{
    struct statvfs memory;
    bool roomy = statvfs(MEMORY_FOLDER, &memory) == 0 && memory.f_bavail * memory.f_frsize >= (size_t)2 << 30;
    if (roomy && access(MEMORY_FOLDER, W_OK) == 0 && text_equal(run->spec.transport, "volume"))
        return text_format(MEMORY_FOLDER "/lockstep-%s-%d", run->uid, run->status.attempt);
    char *run_folder = layout_run(home, run->name, run->uid),
         *folder = layout_exchange(run_folder, run->status.attempt);
    free(run_folder);
    return folder;
}

static void remove_matches(const char *folder, const char *pattern)
{
    struct ls_error ignored;
    glob_t found;
    ls_status rc = folder_find(folder, pattern, &found, &ignored);
    for (size_t i = 0; rc == LS_OK && i < found.gl_pathc; i++)
        rc = folder_remove(found.gl_pathv[i], &ignored);
    globfree(&found);
}

static void clean_up(const char *home, const struct run *run)
{
    char *in_memory = text_format("lockstep-%s-*", run->uid), *folder = layout_run(home, run->name, run->uid);
    launch_kill_strays(run->uid, -1, -1);
    remove_matches(MEMORY_FOLDER, in_memory);
    remove_matches(folder, "attempt-*/{exchange,*.draft}");
    free(folder);
    free(in_memory);
}

static ls_status record_end(const char *home, struct run *run, struct store *store, struct ls_error *err)
{
    struct decision decision;
    lifecycle_abort(&run->status, "Abandoned", "its command was killed; `lockstep run --resume` continues it",
                    clock_wall_ms(), &decision);
    if (run->status.phase != PHASE_SUSPENDED)
        run->status = decision.status;
    cJSON *record = run_record(run);
    ls_status rc = ledger_save(home, run, err);
    if (rc == LS_OK)
        rc = store_put_run(store, record, err);
    cJSON_Delete(record);
    const struct run_event *end = &decision.events[0];
    if (rc == LS_OK && decision.event_count && status_is_final(&run->status))
        rc = store_add_event(store,
                             &(struct store_event){ run->uid, end->key, run->status.finished_ms, true,
                                                    end->reason, end->message },
                             err);
    return rc == LS_OK ? store_revoke_run(store, run->uid, err) : rc;
}

/* True when nothing more is to be done for it. */
static bool settle(const char *home, const char *uid, const char *name, struct store *store)
{
    struct ls_error err;
    struct store_run stored;
    struct run run;
    cJSON *resource = NULL;
    if (!*name || ledger_load(home, name, uid, &resource, &err) != LS_OK)
        return true;
    ls_status rc = run_open(&run, resource, &err);
    clean_up(home, &run);
    if (rc == LS_OK) /* It may belong to another database than this command's. */
        rc = store_find_run(store, uid, &stored, &err);
    if (rc == LS_OK) {
        store_run_free(&stored);
        rc = record_end(home, &run, store, &err);
    }
    run_close(&run);
    cJSON_Delete(resource);
    return rc == LS_OK;
}

void ledger_sweep(const char *home, struct store *store)
{
    struct ls_error ignored;
    glob_t found;
    bool listed = folder_find(home, "running/*", &found, &ignored) == LS_OK;
    for (size_t i = 0; listed && i < found.gl_pathc; i++) {
        const char *uid = strrchr(found.gl_pathv[i], '/') + 1;
        char name[64] = "";
        int lock;
        if (take_lock(found.gl_pathv[i], 0, &lock, &ignored) == LS_OK)
            ledger_release(home, uid, lock,
                           read(lock, name, sizeof name - 1) >= 0 && settle(home, uid, name, store));
    }
    globfree(&found);
}
