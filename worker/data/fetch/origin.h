/* Where a source comes from. Each kind lists the source's files with their versions, and reads one. */
#pragma once

#include "base/http_client/http_client.h"
#include "worker/data/fetch/draft.h"

struct object {
    char *name;    /* Its path under the entry's data/. */
    char *address; /* What the origin reads: a key or a path. */
    int64_t bytes; /* -1 if not known. */
    char *tag;     /* An ETag or the like, or "". */
    char *date;    /* Last-Modified, or "". */
};

/* Starts as { 0 }. */
struct listing {
    struct object *objects;
    size_t count;
    int64_t bytes; /* Of those whose size is known. */
    char *path;    /* The file, folder or glob under data/ that stands for the source. */
    bool pattern;
};

/* Copies the strings. */
LS_MUST_USE ls_status listing_add(struct listing *listing, const struct object *object, struct ls_error *err);
void listing_clear(struct listing *listing);

struct origin;

struct origin_kind {
    /* Checks the address and sets `identity`, without reaching out. */
    ls_status (*open)(struct origin *o, struct ls_error *err);
    /* LS_RETRY if the origin is out of reach. */
    ls_status (*list)(struct origin *o, struct http_client *client, struct listing *out,
                      struct ls_error *err);
    /* One try at the rest of `draft`, from any thread. */
    ls_status (*read)(struct origin *o, struct http_client *client, const struct object *object,
                      struct draft *draft, struct ls_error *err);
    void (*close)(struct origin *o); /* May be NULL. */
};
extern const struct origin_kind origin_http, origin_s3, origin_files;

struct origin {
    const struct origin_kind *kind;
    struct fetcher *fetcher;
    const char *address, *checksum; /* As given; the latter may be NULL. */
    char *shown;                    /* The address without its secrets. */
    char *identity;                 /* Equal for equal sources. Only its hash is ever stored. */
    void *state;                    /* The kind's own. */
    int list_tries;
    atomic_llong asked_ms; /* The pause that the server last asked for. */
    atomic_bool changed;   /* A file turned out not to be of the listed version. */
};

/* Call origin_close also after a failure. */
LS_MUST_USE ls_status origin_open(struct origin *o, struct fetcher *f, const char *address,
                                  const char *checksum, struct ls_error *err);
void origin_close(struct origin *o);

/* Makes each request up to `tries` times. Replaces `out`, with objects in the order of their names. */
LS_MUST_USE ls_status origin_list(struct origin *o, int tries, struct listing *out, struct ls_error *err);
/* Tries again for as long as that gets further. */
LS_MUST_USE ls_status origin_read(struct origin *o, struct http_client *client, const struct object *object,
                                  struct draft *draft, struct ls_error *err);
/* Sets o->changed, and gives LS_RETRY. */
LS_MUST_USE ls_status origin_changed(struct origin *o, struct ls_error *err);
