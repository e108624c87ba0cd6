#include "worker/data/fetch/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"

char *entry_path(const struct fetcher *f, const char *version, const char *inside)
{
    return text_format("%s/entries/%s%s%s", f->root, version, *inside ? "/" : "", inside);
}

static cJSON *read_note(const char *path)
{
    struct text text = { 0 };
    struct ls_error err;
    cJSON *note = NULL;
    if (file_read(path, 1 << 20, &text, &err) != LS_OK ||
        json_parse(text.data, text.length, &note, &err) != LS_OK)
        note = NULL;
    text_free(&text);
    return note;
}

int64_t entry_bytes(const char *note)
{
    cJSON *document = read_note(note);
    int64_t bytes = json_integer(document, "bytes", 0);
    cJSON_Delete(document);
    return bytes < 0 || bytes > 1LL << 50 ? 0 : bytes; /* A damaged note must not upset the cache's sum. */
}

/* NFS remembers that a name was missing until its folder is opened again. */
static void revalidate(const struct fetcher *f)
{
    char *entries = entry_path(f, "", "");
    int fd = open(entries, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        close(fd);
    free(entries);
}

/* NULL if the files are not there. */
static char *local_path(const struct fetcher *f, const char *version, const cJSON *note)
{
    const char *inside = json_string(note, "path", NULL);
    if (!inside)
        return NULL;
    bool pattern = json_bool(note, "pattern", false);
    char *data = entry_path(f, version, "data/");
    struct text path = { 0 };
    for (const char *at = data; *at; at++)
        text_printf(&path, "%s%c", pattern && strchr("*?[{\\", *at) ? "\\" : "", *at);
    text_add(&path, inside);
    if (!file_exists(pattern ? data : path.data))
        text_free(&path);
    free(data);
    return path.data;
}

bool entry_open(struct fetcher *f, const char *version)
{
    revalidate(f);
    struct lease lease = { .next = f->leases, .note = entry_path(f, version, "entry.json") };
    char *reader = text_format("%s/entries/%s/readers/%s", f->root, version, f->nonce);
    lease.beat = beat_start(reader, f->patience_ms, NULL);
    /* A cache that this process cannot write to can still be read. */
    cJSON *note = lease.beat || (errno != ENOENT && errno != ESTALE) ? read_note(lease.note) : NULL;
    lease.path = local_path(f, version, note);
    cJSON_Delete(note);
    free(reader);
    if (!lease.path) {
        beat_stop(lease.beat);
        free(lease.note);
        return false;
    }
    utimensat(AT_FDCWD, lease.note, NULL, 0);
    f->leases = memory_new(1, sizeof lease);
    *f->leases = lease;
    return true;
}

void entry_close_all(struct fetcher *f)
{
    while (f->leases) {
        struct lease *lease = f->leases;
        f->leases = lease->next;
        utimensat(AT_FDCWD, lease->note, NULL, 0);
        beat_stop(lease->beat);
        free(lease->note);
        free(lease->path);
        free(lease->local);
        free(lease->shown);
        free(lease);
    }
}

bool entry_remove(const struct fetcher *f, const struct claim *claim, const char *version)
{
    char *folder = entry_path(f, version, ""), *readers = entry_path(f, version, "readers");
    char *trash = path_resolve(claim->work, "trash");
    struct ls_error err;
    if (file_exists(folder) && (rmdir(readers) == 0 || errno == ENOENT))
        rename(folder, trash);
    bool gone = !file_exists(folder) && folder_remove(trash, &err) == LS_OK;
    free(folder);
    free(readers);
    free(trash);
    return gone;
}
