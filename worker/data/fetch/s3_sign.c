#include "worker/data/fetch/s3_sign.h"

#include <stdlib.h>
#include <string.h>

#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "base/url.h"

#define HASH_OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

static void add_hex(struct text *out, const unsigned char digest[SHA256_DIGEST_LENGTH])
{
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++)
        text_printf(out, "%02x", digest[i]);
}

/* Each step keys the next; the last is the text to sign. */
static void add_signature(struct text *out, const char *secret, const char *const steps[], size_t count)
{
    char *first = text_format("AWS4%s", secret);
    unsigned char key[SHA256_DIGEST_LENGTH], next[SHA256_DIGEST_LENGTH];
    for (size_t i = 0; i < count; i++) {
        HMAC(EVP_sha256(), i ? (void *)key : first, (int)(i ? sizeof key : strlen(first)),
             (const unsigned char *)steps[i], strlen(steps[i]), next, NULL);
        memcpy(key, next, sizeof key);
    }
    add_hex(out, key);
    free(first);
}

void s3_sign(const struct s3_keys *keys, const char *region, const char *method, const char *url, time_t now,
             struct text *lines)
{
    char moment[20], day[12];
    struct tm parts;
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
    strftime(day, sizeof day, "%Y%m%d", &parts);
    const char *host = url + url_scheme_length(url) + 3, *path = host + strcspn(host, "/");
    const char *query = path + strcspn(path, "?");
    const char *names = keys->token ? "host;x-amz-content-sha256;x-amz-date;x-amz-security-token"
                                    : "host;x-amz-content-sha256;x-amz-date";
    struct text headers = { 0 }, statement = { 0 };
    text_printf(&headers, "host:%.*s\nx-amz-content-sha256:" HASH_OF_NOTHING "\nx-amz-date:%s\n",
                (int)(path - host), host, moment);
    if (keys->token)
        text_printf(&headers, "x-amz-security-token:%s\n", keys->token);
    char *request = text_format("%s\n%.*s\n%s\n%s\n%s\n" HASH_OF_NOTHING, method, (int)(query - path), path,
                                *query ? query + 1 : "", headers.data, names);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)request, strlen(request), digest);
    text_printf(&statement, "AWS4-HMAC-SHA256\n%s\n%s/%s/s3/aws4_request\n", moment, day, region);
    add_hex(&statement, digest);

    text_printf(
        lines,
        "%sAuthorization: AWS4-HMAC-SHA256 Credential=%s/%s/%s/s3/aws4_request,SignedHeaders=%s,Signature=",
        headers.data, keys->id, day, region, names);
    const char *const steps[] = { day, region, "s3", "aws4_request", statement.data };
    add_signature(lines, keys->secret, steps, LS_COUNT(steps));
    text_add(lines, "\n");
    free(request);
    text_free(&headers);
    text_free(&statement);
}
