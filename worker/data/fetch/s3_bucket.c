#include "worker/data/fetch/s3_bucket.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/url.h"

#define LOWER_NAME "abcdefghijklmnopqrstuvwxyz0123456789-"
#define ANY_NAME LOWER_NAME "ABCDEFGHIJKLMNOPQRSTUVWXYZ._"

/* NULL if blank. A Secret that was made with echo ends with a line break. */
static char *trimmed(const char *value)
{
    const char *start = value ? value + strspn(value, " \t\r\n") : "";
    return *start ? text_format("%.*s", (int)strcspn(start, " \t\r\n"), start) : NULL;
}

static char *first_of(const char *given, const char *variable, const char *other_variable)
{
    char *value = trimmed(given);
    if (!value)
        value = trimmed(getenv(variable));
    return value ? value : trimmed(getenv(other_variable));
}

static bool consists_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static ls_status check(const struct s3_bucket *b, struct ls_error *err)
{
    if (strpbrk(b->name, ":@"))
        return ls_fail(
            err, LS_INVALID,
            "write s3://BUCKET/KEY; keys come from data.s3.secretName or the AWS_* variables, and the "
            "server from data.s3.endpoint");
    if (!consists_of(b->name, ANY_NAME) || *b->name == '.')
        return ls_fail(err, LS_INVALID, "that is no name of a bucket; write s3://BUCKET/KEY");
    if (!consists_of(b->region, ANY_NAME))
        return ls_fail(err, LS_INVALID, "\"%s\" is no name of a region", b->region);
    if (b->endpoint && (strpbrk(b->endpoint, "@?#") ||
                        !(url_has_scheme(b->endpoint, "http") || url_has_scheme(b->endpoint, "https"))))
        return ls_fail(err, LS_INVALID,
                       "the S3 endpoint must be https://HOST or http://HOST, with an optional port");
    if (!b->keys.id != !b->keys.secret)
        return ls_fail(err, LS_INVALID, "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
    return LS_OK;
}

ls_status s3_bucket_read(struct s3_bucket *b, const char *address, const cJSON *settings,
                         struct ls_error *err)
{
    const char *name = address + strlen("s3://"), *end = name + strcspn(name, "/");
    const char *authorities = getenv("AWS_CA_BUNDLE");
    *b = (struct s3_bucket){
        .name = text_format("%.*s", (int)(end - name), name),
        .key = memory_string(*end ? end + 1 : ""),
        .endpoint =
            first_of(json_string(settings, "endpoint", NULL), "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
        .region = first_of(json_string(settings, "region", NULL), "AWS_REGION", "AWS_DEFAULT_REGION"),
        .authorities = authorities && *authorities ? memory_string(authorities) : NULL,
        .keys = { trimmed(getenv("AWS_ACCESS_KEY_ID")), trimmed(getenv("AWS_SECRET_ACCESS_KEY")),
                  trimmed(getenv("AWS_SESSION_TOKEN")) },
    };
    if (!b->region)
        b->region = memory_string("us-east-1");
    while (b->endpoint && text_ends_with(b->endpoint, "/"))
        *strrchr(b->endpoint, '/') = '\0';
    return check(b, err);
}

void s3_bucket_free(struct s3_bucket *b)
{
    char *strings[] = { b->name,        b->key,     b->endpoint,    b->region,
                        b->authorities, b->keys.id, b->keys.secret, b->keys.token };
    for (size_t i = 0; i < LS_COUNT(strings); i++)
        free(strings[i]);
}

bool s3_bucket_move(struct s3_bucket *b, const char *region)
{
    if (!consists_of(region, LOWER_NAME) || text_equal(region, b->region))
        return false;
    free(b->region);
    b->region = memory_string(region);
    return true;
}

void s3_bucket_url(const struct s3_bucket *b, const char *key, struct text *out)
{
    const char *domain = text_starts_with(b->region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    if (b->endpoint)
        text_printf(out, "%s/%s/", b->endpoint, b->name);
    else if (consists_of(b->name, LOWER_NAME))
        text_printf(out, "https://%s.s3.%s.%s/", b->name, b->region, domain);
    else /* AWS's certificate does not cover a name with dots. */
        text_printf(out, "https://s3.%s.%s/%s/", b->region, domain, b->name);
    url_encode(out, key, "/");
}
