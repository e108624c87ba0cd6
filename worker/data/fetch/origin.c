#include "worker/data/fetch/origin.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/url.h"
#include "worker/data/paths.h"

enum { READ_TRIES = 8 };

ls_status listing_add(struct listing *listing, const struct object *object, struct ls_error *err)
{
    if (listing->count == PATHS_MOST_FILES)
        return ls_fail(err, LS_INVALID, "more than the limit of %d files", PATHS_MOST_FILES);
    if (object->bytes > (INT64_C(1) << 53) - listing->bytes)
        return ls_fail(err, LS_INVALID, "its stated size is beyond any disk");
    listing->objects = memory_resize(listing->objects, listing->count + 1, sizeof *listing->objects);
    listing->objects[listing->count++] = (struct object){
        .name = memory_string(object->name),
        .address = memory_string(object->address),
        .bytes = object->bytes,
        .tag = memory_string(object->tag),
        .date = memory_string(object->date),
    };
    listing->bytes += LS_MAX(object->bytes, 0);
    return LS_OK;
}

void listing_clear(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++) {
        free(listing->objects[i].name);
        free(listing->objects[i].address);
        free(listing->objects[i].tag);
        free(listing->objects[i].date);
    }
    free(listing->objects);
    free(listing->path);
    *listing = (struct listing){ 0 };
}

static ls_status refuse(const char *address, struct ls_error *err)
{
    if (url_has_scheme(address, "hdfs") || url_has_scheme(address, "webhdfs") ||
        url_has_scheme(address, "viewfs"))
        return ls_fail(
            err, LS_INVALID,
            "HDFS is read through a mount: mount it with its NFS gateway or FUSE, and give that path");
    if (url_has_scheme(address, "s3a") || url_has_scheme(address, "s3n"))
        return ls_fail(err, LS_INVALID, "write it as s3://");
    if (url_has_scheme(address, "file"))
        return ls_fail(err, LS_INVALID, "give the path without file://");
    return ls_fail(
        err, LS_INVALID,
        "only http://, https:// and s3:// URLs are supported; use the store's S3 endpoint or a signed "
        "https:// URL, or put the files on the volume (see lockstep cp)");
}

ls_status origin_open(struct origin *o, struct fetcher *f, const char *address, const char *checksum,
                      struct ls_error *err)
{
    *o = (struct origin){
        .fetcher = f, .address = address, .checksum = checksum, .shown = url_redact(address)
    };
    if (url_scheme_length(address) == 0)
        o->kind = &origin_files;
    else if (url_has_scheme(address, "http") || url_has_scheme(address, "https"))
        o->kind = &origin_http;
    else if (url_has_scheme(address, "s3"))
        o->kind = &origin_s3;
    return o->kind ? o->kind->open(o, err) : refuse(address, err);
}

void origin_close(struct origin *o)
{
    if (o->kind && o->kind->close)
        o->kind->close(o);
    free(o->shown);
    free(o->identity);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct object *)a)->name, ((const struct object *)b)->name);
}

ls_status origin_list(struct origin *o, int tries, struct listing *out, struct ls_error *err)
{
    struct http_client *client = http_client_new();
    listing_clear(out);
    o->list_tries = tries;
    ls_status rc = o->kind->list(o, client, out, err);
    http_client_free(client);
    if (rc != LS_OK)
        return rc;
    qsort(out->objects, out->count, sizeof *out->objects, by_name);
    for (size_t i = 1; i < out->count; i++)
        if (by_name(&out->objects[i - 1], &out->objects[i]) == 0)
            return ls_fail(err, LS_INVALID, "%s and %s would be the same file", out->objects[i - 1].address,
                           out->objects[i].address);
    if (o->checksum && out->count > 1)
        return ls_fail(err, LS_INVALID, "a checksum is for one file, and this is %zu files", out->count);
    return LS_OK;
}

ls_status origin_read(struct origin *o, struct http_client *client, const struct object *object,
                      struct draft *draft, struct ls_error *err)
{
    int64_t furthest = draft->length;
    for (int failures = 0;;) {
        ls_status rc = o->kind->read(o, client, object, draft, err);
        if (rc != LS_RETRY || atomic_load(&o->changed))
            return rc;
        failures = draft->length > furthest ? 1 : failures + 1;
        furthest = LS_MAX(furthest, draft->length);
        if (failures == READ_TRIES)
            return ls_wrap(err, rc, "gave up after %d tries", failures);
        log_warning("%s: %s; trying again", o->shown, err->text);
        rc = fetcher_back_off(o->fetcher, failures, atomic_exchange(&o->asked_ms, 0), err);
        if (rc == LS_OK)
            rc = draft_pulse(draft, err);
        if (rc != LS_OK)
            return rc;
    }
}

ls_status origin_changed(struct origin *o, struct ls_error *err)
{
    atomic_store(&o->changed, true);
    return ls_fail(err, LS_RETRY, "it changed while it was being fetched");
}
