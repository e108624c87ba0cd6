/* A worker's pod: ours, then the administrator's template, then the run's, then what none may change. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "operator/merge.h"
#include "operator/object_worker.h"
#include "operator/objects.h"
#include "run/environment.h"

#define EXIT_FILE "/dev/termination-log"
#define AUTHORITY_FOLDER "/etc/lockstep/database" /* As in the operator's own pod. */
#define KUEUE "kueue.x-k8s.io/"

enum { POD_USER = 65532, MOST_THREADS = 256, LOST_NODE_SECONDS = 10 };

static cJSON *find_container(const cJSON *spec, const char *list, const char *name)
{
    return merge_find(json_get(spec, list), "name", name);
}

/* What the level `restricted` asks of each container, unless it says otherwise. */
static void restrict_container(cJSON *container)
{
    cJSON *defaults = cJSON_CreateObject();
    json_set_bool(defaults, "securityContext.allowPrivilegeEscalation", false);
    cJSON_AddItemToArray(merge_list(defaults, "securityContext.capabilities.drop"),
                         cJSON_CreateString("ALL"));
    json_fill(container, defaults);
    cJSON_Delete(defaults);
}

static cJSON *add_container(cJSON *spec, const char *list, const char *name, const struct settings *settings)
{
    cJSON *container = merge_add_named(spec, list, name);
    char *program = text_format("/usr/local/bin/lockstep-%s", name);
    cJSON_AddItemToArray(merge_list(container, "command"), cJSON_CreateString(program));
    free(program);
    json_set_string(container, "image", settings->image);
    json_set_string(container, "imagePullPolicy", settings->image_pull_policy);
    json_set_string(container, "terminationMessagePolicy", "FallbackToLogsOnError");
    restrict_container(container);
    json_set_bool(container, "securityContext.readOnlyRootFilesystem", true);
    json_set_string(merge_add_named(container, "volumeMounts", "lockstep"), "mountPath", POD_VOLUME);
    json_set_string(merge_add_named(container, "volumeMounts", "lockstep-tmp"), "mountPath", "/tmp");
    return container;
}

static void trust_database(cJSON *spec, cJSON *agent, const struct run *run)
{
    char secret[OBJECT_NAME_SIZE];
    object_secret_name(run, secret);
    cJSON *volume = merge_add_named(spec, "volumes", "lockstep-database");
    json_set_string(volume, "secret.secretName", secret);
    json_set_bool(volume, "secret.optional", true); /* The Secret may be older than the setting. */
    cJSON *item = json_append_object(merge_list(volume, "secret.items"));
    json_set_string(item, "key", SECRET_KEY_AUTHORITY);
    json_set_string(item, "path", SECRET_KEY_AUTHORITY);
    json_set_string(merge_add_named(agent, "volumeMounts", "lockstep-database"), "mountPath",
                    AUTHORITY_FOLDER);
    json_set_string(merge_add_named(agent, "env", ENV_AUTHORITY_FILE), "value",
                    AUTHORITY_FOLDER "/" SECRET_KEY_AUTHORITY);
}

static cJSON *base_spec(const struct run *run, const struct settings *settings, const char *claim)
{
    cJSON *spec = cJSON_CreateObject();
    json_set_bool(spec, "automountServiceAccountToken", false);
    json_set_bool(spec, "enableServiceLinks", false);
    json_set_bool(spec, "securityContext.runAsNonRoot", true);
    json_set_number(spec, "securityContext.runAsUser", POD_USER);
    json_set_number(spec, "securityContext.runAsGroup", POD_USER);
    json_set_number(spec, "securityContext.fsGroup", POD_USER);
    json_set_string(spec, "securityContext.fsGroupChangePolicy", "OnRootMismatch");
    json_set_string(spec, "securityContext.seccompProfile.type", "RuntimeDefault");
    cJSON *volume = merge_add_named(spec, "volumes", "lockstep");
    if (run->spec.volume.enabled)
        json_set_string(volume, "persistentVolumeClaim.claimName", claim);
    else
        json_set(volume, "emptyDir", cJSON_CreateObject());
    json_set(merge_add_named(spec, "volumes", "lockstep-tmp"), "emptyDir", cJSON_CreateObject());

    cJSON *worker = add_container(spec, "containers", "worker", settings);
    if (run->spec.resources)
        json_set(worker, "resources", json_copy(run->spec.resources));
    object_worker_customise(spec, worker, run);
    cJSON *agent = add_container(spec, "initContainers", "agent", settings);
    json_set_number(merge_add_named(agent, "ports", "status"), "containerPort", POD_STATUS_PORT);
    json_set_string(agent, "startupProbe.httpGet.path", "/healthz");
    json_set_number(agent, "startupProbe.httpGet.port", POD_STATUS_PORT);
    json_set_number(agent, "startupProbe.periodSeconds", 1);
    json_set_number(agent, "startupProbe.failureThreshold", 60);
    if (settings->database_authority)
        trust_database(spec, agent, run);
    return spec;
}

/* Every container but the worker is a native sidecar, so that none keeps a finished pod alive. */
static void apply_template(cJSON *pod, const cJSON *template)
{
    if (!template)
        return;
    cJSON *patch = json_copy(template), *containers = json_get(patch, "spec.containers");
    for (cJSON *item = cJSON_IsArray(containers) ? containers->child : NULL, *next; item; item = next) {
        next = item->next;
        if (!cJSON_IsObject(item) || text_equal(json_string(item, "name", NULL), "worker"))
            continue;
        json_set_string(item, "restartPolicy", "Always");
        cJSON_AddItemToArray(merge_list(patch, "spec.initContainers"),
                             cJSON_DetachItemViaPointer(containers, item));
    }
    /* A null or a value of another type must not wipe out what the rest of this file builds on. */
    static const char *const lists[] = { "containers", "initContainers", "volumes" };
    cJSON *spec = json_get(patch, "spec");
    for (size_t i = 0; i < LS_COUNT(lists); i++)
        if (!cJSON_IsArray(json_get(spec, lists[i])))
            cJSON_DeleteItemFromObjectCaseSensitive(spec, lists[i]);
    merge_into(json_get(pod, "spec"), spec);
    merge_into(json_get(pod, "metadata.labels"), json_get(patch, "metadata.labels"));
    merge_into(json_get(pod, "metadata.annotations"), json_get(patch, "metadata.annotations"));
    cJSON_Delete(patch);
}

/* The administrator's containers stay as they were written. Those that the run adds come after them. */
static void apply_own_template(cJSON *pod, const struct run *run)
{
    int before = cJSON_GetArraySize(json_get(pod, "spec.initContainers"));
    apply_template(pod, run->spec.pod_template);
    for (cJSON *added = cJSON_GetArrayItem(json_get(pod, "spec.initContainers"), before); added;
         added = added->next)
        if (cJSON_IsObject(added))
            restrict_container(added);
}

/* Kubernetes takes a limit as the request too, so a default must give way to either. */
static void default_request(cJSON *container, const char *resource, const char *amount)
{
    if (json_member(json_get(container, "resources.requests"), resource) ||
        json_member(json_get(container, "resources.limits"), resource))
        return;
    char path[40];
    snprintf(path, sizeof path, "resources.requests.%s", resource);
    json_set_string(container, path, amount);
}

/* Or a trainer would start a thread for each core of the node. A built-in one reads its limit itself. */
static int worker_threads(const cJSON *worker, const struct run *run)
{
    bool limited = json_get(worker, "resources.limits.cpu");
    if (limited && !run->spec.custom)
        return 0;
    const char *path = limited ? "resources.limits.cpu" : "resources.requests.cpu";
    const char *text = json_string(worker, path, NULL);
    double cores = text ? text_to_quantity(text) : json_number(worker, path, 1);
    return cores >= 1 ? (int)LS_MIN(cores, MOST_THREADS) : 1;
}

/* Takes `values` over. They come first, so that a template's variables can refer to them or replace them. */
static cJSON *environment_list(cJSON *values)
{
    cJSON *holder = cJSON_CreateObject();
    const cJSON *value;
    cJSON_ArrayForEach(value, values) {
        struct text literal = { 0 };
        text_add(&literal, "");
        for (const char *at = value->valuestring; *at; at++)
            text_append(&literal, *at == '$' ? "$$" : at, *at == '$' ? 2 : 1);
        json_set_string(merge_add_named(holder, "env", value->string), "value", literal.data);
        text_free(&literal);
    }
    cJSON_Delete(values);
    return holder;
}

/* A variable that replaces one of ours goes to the end too, where it can refer to all the others. */
static void put_environment_first(cJSON *container, cJSON *holder)
{
    cJSON *list = merge_list(holder, "env");
    const cJSON *variable;
    cJSON_ArrayForEach(variable, json_get(container, "env")) {
        cJSON *ours = merge_find(list, "name", json_string(variable, "name", NULL));
        cJSON_Delete(cJSON_DetachItemViaPointer(list, ours));
        cJSON_AddItemToArray(list, json_copy(variable));
    }
    json_set(container, "env", json_copy(list));
    cJSON_Delete(holder);
}

static void add_secret_variable(cJSON *holder, const char *name, const struct run *run, const char *key)
{
    char secret[OBJECT_NAME_SIZE];
    object_secret_name(run, secret);
    cJSON *variable = merge_add_named(holder, "env", name);
    json_set_string(variable, "valueFrom.secretKeyRef.name", secret);
    json_set_string(variable, "valueFrom.secretKeyRef.key", key);
}

/* The caller frees the result. */
static char *gang_addresses(const struct run *run)
{
    char *host = object_rank_host(run, "{rank}"), *addresses = text_format("%s:%d", host, POD_GANG_PORT);
    free(host);
    return addresses;
}

/* Gives the pod the name that object_rank_host promises. */
static void join_service(cJSON *spec, const struct run *run, const char *pod_name)
{
    char service[RUN_STEM_SIZE];
    run_stem(run, service);
    json_set_string(spec, "hostname", pod_name);
    json_set_string(spec, "subdomain", service);
}

static void finish_worker(cJSON *worker, const struct run *run, int rank)
{
    default_request(worker, "cpu", "250m");
    default_request(worker, "memory", "256Mi");
    object_worker_limit_devices(worker);
    json_set_string(worker, "terminationMessagePath", EXIT_FILE);
    char *master = object_rank_host(run, "0");
    char *addresses = environment_is_networked(run) ? gang_addresses(run) : NULL;
    struct worker_site site = { .volume = POD_VOLUME,
                                .data_folder = POD_VOLUME,
                                .exit_file = EXIT_FILE,
                                .addresses = addresses,
                                .master_address = master,
                                .master_port = POD_MASTER_PORT,
                                .metrics_port = POD_METRICS_PORT,
                                .threads = worker_threads(worker, run) };
    cJSON *values = environment_for_worker(run, rank, &site);
    if (run->spec.custom) { /* The image's passwd file does not know our user. */
        json_set_string(values, "HOME", POD_HOME);
        json_set_string(values, "USER", "lockstep");
    }
    cJSON *holder = environment_list(values);
    if (addresses)
        add_secret_variable(holder, ENV_GANG_SECRET, run, SECRET_KEY_GANG);
    object_worker_add_s3_keys(holder, run);
    put_environment_first(worker, holder);
    free(addresses);
    free(master);
}

/* Whoever asks for root means it. */
static void allow_root(cJSON *spec, const cJSON *worker)
{
    const char *path = "securityContext.runAsUser";
    if (json_integer(worker, path, json_integer(spec, path, POD_USER)) == 0)
        json_set_bool(spec, "securityContext.runAsNonRoot", false);
}

/* The default is five minutes. These come last, since the first toleration that matches is taken. */
static void leave_lost_nodes(cJSON *spec)
{
    static const char *const taints[] = { "node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready" };
    for (size_t i = 0; i < LS_COUNT(taints); i++) {
        if (merge_find(json_get(spec, "tolerations"), "key", taints[i]))
            continue;
        cJSON *toleration = json_append_object(merge_list(spec, "tolerations"));
        json_set_string(toleration, "key", taints[i]);
        json_set_string(toleration, "operator", "Exists");
        json_set_string(toleration, "effect", "NoExecute");
        json_set_number(toleration, "tolerationSeconds", LOST_NODE_SECONDS);
    }
}

/* Over the administrator's variables, and under those of the run's own template. */
static void apply_variables(cJSON *spec, const struct run *run)
{
    if (!run->spec.env)
        return;
    cJSON *patch = cJSON_CreateObject();
    json_set(patch, "env", json_copy(run->spec.env));
    merge_into(find_container(spec, "containers", "worker"), patch);
    cJSON_Delete(patch);
}

static void finish_agent(cJSON *spec, const cJSON *worker, const struct run *run, int rank)
{
    cJSON *agent = find_container(spec, "initContainers", "agent");
    default_request(agent, "cpu", "20m");
    default_request(agent, "memory", "32Mi");
    json_set_string(agent, "restartPolicy", "Always");
    /* It can read the worker's counters only as the same user and group. */
    static const char *const identity[] = { "securityContext.runAsUser", "securityContext.runAsGroup",
                                            "securityContext.runAsNonRoot" };
    for (size_t i = 0; i < LS_COUNT(identity); i++)
        if (json_get(worker, identity[i]))
            json_set(agent, identity[i], json_copy(json_get(worker, identity[i])));

    json_set_string(agent, "terminationMessagePath", EXIT_FILE);
    cJSON *values = environment_for_agent(run, rank, POD_VOLUME);
    json_set_string(values, ENV_EXIT_FILE, EXIT_FILE);
    if (json_bool(spec, "hostNetwork", false))
        json_set_string(values, ENV_HOST_NETWORK, "1");
    json_set_string(values, ENV_IMAGE, json_string(worker, "image", NULL));
    cJSON *holder = environment_list(values);
    json_set_string(merge_add_named(holder, "env", ENV_NODE), "valueFrom.fieldRef.fieldPath",
                    "spec.nodeName");
    add_secret_variable(holder, ENV_DATABASE_URL, run, "url");
    put_environment_first(agent, holder);
}

/* The scheduler lets the first such pod go anywhere, because it matches its own term. */
void object_join_node_of_claim(cJSON *pod, const struct run *run)
{
    char claim[CLAIM_NAME_SIZE], value[OBJECT_NAME_SIZE];
    object_claim_name(run, claim);
    if (strlen(claim) < sizeof value)
        TEXT_COPY(value, claim);
    else
        snprintf(value, sizeof value, "%016" PRIx64, object_hash(claim));
    json_set_member(json_get(pod, "metadata.labels"), LABEL_CLAIM, cJSON_CreateString(value));
    cJSON *term = json_append_object(
        merge_list(pod, "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution"));
    json_set_string(term, "topologyKey", "kubernetes.io/hostname");
    cJSON_AddStringToObject(json_set(term, "labelSelector.matchLabels", cJSON_CreateObject()), LABEL_CLAIM,
                            value);
}

static void set_number_label(cJSON *labels, const char *name, int number)
{
    char text[TEXT_NUMBER_SIZE];
    json_set_member(labels, name, cJSON_CreateString(text_from_number(text, number)));
}

/* Each attempt is a pod group of its own. None of its pods is ever replaced, and saying so has Kueue free the
 * quota as soon as they have ended, however they did. */
static void join_queue(cJSON *pod, const struct run *run)
{
    cJSON *labels = json_get(pod, "metadata.labels"), *annotations = json_get(pod, "metadata.annotations");
    const cJSON *queue = json_member(json_get(run->resource, "metadata.labels"), KUEUE "queue-name");
    if (queue)
        json_set_member(labels, KUEUE "queue-name", json_copy(queue));
    if (!json_member(labels, KUEUE "queue-name"))
        return;
    char stem[RUN_STEM_SIZE], group[OBJECT_NAME_SIZE];
    run_stem(run, stem);
    snprintf(group, sizeof group, "%s-%d", stem, run->status.attempt);
    json_set_member(labels, KUEUE "pod-group-name", cJSON_CreateString(group));
    set_number_label(annotations, KUEUE "pod-group-total-count", run->spec.workers);
    json_set_member(annotations, KUEUE "retriable-in-group", cJSON_CreateString("false"));
}

cJSON *object_pod(const struct run *run, const struct settings *settings, int rank, bool one_node)
{
    char name[OBJECT_NAME_SIZE], claim[CLAIM_NAME_SIZE];
    object_pod_name(run, rank, name);
    object_claim_name(run, claim);
    cJSON *pod = object_new(run, "Pod", name, true), *labels = json_get(pod, "metadata.labels");
    set_number_label(labels, RUN_LABEL_RANK, rank);
    set_number_label(labels, RUN_LABEL_ATTEMPT, run->status.attempt);
    cJSON_AddStringToObject(json_set(pod, "metadata.annotations", cJSON_CreateObject()),
                            "kubectl.kubernetes.io/default-container", "worker");
    cJSON *spec = json_set(pod, "spec", base_spec(run, settings, claim)), *our_labels = json_copy(labels);

    apply_template(pod, settings->pod_template);
    apply_variables(spec, run);
    apply_own_template(pod, run);

    merge_into(labels, our_labels);
    cJSON_Delete(our_labels);
    json_set_string(spec, "restartPolicy", "Never");
    json_set_bool(spec, "shareProcessNamespace", true);
    cJSON *worker = find_container(spec, "containers", "worker");
    finish_worker(worker, run, rank);
    finish_agent(spec, worker, run, rank);
    allow_root(spec, worker);
    leave_lost_nodes(spec);
    join_queue(pod, run);
    if (environment_is_networked(run))
        join_service(spec, run, name);
    if (one_node && run->spec.volume.enabled)
        object_join_node_of_claim(pod, run);
    return pod;
}
