#include "agent/mlflow/artifacts.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <xxhash.h>

#include "base/clock.h"
#include "base/memory.h"
#include "run/layout.h"

enum { MOST_LISTED = 65536, RECORDS_BYTES = 64 << 10, MOST_WAITING = 4, PATIENCE_MS = 1000 };

struct look {
    const struct listing *before;
    struct listing now;
    struct outbox *outbox;
    struct text records;
    bool last, refused;
};

static int compare_hashes(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* The client keeps a file's time of modification, so only the time of change says when it was logged. */
static int64_t changed_us(const struct stat *about)
{
    return about->st_ctim.tv_sec * INT64_C(1000000) + about->st_ctim.tv_nsec / 1000;
}

static bool needs_report(struct look *look, const FTSENT *file)
{
    const int64_t version[] = { changed_us(file->fts_statp), file->fts_statp->st_size };
    uint64_t hash =
        XXH3_64bits_withSeed(file->fts_path, file->fts_pathlen, XXH3_64bits(version, sizeof version));
    bool known = look->before->count &&
                 bsearch(&hash, look->before->hashes, look->before->count, sizeof hash, compare_hashes);
    struct listing *now = &look->now;
    if (now->count == MOST_LISTED)
        return look->last && !known;
    if (now->count % 1024 == 0)
        now->hashes = memory_resize(now->hashes, now->count + 1024, sizeof hash);
    now->hashes[now->count++] = hash;
    return !known;
}

static void send_records(struct look *look)
{
    if (look->records.length > 0 && !outbox_add_records(look->outbox, &look->records))
        look->refused = true;
    text_free(&look->records);
}

static void report(struct look *look, const FTSENT *file, const char *prefix, const char *relative_path)
{
    char *name = text_format("%s%s", prefix, relative_path);
    struct store_artifact artifact = { .time_us = changed_us(file->fts_statp),
                                       .name = name,
                                       .path = file->fts_path,
                                       .bytes = file->fts_statp->st_size };
    store_record_artifact(&look->records, &artifact);
    free(name);
    if (look->records.length < RECORDS_BYTES)
        return;
    /* The outbox is short, and a folder can be listed faster than the spool is written. */
    for (int waited_ms = 0; waited_ms < PATIENCE_MS && outbox_counts(look->outbox).waiting > MOST_WAITING;
         waited_ms++)
        clock_sleep_ms(1);
    send_records(look);
}

static void look_into(struct look *look, char *folder, const char *run_file)
{
    cJSON *run = NULL;
    struct ls_error ignored; /* The client hears of it when it asks for that run. */
    FTS *walk = fts_open((char *[]){ folder, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *file; walk && !look->refused && (file = fts_read(walk));) {
        if (file->fts_info != FTS_F || file->fts_level == 0 ||
            !text_is_utf8(file->fts_path, file->fts_pathlen) || !needs_report(look, file))
            continue;
        if (!run && ledger_read_file(run_file, &run, &ignored) != LS_OK)
            break;
        report(look, file, json_string(run, "prefix", ""), file->fts_path + strlen(folder) + 1);
    }
    if (walk)
        fts_close(walk);
    cJSON_Delete(run);
}

static int compare_file_names(const void *a, const void *b)
{
    return strcmp(strrchr(*(char *const *)a, '/'), strrchr(*(char *const *)b, '/'));
}

bool artifacts_look(struct listing *listing, const struct identity *identity, struct outbox *outbox,
                    bool last)
{
    struct look look = { .before = listing, .outbox = outbox, .last = last };
    glob_t files;
    ledger_list_files(identity, &files);
    size_t count = files.gl_pathc;
    if (count > 0)
        qsort(files.gl_pathv, count, sizeof *files.gl_pathv, compare_file_names);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && compare_file_names(&files.gl_pathv[i - 1], &files.gl_pathv[i]) == 0)
            continue; /* The same run, in another attempt. */
        char id[MLFLOW_ID_SIZE];
        TEXT_COPY(id, strrchr(files.gl_pathv[i], '/') + 1);
        char *folder = layout_artifacts(identity->run_folder, id);
        look_into(&look, folder, files.gl_pathv[i]);
        free(folder);
    }
    globfree(&files);
    send_records(&look);
    if (look.now.count > 0)
        qsort(look.now.hashes, look.now.count, sizeof *look.now.hashes, compare_hashes);
    free(look.refused ? look.now.hashes : listing->hashes);
    if (!look.refused)
        *listing = look.now;
    return count > 0;
}
