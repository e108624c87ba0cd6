/* The requests that plain URLs and S3 share. */
#pragma once

#include "worker/data/fetch/origin.h"

struct web_request {
    struct origin *origin;
    struct http_client *client;
    const char *url;
    bool follow;             /* Redirects. */
    const char *authorities; /* In place of SSL_CERT_FILE, or NULL. */
    /* Appends lines that end with \n, anew for each try. May be NULL. */
    void (*add_headers)(const struct web_request *request, const char *method, struct text *lines);
    /* Adds to the error what a refusal's body says. May be NULL. */
    void (*explain)(const struct web_request *request, const struct text *body, struct ls_error *err);
};

struct web_reply {
    long status;   /* 0 if none came. */
    int64_t bytes; /* Of the whole file, or -1. */
    char tag[256], date[64];
    char region[64]; /* Where S3 says that the bucket is. */
};

/* Each gives LS_RETRY where a later try may do better, and LS_INVALID for other refusals. These two try as
 * often as the origin says. */
LS_MUST_USE ls_status web_describe(const struct web_request *request, struct web_reply *reply,
                                   struct ls_error *err);
LS_MUST_USE ls_status web_get_text(const struct web_request *request, struct web_reply *reply,
                                   struct text *body, struct ls_error *err);

/* One try, which resumes where it can be sure of the same version. */
LS_MUST_USE ls_status web_read(const struct web_request *request, const struct object *object,
                               struct draft *draft, struct ls_error *err);
