#include "cli/home/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/format.h"
#include "base/random.h"
#include "run/layout.h"
#include "run/scratch.h"

#define MEMORY_FOLDER "/dev/shm"

/* Whoever works on a run locks the first byte of its marker. The command that carries it out locks both. */
enum { WORK_BYTE, CARRY_BYTE };
enum { CLAIM_MS = 40000, LOCK_PAUSE_MS = 20, RESERVE_BYTES = 128 << 10 };

const char *ledger_annotation(const cJSON *resource, const char *key)
{
    return cJSON_GetStringValue(json_member(json_get(resource, "metadata.annotations"), key));
}

void ledger_annotate(cJSON *resource, const char *key, const char *value)
{
    json_set_member(json_get(resource, "metadata.annotations"), key, cJSON_CreateString(value));
}

void ledger_admit(cJSON *manifest, const char *namespace, const char *database_address)
{
    char uid[UUID_SIZE];
    random_uuid(uid);
    if (!json_get(manifest, "metadata.name")) {
        char *name = text_format("%.58s%.5s", json_string(manifest, "metadata.generateName", ""), uid);
        json_set_string(manifest, "metadata.name", name);
        free(name);
    }
    json_set_string(manifest, "metadata.uid", uid);
    json_set_string(manifest, "metadata.namespace", namespace);
    json_set_time(manifest, "metadata.creationTimestamp", clock_wall_ms(), 3);
    json_set(manifest, "metadata.annotations", cJSON_CreateObject());
    ledger_annotate(manifest, LEDGER_DATABASE, database_address);
}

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

ls_status ledger_read(const char *path, cJSON **document, struct ls_error *err)
{
    struct text content = { 0 };
    ls_status rc = file_read(path, 16 << 20, &content, err);
    if (rc == LS_OK && json_parse(content.data, content.length, document, err) != LS_OK)
        rc = ls_wrap(err, LS_INVALID, "%s", path);
    text_free(&content);
    return rc;
}

static ls_status check_format(const char *path, const cJSON *resource, struct ls_error *err)
{
    return format_check_json(path, json_get(resource, "status"), FORMAT_RUN, err);
}

ls_status ledger_load(const char *home, const char *name, const char *uid, cJSON **resource,
                      struct ls_error *err)
{
    char *folder = layout_run(home, name, uid), *path = path_resolve(folder, "run.json");
    ls_status rc = ledger_read(path, resource, err);
    if (rc == LS_OK && (rc = check_format(path, *resource, err)) != LS_OK) {
        cJSON_Delete(*resource);
        *resource = NULL;
    }
    free(path);
    free(folder);
    return rc;
}

static bool is_better(const cJSON *resource, const cJSON *best, const char *database_address)
{
    bool here = text_equal(ledger_annotation(resource, LEDGER_DATABASE), database_address);
    if (!best || here != text_equal(ledger_annotation(best, LEDGER_DATABASE), database_address))
        return here || !best;
    return json_time_ms(resource, "metadata.creationTimestamp") >
           json_time_ms(best, "metadata.creationTimestamp");
}

ls_status ledger_find(const char *home, const char *reference, const char *database_address, cJSON **resource,
                      struct ls_error *err)
{
    const char *name = text_starts_with(reference, "local/") ? reference + strlen("local/") : reference;
    bool plain = *name && *name != '.' && !strpbrk(name, "/*?[]{},\\");
    char *pattern = text_format("runs/{%s/*,*/%s}/run.json", name, name);
    glob_t found = { 0 };
    cJSON *best = NULL;
    const char *best_path = NULL;
    ls_status rc = plain ? folder_find(home, pattern, &found, err) : LS_OK;
    for (size_t i = 0; rc == LS_OK && i < found.gl_pathc; i++) {
        cJSON *next = NULL;
        rc = ledger_read(found.gl_pathv[i], &next, err);
        bool wins = rc == LS_OK && !ledger_annotation(next, LEDGER_TRACKED) &&
                    is_better(next, best, database_address);
        cJSON_Delete(wins ? best : next);
        best = wins ? next : best;
        best_path = wins ? found.gl_pathv[i] : best_path;
    }
    if (rc == LS_OK)
        rc = check_format(best_path, best, err);
    globfree(&found);
    free(pattern);
    if (rc == LS_OK && !best)
        rc = ls_fail(err, LS_INVALID, "no run that `lockstep run` made in %s has the name or UID \"%s\"",
                     home, reference);
    if (rc == LS_OK)
        *resource = best;
    else
        cJSON_Delete(best);
    return rc;
}

static bool is_carried(int fd)
{
    struct flock lock = { .l_type = F_WRLCK, .l_start = CARRY_BYTE, .l_len = 1 };
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* One try, with the codes of ledger_visit. The lock counts only while its file still has the name. */
static ls_status try_lock(const char *path, bool carry, int *lock, struct ls_error *err)
{
    struct flock range = { .l_type = F_WRLCK, .l_start = WORK_BYTE, .l_len = carry ? 2 : 1 };
    struct stat info;
    int fd = open(path, (carry ? O_CREAT : 0) | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        return ls_fail(err, errno == ENOENT ? LS_INVALID : LS_IO, "%s: %m", path);
    bool held = fcntl(fd, F_OFD_SETLK, &range) != 0 && (errno == EAGAIN || errno == EACCES);
    if (!held && (fstat(fd, &info) != 0 || info.st_nlink > 0)) {
        *lock = fd;
        return LS_OK;
    }
    ls_status rc = is_carried(fd) ? ls_fail(err, LS_INVALID, "another command is carrying this run out")
                                  : ls_fail(err, LS_RETRY, "another command is storing this run's results");
    close(fd);
    return rc;
}

static ls_status take_lock(const char *home, const char *uid, bool carry, int64_t deadline_ms, int *lock,
                           struct ls_error *err)
{
    char *path = text_format("%s/running/%s", home, uid);
    ls_status rc;
    while ((rc = try_lock(path, carry, lock, err)) == LS_RETRY && clock_monotonic_ms() < deadline_ms)
        clock_sleep_ms(LOCK_PAUSE_MS);
    free(path);
    return rc;
}

/* On a file system that cannot reserve room, a run begins without. */
static bool fill_marker(int lock, const char *name)
{
    return file_write_all(lock, name, strlen(name)) && fsync(lock) == 0 &&
           (fallocate(lock, 0, 0, RESERVE_BYTES) == 0 || (errno != ENOSPC && errno != EDQUOT));
}

ls_status ledger_claim(const char *home, const struct run *run, int *lock, struct ls_error *err)
{
    char *folder = path_resolve(home, "running");
    ls_status rc = folder_make(folder, 0700, err);
    if (rc == LS_OK)
        rc = take_lock(home, run->uid, true, clock_monotonic_ms() + CLAIM_MS, lock, err);
    bool is_new = rc == LS_OK && pread(*lock, &(char){ 0 }, 1, 0) == 0;
    if (rc == LS_OK && !fill_marker(*lock, run->name)) {
        rc = ls_fail(err, LS_IO, "%s/%s: %m", folder, run->uid);
        ledger_release(home, run->uid, *lock, is_new);
    }
    free(folder);
    return rc;
}

void ledger_give_up_reserve(const struct run *run, int lock)
{
    (void)!ftruncate(lock, (off_t)strlen(run->name));
}

ls_status ledger_visit(const char *home, const char *uid, int64_t deadline_ms, int *lock,
                       struct ls_error *err)
{
    return take_lock(home, uid, false, deadline_ms, lock, err);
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

void ledger_remove_drafts(const char *run_folder)
{
    remove_matches(run_folder, "{run.json.,journal/}*.draft");
}

void ledger_remove_scratch(const char *home, const struct run *run)
{
    char *in_memory = text_format("lockstep-%s-*", run->uid), *folder = layout_run(home, run->name, run->uid);
    remove_matches(MEMORY_FOLDER, in_memory);
    remove_matches(folder, "attempt-*/exchange");
    for (int attempt = 0; attempt <= run->status.attempt; attempt++)
        (void)!scratch_remove(folder, attempt, &(struct ls_error){ 0 });
    free(folder);
    free(in_memory);
}
