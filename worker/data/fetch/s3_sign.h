/* AWS Signature Version 4, for requests without a body. The signer of Debian 12's libcurl neither sorts the
 * query nor sends the hash of the body, both of which S3 needs. */
#pragma once

#include <time.h>

#include "base/text.h"

struct s3_keys {
    char *id, *secret; /* NULL for anonymous access. */
    char *token;       /* May be NULL. */
};

/* Appends header lines that end with \n. The path and the query of `url` must be in canonical form: encoded
 * as by url_encode, with the parameters in order. */
void s3_sign(const struct s3_keys *keys, const char *region, const char *method, const char *url, time_t now,
             struct text *lines);
