#include "operator/objects.h"

#include <inttypes.h>
#include <stdio.h>

#include "operator/merge.h"
#include "run/environment.h"
#include "run/manifest.h"

uint64_t object_hash(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return hash;
}

void object_pod_name(const struct run *run, int rank, char out[OBJECT_NAME_SIZE])
{
    char stem[RUN_STEM_SIZE];
    run_stem(run, stem);
    snprintf(out, OBJECT_NAME_SIZE, "%s-%d-%d", stem, run->status.attempt, rank);
}

char *object_rank_host(const struct run *run, const char *rank)
{
    char stem[RUN_STEM_SIZE];
    run_stem(run, stem);
    return text_format("%s-%d-%s.%s", stem, run->status.attempt, rank, stem);
}

void object_secret_name(const struct run *run, char out[OBJECT_NAME_SIZE])
{
    char stem[RUN_STEM_SIZE];
    run_stem(run, stem);
    snprintf(out, OBJECT_NAME_SIZE, "%s-database", stem);
}

void object_claim_name(const struct run *run, char out[CLAIM_NAME_SIZE])
{
    if (run->spec.volume.claim_name)
        text_copy(out, CLAIM_NAME_SIZE, run->spec.volume.claim_name);
    else
        run_stem(run, out);
}

static void refer_to_run(cJSON *reference, const struct run *run)
{
    json_set_string(reference, "apiVersion", RUN_API_VERSION);
    json_set_string(reference, "kind", RUN_KIND);
    json_set_string(reference, "name", run->name);
    json_set_string(reference, "uid", run->uid);
}

cJSON *object_new(const struct run *run, const char *kind, const char *name, bool owned)
{
    cJSON *object = cJSON_CreateObject();
    json_set_string(object, "apiVersion", "v1");
    json_set_string(object, "kind", kind);
    json_set_string(object, "metadata.name", name);
    json_set_string(object, "metadata.namespace", run->namespace);
    cJSON *labels = json_set(object, "metadata.labels", cJSON_CreateObject());
    cJSON_AddStringToObject(labels, "app.kubernetes.io/managed-by", "lockstep");
    cJSON_AddStringToObject(labels, RUN_LABEL_NAME, run->name);
    cJSON_AddStringToObject(labels, RUN_LABEL_UID, run->uid);
    if (owned) {
        cJSON *owner = json_append_object(merge_list(object, "metadata.ownerReferences"));
        refer_to_run(owner, run);
        json_set_bool(owner, "controller", true);
        json_set_bool(owner, "blockOwnerDeletion", true);
    }
    return object;
}

cJSON *object_claim(const struct run *run, const struct settings *settings)
{
    const struct spec_volume *volume = &run->spec.volume;
    char name[CLAIM_NAME_SIZE];
    object_claim_name(run, name);
    cJSON *claim = object_new(run, "PersistentVolumeClaim", name, !volume->retain);
    cJSON_AddItemToArray(
        merge_list(claim, "spec.accessModes"),
        cJSON_CreateString(volume->access_mode ? volume->access_mode : settings->access_mode));
    json_set_string(claim, "spec.resources.requests.storage",
                    volume->size ? volume->size : settings->volume_size);
    const char *class = volume->storage_class_name ? volume->storage_class_name : settings->storage_class;
    if (class) /* "" means no class, which is not the default one. */
        json_set(claim, "spec.storageClassName", cJSON_CreateString(class));
    return claim;
}

cJSON *object_secret(const struct run *run, const struct settings *settings, const char *password,
                     const char *url, const char *gang_secret)
{
    char name[OBJECT_NAME_SIZE];
    object_secret_name(run, name);
    cJSON *secret = object_new(run, "Secret", name, true);
    json_set_bool(secret, "immutable", true);
    json_set_string(secret, "stringData.password", password);
    json_set_string(secret, "stringData.url", url);
    json_set_string(secret, "stringData." SECRET_KEY_GANG, gang_secret);
    if (settings->database_authority)
        cJSON_AddStringToObject(json_get(secret, "stringData"), SECRET_KEY_AUTHORITY,
                                settings->database_authority);
    return secret;
}

cJSON *object_service(const struct run *run)
{
    char stem[RUN_STEM_SIZE];
    run_stem(run, stem);
    cJSON *service = object_new(run, "Service", stem, true);
    json_set_string(service, "spec.clusterIP", "None");
    json_set_bool(service, "spec.publishNotReadyAddresses", true);
    cJSON_AddStringToObject(json_set(service, "spec.selector", cJSON_CreateObject()), RUN_LABEL_UID,
                            run->uid);
    cJSON *port = json_append_object(merge_list(service, "spec.ports"));
    json_set_string(port, "name", "tcp-gang");
    json_set_number(port, "port", POD_GANG_PORT);
    return service;
}

cJSON *object_event(const struct run *run, const struct run_event *event, int64_t now_ms)
{
    char stem[RUN_STEM_SIZE], name[RUN_STEM_SIZE + 20];
    run_stem(run, stem);
    snprintf(name, sizeof name, "%s.%016" PRIx64, stem, object_hash(event->key));
    cJSON *object = object_new(run, "Event", name, false);
    refer_to_run(json_set(object, "involvedObject", cJSON_CreateObject()), run);
    json_set_string(object, "involvedObject.namespace", run->namespace);
    json_set_string(object, "type", event->warning ? "Warning" : "Normal");
    json_set_string(object, "reason", event->reason);
    json_set_string(object, "message", event->message);
    json_set_string(object, "source.component", "lockstep-operator");
    json_set_time(object, "firstTimestamp", now_ms, 0);
    json_set_time(object, "lastTimestamp", now_ms, 0);
    json_set_number(object, "count", 1);
    return object;
}
