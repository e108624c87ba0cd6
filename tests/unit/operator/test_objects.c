#include "tests/unit/support.h"

#include "operator/merge.h"
#include "operator/objects.h"
#include "run/environment.h"

static const struct settings settings = {
    .image = "image:1", .image_pull_policy = "Never", .volume_size = "7Gi", .access_mode = "ReadWriteOnce"
};

/* The pod of rank 1, or the claim, of a run with these fields in its spec. */
static cJSON *build(const char *fields, bool claim)
{
    char *text =
        text_format("{metadata: {name: job, namespace: team, uid: 12345678-aaaa}, "
                    "spec: {workers: 2, model: {type: svm}, data: {train: {path: '$(HOME).svm'}}, %s}}",
                    fields);
    cJSON *resource = document(text);
    struct run run;
    struct ls_error err;
    assert_ok(run_open(&run, resource, &err), err);
    cJSON *object = claim ? object_claim(&run, &settings) : object_pod(&run, &settings, 1, true);
    run_close(&run);
    cJSON_Delete(resource);
    free(text);
    return object;
}

static const cJSON *container(const cJSON *pod, const char *name)
{
    const cJSON *found = merge_find(json_get(pod, "spec.containers"), "name", name);
    return found ? found : merge_find(json_get(pod, "spec.initContainers"), "name", name);
}

static const cJSON *variable(const cJSON *pod, const char *owner, const char *name)
{
    return merge_find(json_get(container(pod, owner), "env"), "name", name);
}

static void assert_json(const cJSON *actual, const char *expected_text)
{
    cJSON *expected = document(expected_text);
    if (!cJSON_Compare(actual, expected, true))
        fail_now("%s is not %s", json_print(actual), expected_text);
    cJSON_Delete(expected);
}

static void only_the_agent_gets_the_login_and_text_stays_text(void **state)
{
    (void)state;
    cJSON *pod = build("", false);
    assert_json(json_get(variable(pod, "agent", ENV_DATABASE_URL), "valueFrom"),
                "secretKeyRef: {name: job-12345678-database, key: url}");
    assert_null(variable(pod, "worker", ENV_DATABASE_URL));
    assert_false(json_bool(pod, "spec.automountServiceAccountToken", true));
    assert_contains(json_string(variable(pod, "worker", ENV_SPEC), "value", ""), "$$(HOME).svm");
    cJSON_Delete(pod);
}

static void threads_and_requests_follow_the_resources(void **state)
{
    (void)state;
    static const struct {
        const char *fields, *threads, *requests;
    } cases[] = {
        { "", "1", "{cpu: 250m, memory: 256Mi}" },
        { "resources: {requests: {cpu: 3500m}}", "3", "{cpu: 3500m, memory: 256Mi}" },
        { "resources: {requests: {cpu: 4}, limits: {memory: 64Mi}}", "4", "{cpu: 4}" },
        { "resources: {limits: {cpu: 100m}}", "none", "{memory: 256Mi}" },
        { "podTemplate: {spec: {containers: [{name: worker, resources: {requests: {cpu: '2'}}}]}}", "2",
          "{cpu: '2', memory: 256Mi}" },
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        cJSON *pod = build(cases[i].fields, false);
        assert_string_equal(json_string(variable(pod, "worker", ENV_THREADS), "value", "none"),
                            cases[i].threads);
        assert_json(json_get(container(pod, "worker"), "resources.requests"), cases[i].requests);
        cJSON_Delete(pod);
    }
}

static void a_template_adds_but_cannot_break_the_run(void **state)
{
    (void)state;
    cJSON *pod = build("podTemplate: {metadata: {labels: {team: a, lockstep.dev/rank: '9'}}, spec: {"
                       "restartPolicy: Always, volumes: [{name: lockstep-tmp, configMap: {name: c}}], "
                       "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}, "
                       "containers: [{name: agent, image: other}, {name: proxy, image: p}, {name: worker, "
                       "securityContext: {runAsUser: 7}, env: [{name: A, value: b}], "
                       "volumeMounts: [{name: lockstep, mountPath: /data, subPath: data}]}]}}",
                       false);
    assert_json(
        json_get(pod, "metadata.labels"),
        "{app.kubernetes.io/managed-by: lockstep, team: a, lockstep.dev/run: job, lockstep.dev/rank: '1', "
        "lockstep.dev/attempt: '0', lockstep.dev/uid: 12345678-aaaa, lockstep.dev/claim: job-12345678}");
    assert_string_equal(json_string(pod, "spec.restartPolicy", ""), "Never");
    assert_json(cJSON_GetArrayItem(json_get(pod, "spec.volumes"), 1),
                "{name: lockstep-tmp, configMap: {name: c}}");
    assert_int_equal(cJSON_GetArraySize(json_get(pod, "spec.affinity.podAffinity")->child), 2);
    assert_int_equal(cJSON_GetArraySize(json_get(pod, "spec.containers")), 1);
    assert_json(container(pod, "proxy"), "{name: proxy, image: p, restartPolicy: Always}");
    assert_string_equal(json_string(container(pod, "agent"), "image", ""), "other");
    assert_int_equal(json_integer(container(pod, "agent"), "securityContext.runAsUser", 0), 7);
    assert_int_equal(cJSON_GetArraySize(json_get(container(pod, "worker"), "volumeMounts")), 3);
    assert_true(variable(pod, "worker", "A") && variable(pod, "worker", ENV_RANK));
    cJSON_Delete(pod);
}

static void a_malformed_template_is_left_for_the_server_to_refuse(void **state)
{
    (void)state;
    static const char *const specs[] = {
        "containers: null, initContainers: 3",
        "containers: [1, null, {}, {name: worker, env: 1, resources: [], securityContext: x}]",
        "containers: [{name: agent, env: null}], initContainers: x, affinity: 1",
    };
    for (size_t i = 0; i < LS_COUNT(specs); i++) {
        char *fields = text_format("podTemplate: {spec: {%s}}", specs[i]);
        cJSON *pod = build(fields, false);
        assert_true(container(pod, "worker") && container(pod, "agent"));
        cJSON_Delete(pod);
        free(fields);
    }
}

static void a_claim_outlives_its_run_unless_told(void **state)
{
    (void)state;
    cJSON *kept = build("", true),
          *owned = build("volume: {retain: false, size: 1Gi, storageClassName: s}", true);
    assert_null(json_get(kept, "metadata.ownerReferences"));
    assert_json(json_get(kept, "spec"),
                "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 7Gi}}}");
    assert_non_null(merge_find(json_get(owned, "metadata.ownerReferences"), "uid", "12345678-aaaa"));
    assert_json(json_get(owned, "spec"),
                "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: s}");
    cJSON_Delete(kept);
    cJSON_Delete(owned);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_agent_gets_the_login_and_text_stays_text),
        cmocka_unit_test(threads_and_requests_follow_the_resources),
        cmocka_unit_test(a_template_adds_but_cannot_break_the_run),
        cmocka_unit_test(a_malformed_template_is_left_for_the_server_to_refuse),
        cmocka_unit_test(a_claim_outlives_its_run_unless_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
