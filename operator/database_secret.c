#include "operator/database_secret.h"

#include <stdlib.h>

#include "operator/kube/client.h"

#include "base/random.h"

struct answer {
    bool came;
    ls_status rc;
    struct ls_error *err;
};

static void on_reply(void *context, const struct kube_reply *reply)
{
    struct answer *answer = context;
    answer->came = true;
    if (!reply->ok && reply->status != HTTP_CONFLICT)
        answer->rc = ls_fail(answer->err, LS_RETRY, "make the database's Secret: %s", reply->message);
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

    struct answer answer = { .err = err };
    struct kube *kube = kube_new(credentials);
    kube_send(kube, &(struct kube_call){ .method = "POST",
                                         .path = path,
                                         .body = secret,
                                         .insist = true,
                                         .on_reply = on_reply,
                                         .context = &answer });
    while (!answer.came) /* The call's own deadline ends this. */
        kube_run(kube, INT64_MAX);
    kube_free(kube);
    cJSON_Delete(secret);
    free(path);
    free(url);
    return answer.rc;
}
