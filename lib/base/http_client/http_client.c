#include "base/http_client/http_client.h"

#include <pthread.h>
#include <stdlib.h>

#include <curl/curl.h>

#include "base/memory.h"

enum { MOST_REPLY_BYTES = 64 << 20 };

struct http_client {
    CURL *curl;
};

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

struct http_client *http_client_new(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    struct http_client *client = memory_new(1, sizeof *client);
    client->curl = curl_easy_init();
    return client;
}

void http_client_free(struct http_client *client)
{
    if (client)
        curl_easy_cleanup(client->curl);
    free(client);
}

static size_t receive(char *bytes, size_t size, size_t count, void *context)
{
    struct text *body = context;
    if (body->length + size * count > MOST_REPLY_BYTES)
        return 0;
    text_append(body, bytes, size * count);
    return size * count;
}

ls_status http_client_call(struct http_client *client, const struct http_call *call, struct http_reply *reply,
                           struct ls_error *err)
{
    CURL *curl = client->curl;
    char detail[CURL_ERROR_SIZE] = "";
    struct curl_slist *headers =
        curl_slist_append(NULL, "Expect:"); /* libwebsockets never says "continue". */
    for (const char *const *header = call->headers; header && *header; header++)
        headers = curl_slist_append(headers, *header);
    *reply = (struct http_reply){ 0 };
    text_add(&reply->body, "");

    curl_easy_setopt(curl, CURLOPT_URL, call->url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)call->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply->body);
    if (call->body)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call->body);
    if (call->direct)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    CURLcode result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
    curl_easy_reset(curl);
    curl_slist_free_all(headers);
    if (result == CURLE_OK)
        return LS_OK;
    text_free(&reply->body);
    return ls_fail(err, LS_RETRY, "%s: %s", call->url, *detail ? detail : curl_easy_strerror(result));
}
