/* S3's replies in XML: a page of ListObjectsV2, or a refusal. */
#pragma once

#include "worker/data/fetch/origin.h"

struct s3_page {
    struct listing listing; /* Each address is a key. */
    char *next;             /* The token of the next page, or NULL. */
    char *code;             /* Of a refusal, such as NoSuchBucket, or NULL. */
};

/* Call s3_page_free also after a failure. */
LS_MUST_USE ls_status s3_page_parse(const char *xml, size_t length, struct s3_page *page,
                                    struct ls_error *err);
void s3_page_free(struct s3_page *page);
