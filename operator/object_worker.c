#include "operator/object_worker.h"

#include <string.h>

#include "operator/merge.h"

/* Returns the volume, which has no source yet. */
static cJSON *mount(cJSON *spec, cJSON *worker, const char *name, const char *path)
{
    json_set_string(merge_add_named(worker, "volumeMounts", name), "mountPath", path);
    return merge_add_named(spec, "volumes", name);
}

/* Images are made for Docker, where they may write anywhere that their user may. */
static void host_own_trainer(cJSON *spec, cJSON *worker, const struct run *run)
{
    cJSON_DeleteItemFromObjectCaseSensitive(worker, "command");
    if (run->spec.command)
        json_set(worker, "command", json_copy(run->spec.command));
    json_set_bool(worker, "securityContext.readOnlyRootFilesystem", false);
    json_set(mount(spec, worker, "lockstep-home", POD_HOME), "emptyDir", cJSON_CreateObject());
    /* The runtime's own holds 64 MiB, which one batch of a data loader can fill. */
    json_set_string(mount(spec, worker, "lockstep-shm", "/dev/shm"), "emptyDir.medium", "Memory");
}

void object_worker_customise(cJSON *spec, cJSON *worker, const struct run *run)
{
    if (run->spec.image) {
        json_set_string(worker, "image", run->spec.image);
        /* The chart's is for our image. Kubernetes chooses by the tag. */
        cJSON_DeleteItemFromObjectCaseSensitive(worker, "imagePullPolicy");
    }
    if (run->spec.custom)
        host_own_trainer(spec, worker, run);
    if (run->spec.files) {
        cJSON *volume = mount(spec, worker, "lockstep-files", POD_FILES);
        json_set_string(volume, "configMap.name", run->spec.files);
        json_set_number(volume, "configMap.defaultMode", 0555);
        json_set_string(worker, "workingDir", POD_FILES);
    }
}

void object_worker_limit_devices(cJSON *worker)
{
    const cJSON *request;
    cJSON_ArrayForEach(request, json_get(worker, "resources.requests")) {
        const char *name = request->string;
        if (!name || !(strchr(name, '/') || text_starts_with(name, "hugepages-")))
            continue;
        cJSON *limits = json_get(worker, "resources.limits");
        if (!cJSON_IsObject(limits))
            limits = json_set(worker, "resources.limits", cJSON_CreateObject());
        if (!json_member(limits, name))
            json_set_member(limits, name, json_copy(request));
    }
}

void object_worker_add_s3_keys(cJSON *holder, const struct run *run)
{
    /* By name, so that nothing else in the Secret becomes a variable. */
    static const struct {
        const char *name;
        bool optional;
    } keys[] = {
        { "AWS_ACCESS_KEY_ID", false }, { "AWS_SECRET_ACCESS_KEY", false }, { "AWS_SESSION_TOKEN", true },
        { "AWS_REGION", true },         { "AWS_DEFAULT_REGION", true },     { "AWS_ENDPOINT_URL", true },
    };
    const char *secret = json_string(run->spec.data.s3, "secretName", NULL);
    for (size_t i = 0; secret && i < LS_COUNT(keys); i++) {
        cJSON *variable = merge_add_named(holder, "env", keys[i].name);
        json_set_string(variable, "valueFrom.secretKeyRef.name", secret);
        json_set_string(variable, "valueFrom.secretKeyRef.key", keys[i].name);
        if (keys[i].optional)
            json_set_bool(variable, "valueFrom.secretKeyRef.optional", true);
    }
}
