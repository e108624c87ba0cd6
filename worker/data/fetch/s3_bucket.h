/* How to reach a bucket, from spec.data.s3 and the AWS_* variables. Nothing else is ever asked for keys. */
#pragma once

#include "base/json.h"
#include "worker/data/fetch/s3_sign.h"

struct s3_bucket {
    char *name, *key; /* Of s3://NAME/KEY. */
    char *endpoint;   /* NULL for AWS. */
    char *region;
    char *authorities; /* A PEM file, or NULL. */
    struct s3_keys keys;
};

/* Call s3_bucket_free also after a failure. */
LS_MUST_USE ls_status s3_bucket_read(struct s3_bucket *b, const char *address, const cJSON *settings,
                                     struct ls_error *err);
void s3_bucket_free(struct s3_bucket *b);

/* Returns whether `region` is a valid name, and another than before. */
bool s3_bucket_move(struct s3_bucket *b, const char *region);
/* Appends the URL of an object, or with "" that of the bucket. */
void s3_bucket_url(const struct s3_bucket *b, const char *key, struct text *out);
