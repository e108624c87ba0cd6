#include "worker/data/fetch/version.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "run/layout.h"
#include "worker/data/fetch/entry.h"

enum {
    COLD_TRIES = 5,
    WARM_TRIES = 2,
    UNVERSIONED_TRUST_SECONDS = 600,
};

static void read_version(const char *path, char out[FETCH_VERSION_SIZE])
{
    struct text text = { 0 };
    struct ls_error err;
    bool good = file_read(path, FETCH_VERSION_SIZE, &text, &err) == LS_OK && fetcher_is_digest(text.data);
    text_copy(out, FETCH_VERSION_SIZE, good ? text.data : "");
    text_free(&text);
}

/* Frees `path`. */
static void write_version(char *path, const char *version)
{
    struct ls_error err;
    char *folder = path_parent(path);
    if (folder_make(folder, 0777, &err) != LS_OK ||
        file_publish(path, version, strlen(version), 0666, &err) != LS_OK)
        log_warning("%s", err.text);
    free(folder);
    free(path);
}

static char *latest_path(const struct version *v, const struct origin *o)
{
    return text_format("%s/sources/%s", o->fetcher->root, v->key);
}

void version_start(struct version *v, const struct origin *o)
{
    *v = (struct version){ 0 };
    char *identity = text_format("%s\n%s", o->checksum ? o->checksum : "", o->identity);
    for (char *at = identity; *at != '\n'; at++)
        *at = (char)tolower((unsigned char)*at);
    fetcher_digest(identity, strlen(identity), v->key);
    char *path = latest_path(v, o);
    read_version(path, v->latest);
    free(path);
    free(identity);
}

static bool is_unversioned(const struct listing *listing)
{
    return listing->count == 1 && !*listing->objects[0].tag && !*listing->objects[0].date;
}

static void name_listing(const struct version *v, const char *salt, char out[FETCH_VERSION_SIZE])
{
    struct text text = { 0 };
    text_printf(&text, "%s %s", v->key, salt);
    for (size_t i = 0; i < v->listing.count; i++) {
        const struct object *object = &v->listing.objects[i];
        /* Mirrors that agree on the ETag may differ in the date. */
        text_printf(&text, "%c%s%c%lld %s", 0, object->name, 0, (long long)object->bytes,
                    *object->tag ? object->tag : object->date);
    }
    fetcher_digest(text.data, text.length, out);
    text_free(&text);
}

static bool lease(struct version *v, const struct origin *o, const char *version)
{
    v->leased = *version && entry_open(o->fetcher, version);
    if (v->leased)
        TEXT_COPY(v->chosen, version);
    return v->leased;
}

/* Without a validator, a copy of the right size is trusted for a while, and then the next version is named
 * after it, so that all who come at once agree. A wrong clock only shifts the next download. */
static void choose_unversioned(struct version *v, const struct origin *o)
{
    char *path = latest_path(v, o);
    read_version(path, v->latest);
    char *note = entry_path(o->fetcher, v->latest, "entry.json");
    int64_t bytes = v->listing.objects[0].bytes;
    struct stat info;
    bool fresh =
        stat(path, &info) == 0 && llabs(clock_wall_ms() / 1000 - info.st_mtime) < UNVERSIONED_TRUST_SECONDS;
    if (fresh && (bytes < 0 || bytes == entry_bytes(note)) && lease(v, o, v->latest))
        log_info("%s: the server names no version, so a copy of the last %d minutes is used", o->shown,
                 UNVERSIONED_TRUST_SECONDS / 60);
    else
        name_listing(v, v->latest, v->chosen);
    free(note);
    free(path);
}

/* A resumed run must go on with the rows that it began with. */
static bool keep_to_earlier_attempt(struct version *v, const struct origin *o)
{
    const struct fetch_settings *settings = &o->fetcher->settings;
    char version[FETCH_VERSION_SIZE] = "";
    for (int attempt = settings->attempt - 1; settings->run_folder && attempt >= 0 && !*version; attempt--) {
        char *path = layout_source_version(settings->run_folder, attempt, v->key);
        read_version(path, version);
        free(path);
    }
    return lease(v, o, version);
}

ls_status version_choose(struct version *v, struct origin *o, struct ls_error *err)
{
    if (o->checksum) {
        TEXT_COPY(v->chosen, v->key);
        return LS_OK;
    }
    if (keep_to_earlier_attempt(v, o))
        return LS_OK;
    char *note = entry_path(o->fetcher, v->latest, "entry.json");
    ls_status rc = origin_list(o, file_exists(note) ? WARM_TRIES : COLD_TRIES, &v->listing, err);
    free(note);
    if (rc == LS_RETRY && lease(v, o, v->latest)) {
        fetcher_warn(o->fetcher, "%s cannot be reached (%s); using the cached copy, which may be out of date",
                     o->shown, err->text);
        listing_clear(&v->listing);
        return LS_OK;
    }
    if (rc == LS_OK && is_unversioned(&v->listing))
        choose_unversioned(v, o);
    else if (rc == LS_OK)
        name_listing(v, "", v->chosen);
    return rc;
}

ls_status version_list(struct version *v, struct origin *o, struct ls_error *err)
{
    if (v->listing.count)
        return LS_OK;
    ls_status rc = origin_list(o, COLD_TRIES, &v->listing, err);
    if (rc != LS_OK || o->checksum || is_unversioned(&v->listing))
        return rc;
    char present[FETCH_VERSION_SIZE];
    name_listing(v, "", present);
    return text_equal(present, v->chosen) ? LS_OK : origin_changed(o, err);
}

void version_note_latest(const struct version *v, const struct origin *o)
{
    if (!o->checksum && v->listing.count && !text_equal(v->chosen, v->latest))
        write_version(latest_path(v, o), v->chosen);
}

void version_note_for_run(const struct version *v, const struct origin *o)
{
    const struct fetch_settings *settings = &o->fetcher->settings;
    if (settings->run_folder && !settings->follow)
        write_version(layout_source_version(settings->run_folder, settings->attempt, v->key), v->chosen);
}
