#include "operator/database_secret.h"

#include <stdlib.h>

#include "base/random.h"

struct answer {
    bool came, may_exist;
    cJSON **body;
    ls_status rc;
    struct ls_error *err;
};

static void on_reply(void *context, const struct kube_reply *reply)
{
    struct answer *answer = context;
    answer->came = true;
    if (reply->ok && answer->body)
        *answer->body = cJSON_Duplicate(reply->body, true);
    if (!reply->ok && !(answer->may_exist && reply->status == HTTP_CONFLICT))
        answer->rc = ls_fail(answer->err, LS_RETRY, "%s", reply->message);
}

ls_status secret_call(struct kube *kube, const char *method, const char *path, const cJSON *body,
                      cJSON **reply, struct ls_error *err)
{
    struct answer answer = { .may_exist = text_equal(method, "POST"), .body = reply, .err = err };
    kube_send(kube, &(struct kube_call){ .method = method,
                                         .path = path,
                                         .body = body,
                                         .insist = true,
                                         .on_reply = on_reply,
                                         .context = &answer });
    while (!answer.came) /* The call's own deadline ends this. */
        kube_run(kube, INT64_MAX);
    return answer.rc == LS_OK ? LS_OK : ls_wrap(err, answer.rc, "%s %s", method, path);
}

ls_status database_secret_ensure(struct credentials *credentials, const char *namespace, const char *name,
                                 const char *host, struct ls_error *err)
{
    char password[49];
    random_hex(password, sizeof password);
    char *url = text_format("postgresql://lockstep:%s@%s:5432/lockstep", password, host);
    char *path = kube_path(namespace, "secrets", NULL);
    cJSON *secret = cJSON_CreateObject();
    json_set_string(secret, "metadata.name", name);
    json_set_string(secret, "stringData.password", password);
    json_set_string(secret, "stringData.url", url);

    struct kube *kube = kube_new(credentials);
    ls_status rc = secret_call(kube, "POST", path, secret, NULL, err);
    kube_free(kube);
    cJSON_Delete(secret);
    free(path);
    free(url);
    return rc;
}
