#include "worker/data/fetch/fill.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "worker/data/fetch/entry.h"
#include "worker/data/fetch/room.h"

enum { MOST_THREADS = 8 };

struct fill {
    const struct fill_order *order;
    const struct claim *claim;
    struct fetcher *fetcher;
    int64_t limit;
    glob_t leftovers;
    bool *present; /* For each object. */
    atomic_llong bytes;
    atomic_size_t next;
    atomic_bool failed; /* Whoever sets it also sets the two below. */
    ls_status rc;
    struct ls_error *err;
};

static uint64_t hash_of(const struct object *object)
{
    char *text =
        text_format("%lld\n%s\n%s\n%s", (long long)object->bytes, object->tag, object->date, object->name);
    uint64_t hash = XXH3_64bits(text, strlen(text));
    free(text);
    return hash;
}

static int by_value(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* Unlike folder_make it never makes the claim's own folders again, which would let a replaced holder in. */
static ls_status make_parents(const struct fill *fill, char *path, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (char *slash = path + strlen(fill->claim->work); rc == LS_OK && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            rc = ls_fail(err, errno == ENAMETOOLONG || errno == ENOTDIR ? LS_INVALID : LS_IO,
                         "make the folder %s: %m", path);
        *slash = '/';
    }
    return rc;
}

/* A file under data/ is whole, synced, and never written again, so it is safe to share. */
static bool adopt(struct fill *fill, const char *folder, const struct object *object, const char *target,
                  bool move)
{
    char *source = text_format("%s/data/%s", folder, object->name);
    struct stat info;
    bool adopted = stat(source, &info) == 0 && (object->bytes < 0 || info.st_size == object->bytes) &&
                   (move ? rename(source, target) : link(source, target)) == 0;
    if (adopted)
        atomic_fetch_add(&fill->bytes, info.st_size);
    free(source);
    return adopted;
}

static ls_status adopt_whole_files(struct fill *fill, struct ls_error *err)
{
    const struct fill_order *order = fill->order;
    char *previous = entry_path(fill->fetcher, order->previous, ""),
         *index_path = path_resolve(previous, "index");
    struct text index = { 0 };
    if (!*order->previous || order->origin->checksum || file_read(index_path, 16 << 20, &index, err) != LS_OK)
        text_free(&index);
    ls_status rc = LS_OK;
    for (size_t i = 0; i < order->listing->count && rc == LS_OK; i++) {
        const struct object *object = &order->listing->objects[i];
        char *target = text_format("%s/data/%s", fill->claim->work, object->name);
        uint64_t hash = hash_of(object);
        rc = make_parents(fill, target, err);
        for (size_t j = 0; j < fill->leftovers.gl_pathc && !fill->present[i]; j++)
            fill->present[i] = adopt(fill, fill->leftovers.gl_pathv[j], object, target, true);
        if (!fill->present[i] && index.data && (*object->tag || *object->date) &&
            bsearch(&hash, index.data, index.length / sizeof hash, sizeof hash, by_value))
            fill->present[i] = adopt(fill, previous, object, target, false);
        fetcher_tick(fill->fetcher);
        free(target);
    }
    text_free(&index);
    free(index_path);
    free(previous);
    return rc;
}

static ls_status fetch_object(struct fill *fill, struct http_client *client, size_t index,
                              struct ls_error *err)
{
    const struct object *object = &fill->order->listing->objects[index];
    struct origin *o = fill->order->origin;
    struct draft draft = { .fetcher = fill->fetcher,
                           .checksum = o->checksum,
                           .most_bytes = fill->limit,
                           .beat = fill->claim->beat,
                           .abandon = &fill->failed };
    char *path = text_format("%s/draft-%zu", fill->claim->work, index);
    char *target = text_format("%s/data/%s", fill->claim->work, object->name);
    ls_status rc = draft_open(&draft, path, err);
    bool resumable = *object->tag || *object->date || o->checksum;
    for (size_t i = 0; rc == LS_OK && resumable && i < fill->leftovers.gl_pathc; i++) {
        char *left = path_resolve(fill->leftovers.gl_pathv[i], basename(path));
        rc = draft_salvage(&draft, left, err);
        free(left);
    }
    if (rc == LS_OK)
        rc = origin_read(o, client, object, &draft, err);
    if (rc == LS_OK)
        rc = draft_finish(&draft, target, err);
    atomic_fetch_add(&fill->bytes, draft.length);
    draft_close(&draft);
    free(path);
    free(target);
    return rc != LS_OK && fill->order->listing->count > 1 ? ls_wrap(err, rc, "%s", object->address) : rc;
}

static void *fetch_objects(void *context)
{
    struct fill *fill = context;
    struct http_client *client = http_client_new();
    for (size_t i; !atomic_load(&fill->failed) &&
                   (i = atomic_fetch_add(&fill->next, 1)) < fill->order->listing->count;) {
        struct ls_error err;
        ls_status rc = fill->present[i] ? LS_OK : fetch_object(fill, client, i, &err);
        if (rc != LS_OK && !atomic_exchange(&fill->failed, true)) {
            fill->rc = rc;
            *fill->err = err;
        }
    }
    http_client_free(client);
    return NULL;
}

static ls_status fetch_in_parallel(struct fill *fill)
{
    pthread_t threads[MOST_THREADS];
    size_t started = 0;
    while (started + 1 < LS_MIN(fill->order->listing->count, MOST_THREADS) &&
           pthread_create(&threads[started], NULL, fetch_objects, fill) == 0)
        started++;
    fetch_objects(fill);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    return fill->rc;
}

static ls_status write_note(const struct fill *fill, const char *folder, const char *name, int64_t bytes,
                            struct ls_error *err)
{
    cJSON *note = cJSON_CreateObject();
    json_set_string(note, "source", fill->order->origin->shown);
    json_set_number(note, "bytes", (double)bytes);
    json_set(note, "path", cJSON_CreateString(fill->order->listing->path));
    json_set_bool(note, "pattern", fill->order->listing->pattern);
    char *text = json_print(note), *path = path_resolve(folder, name);
    ls_status rc = file_publish(path, text, strlen(text), 0666, err);
    cJSON_Delete(note);
    free(text);
    free(path);
    return rc;
}

static ls_status write_index(const struct fill *fill, struct ls_error *err)
{
    const struct listing *listing = fill->order->listing;
    uint64_t *hashes = memory_new(listing->count, sizeof *hashes);
    for (size_t i = 0; i < listing->count; i++)
        hashes[i] = hash_of(&listing->objects[i]);
    qsort(hashes, listing->count, sizeof *hashes, by_value);
    char *path = path_resolve(fill->claim->work, "index");
    ls_status rc = file_publish(path, hashes, listing->count * sizeof *hashes, 0666, err);
    free(path);
    free(hashes);
    return rc;
}

/* The entry appears with this process among its readers, so that nobody evicts it first. */
static ls_status publish(const struct fill *fill, struct ls_error *err)
{
    const char *work = fill->claim->work;
    char *reader = text_format("%s/readers/%s", work, fill->fetcher->nonce);
    char *entry = entry_path(fill->fetcher, fill->order->version, "");
    ls_status rc = write_index(fill, err);
    if (rc == LS_OK)
        rc = write_note(fill, work, "entry.json", atomic_load(&fill->bytes), err);
    if (rc == LS_OK)
        rc = make_parents(fill, reader, err);
    if (rc == LS_OK)
        rc = file_publish(reader, "", 0, 0666, err);
    if (rc == LS_OK && !file_rename(work, entry) && errno != ENOTEMPTY && errno != EEXIST)
        rc = ls_fail(err, LS_IO, "publish %s: %m", entry);
    free(reader);
    free(entry);
    return rc;
}

static ls_status reserve(const struct fill *fill, int64_t bytes, struct ls_error *err)
{
    ls_status rc = room_check(fill->limit, bytes, err);
    if (rc == LS_OK)
        rc = write_note(fill, fill->claim->home, ROOM_RESERVATION, bytes, err);
    if (rc == LS_OK)
        rc = room_make(fill->fetcher, fill->order->version, bytes, bytes - atomic_load(&fill->bytes), err);
    return rc;
}

ls_status fill_entry(const struct fill_order *order, const struct claim *claim, struct ls_error *err)
{
    const struct listing *listing = order->listing;
    struct fill fill = { .order = order, .claim = claim, .fetcher = order->origin->fetcher, .err = err };
    char size[TEXT_NUMBER_SIZE];
    fill.present = memory_new(listing->count, sizeof *fill.present);
    ls_status rc = folder_find(claim->home, CLAIM_LEFTOVERS, &fill.leftovers, err);
    if (rc == LS_OK)
        rc = room_limit(fill.fetcher, &fill.limit, err);
    if (rc == LS_OK)
        rc = adopt_whole_files(&fill, err);
    if (rc == LS_OK)
        rc = reserve(&fill, listing->bytes, err);
    if (rc == LS_OK) {
        log_info("fetching %s (%s) into the cache", order->origin->shown,
                 listing->bytes ? fetcher_size_text(size, listing->bytes) : "of unknown size");
        rc = fetch_in_parallel(&fill);
    }
    if (rc == LS_OK && atomic_load(&fill.bytes) > listing->bytes)
        rc = reserve(&fill, atomic_load(&fill.bytes), err);
    if (rc == LS_OK)
        rc = publish(&fill, err);
    globfree(&fill.leftovers);
    free(fill.present);
    return rc;
}
