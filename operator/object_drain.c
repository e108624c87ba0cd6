/* The drain pod is a worker's pod cut down to its agent, so that whatever let that agent reach the claim and
 * Postgres holds for it too: user, pull secrets, nodes, DNS and the labels that a NetworkPolicy selects. */
#include <stdio.h>

#include "operator/merge.h"
#include "operator/objects.h"
#include "run/environment.h"

#define DRAIN_TIMEOUT_SECONDS "300"

enum { DRAIN_GRACE_SECONDS = 2 };

static void copy_fields(cJSON *target, const cJSON *source, const char *const *paths, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (json_get(source, paths[i]))
            json_set(target, paths[i], json_copy(json_get(source, paths[i])));
}

/* What makes a pod one of a gang, or names a container that it no longer has. */
static void drop_gang_keys(cJSON *map)
{
    static const char *const prefixes[] = {
        RUN_LABEL_RANK,
        RUN_LABEL_ATTEMPT,
        "kueue.x-k8s.io/",
        "scheduling.k8s.io/",
        "scheduling.x-k8s.io/",
        "kubectl.kubernetes.io/default-container",
        "container.apparmor.security.beta.kubernetes.io/",
    };
    for (cJSON *item = map ? map->child : NULL, *next; item; item = next) {
        next = item->next;
        bool drop = false;
        for (size_t i = 0; i < LS_COUNT(prefixes); i++)
            drop |= text_starts_with(item->string, prefixes[i]);
        if (drop)
            cJSON_Delete(cJSON_DetachItemViaPointer(map, item));
    }
}

static void add_agent(cJSON *spec, const cJSON *worker_spec)
{
    static const char *const kept[] = { "image",
                                        "imagePullPolicy",
                                        "command",
                                        "env",
                                        "envFrom",
                                        "volumeMounts",
                                        "resources.requests",
                                        "resources.limits",
                                        "securityContext",
                                        "terminationMessagePath",
                                        "terminationMessagePolicy" };
    static const char *const arguments[] = { "drain", "--timeout", DRAIN_TIMEOUT_SECONDS,
                                             "$(" ENV_RUN_DIR ")" };
    cJSON *agent = merge_add_named(spec, "containers", "agent");
    copy_fields(agent, merge_find(json_get(worker_spec, "initContainers"), "name", "agent"), kept,
                LS_COUNT(kept));
    json_set(agent, "args", cJSON_CreateStringArray(arguments, LS_COUNT(arguments)));
    const cJSON *volume;
    cJSON_ArrayForEach(volume, json_get(worker_spec, "volumes"))
        if (merge_find(json_get(agent, "volumeMounts"), "name", json_string(volume, "name", NULL)))
            cJSON_AddItemToArray(merge_list(spec, "volumes"), json_copy(volume));
}

cJSON *object_drain_pod(const struct run *run, const struct settings *settings, int number, bool one_node)
{
    static const char *const kept[] = {
        "automountServiceAccountToken",
        "enableServiceLinks",
        "restartPolicy",
        "securityContext",
        "hostUsers",
        "serviceAccountName",
        "imagePullSecrets",
        "priorityClassName",
        "nodeName",
        "nodeSelector",
        "affinity.nodeAffinity",
        "tolerations",
        "hostNetwork",
        "hostAliases",
        "dnsPolicy",
        "dnsConfig",
    };
    char stem[RUN_STEM_SIZE], name[RUN_STEM_SIZE + 20], digits[TEXT_NUMBER_SIZE];
    run_stem(run, stem);
    snprintf(name, sizeof name, "%s-drain-%d", stem, number);
    cJSON *pod = object_pod(run, settings, 0, false), *labels = json_get(pod, "metadata.labels");
    json_set_string(pod, "metadata.name", name);
    drop_gang_keys(labels);
    drop_gang_keys(json_get(pod, "metadata.annotations"));
    json_set_member(labels, LABEL_DRAIN, cJSON_CreateString(text_from_number(digits, number)));

    cJSON *spec = cJSON_CreateObject();
    copy_fields(spec, json_get(pod, "spec"), kept, LS_COUNT(kept));
    add_agent(spec, json_get(pod, "spec"));
    json_set_number(spec, "terminationGracePeriodSeconds", DRAIN_GRACE_SECONDS);
    json_set(pod, "spec", spec);
    if (one_node)
        object_join_node_of_claim(pod, run);
    return pod;
}
