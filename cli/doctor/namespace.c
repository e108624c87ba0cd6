/* Checks of the namespace of the runs: the user's rights, Pod Security and quota. */
#include <stdlib.h>
#include <string.h>

#include "cli/cluster/choice.h"
#include "cli/cluster/claim_pod.h"
#include "cli/cluster/release.h"
#include "cli/doctor/checks.h"

static const struct right {
    const char *verb, *group, *resource, *subresource;
    bool to_train; /* Else to read logs and copy files. */
} rights[] = {
    { "create", "lockstep.dev", "trainingruns", "", true },
    { "list", "lockstep.dev", "trainingruns", "", true },
    { "delete", "lockstep.dev", "trainingruns", "", true },
    { "get", "", "persistentvolumeclaims", "", false },
    { "list", "", "pods", "", false },
    { "create", "", "pods", "", false },
    { "delete", "", "pods", "", false },
    { "get", "", "pods", "log", false },
    { "create", "", "pods", "exec", false },
};

/* Gives "true " or "false " for each right. */
static ls_status ask_rights(const char *namespace, struct text *answers, struct ls_error *err)
{
    struct text reviews = { 0 };
    for (size_t i = 0; i < LS_COUNT(rights); i++) {
        cJSON *review = cJSON_CreateObject();
        json_set_string(review, "apiVersion", "authorization.k8s.io/v1");
        json_set_string(review, "kind", "SelfSubjectAccessReview");
        cJSON *asked = json_set(review, "spec.resourceAttributes", cJSON_CreateObject());
        json_set_string(asked, "namespace", namespace);
        json_set_string(asked, "verb", rights[i].verb);
        json_set_string(asked, "group", rights[i].group);
        json_set_string(asked, "resource", rights[i].resource);
        json_set_string(asked, "subresource", rights[i].subresource);
        json_write(&reviews, review);
        cJSON_Delete(review);
    }
    text_add(answers, "");
    ls_status rc = kubectl_read(
        &cluster_choice()->kubectl,
        KUBECTL_WORDS("create", "--validate=false", "-f", "-", "-o", "jsonpath={.status.allowed} "),
        reviews.data, answers, err);
    text_free(&reviews);
    return rc;
}

static void check_rights(struct findings *findings, const char *namespace)
{
    struct text answers = { 0 }, lacking = { 0 };
    struct ls_error err;
    ls_status rc = ask_rights(namespace, &answers, &err);
    bool may_train = true;
    char *rest = answers.data;
    for (const struct right *right = rights; right < rights + LS_COUNT(rights); right++) {
        if (text_equal(strsep(&rest, " "), "true"))
            continue;
        text_printf(&lacking, "%s%s %s%s%s", lacking.length ? ", " : "", right->verb, right->resource,
                    *right->subresource ? "/" : "", right->subresource);
        may_train &= !right->to_train;
    }
    char *fix = text_format(
        "As an admin: `kubectl create rolebinding NAME -n %s --clusterrole edit --user USER`.%s", namespace,
        may_train ? ""
                  : " With the chart's operator.watchNamespace, also bind a Role that allows trainingruns.");
    if (rc != LS_OK)
        findings_add_unseen(findings, "rights", &err);
    else if (lacking.length)
        findings_add(findings, "rights", may_train ? VERDICT_WARNING : VERDICT_FAILED, fix,
                     "in %s you may not %s", namespace, lacking.data);
    else
        findings_add(findings, "rights", VERDICT_OK, NULL, "in %s you may train, read logs and copy files",
                     namespace);
    free(fix);
    text_free(&lacking);
    text_free(&answers);
}

/* A dry run also meets any other policy that the cluster has. Quota is another check's. */
static void check_pod_security(struct findings *findings, const cJSON *namespace)
{
    const char *level = cJSON_GetStringValue(
        json_member(json_get(namespace, "metadata.labels"), "pod-security.kubernetes.io/enforce"));
    struct claim_pod pod = { .kubectl = cluster_choice()->kubectl,
                             .command = "doctor",
                             .claim = "lockstep-doctor" };
    struct ls_error err;
    ls_status rc = claim_pod_rehearse(&pod, &err);
    if (rc == LS_OK)
        findings_add(findings, "pod-security", VERDICT_OK, NULL,
                     "a pod with the workers' user and rights is admitted (level: %s)",
                     level ? level : "not set");
    else if (strstr(err.text, "cannot create resource") || strstr(err.text, "exceeded quota"))
        findings_add(findings, "pod-security", VERDICT_SKIPPED, NULL,
                     "you cannot make a pod there now, so none was tried");
    else
        findings_add(findings, "pod-security", VERDICT_FAILED,
                     "Relax the policy that is named, or meet it with the chart's runs.podTemplate.", "%s",
                     err.text);
}

static bool is_needed_by_runs(const char *resource)
{
    static const char *const needed[] = {
        "pods", "cpu", "memory", "storage", "persistentvolumeclaims", "secrets", "trainingruns.lockstep.dev"
    };
    static const char *const prefixes[] = { "count/", "requests.", "limits." };
    for (size_t i = 0; i < LS_COUNT(prefixes); i++)
        resource += text_starts_with(resource, prefixes[i]) ? strlen(prefixes[i]) : 0;
    for (size_t i = 0; i < LS_COUNT(needed); i++)
        if (text_equal(resource, needed[i]))
            return true;
    return false;
}

static bool has_default_limit(const cJSON *list, const char *resource)
{
    const cJSON *item, *limit;
    cJSON_ArrayForEach(item, json_get(list, "items"))
        cJSON_ArrayForEach(limit, json_get(item, "spec.limits"))
            if (json_member(json_get(limit, "default"), resource))
                return true;
    return false;
}

struct quota_survey {
    struct text all, spent;
    const char *undefaulted; /* A limit that pods must state, and that nothing gives them. */
};

/* `list` holds the quotas and the limit ranges. */
static void survey_quotas(const cJSON *list, struct quota_survey *survey)
{
    const cJSON *quota, *hard;
    cJSON_ArrayForEach(quota, json_get(list, "items")) {
        if (json_get(quota, "spec.scopes") || json_get(quota, "spec.scopeSelector"))
            continue;
        cJSON_ArrayForEach(hard, json_get(quota, "status.hard")) {
            const cJSON *used = json_member(json_get(quota, "status.used"), hard->string);
            if (!is_needed_by_runs(hard->string) || !cJSON_IsString(used) || !cJSON_IsString(hard))
                continue;
            bool spent = text_to_quantity(used->valuestring) >= text_to_quantity(hard->valuestring);
            struct text *line = spent ? &survey->spent : &survey->all;
            text_printf(line, "%s%s %s of %s", line->length ? ", " : "", hard->string, used->valuestring,
                        hard->valuestring);
            if (text_starts_with(hard->string, "limits.") &&
                !has_default_limit(list, hard->string + strlen("limits.")))
                survey->undefaulted = hard->string;
        }
    }
}

static void check_quota(struct findings *findings)
{
    cJSON *list = NULL;
    struct quota_survey survey = { 0 };
    struct ls_error err;
    ls_status rc =
        kubectl_get(&cluster_choice()->kubectl, KUBECTL_WORDS("resourcequotas,limitranges"), &list, &err);
    survey_quotas(list, &survey);
    if (rc != LS_OK)
        findings_add_unseen(findings, "quota", &err);
    else if (survey.spent.length)
        findings_add(findings, "quota", VERDICT_FAILED,
                     "Delete finished runs and their claims, or have the quota raised.", "used up: %s",
                     survey.spent.data);
    else if (survey.undefaulted)
        findings_add(findings, "quota", VERDICT_WARNING,
                     "Add a LimitRange with defaults, or give the containers worker and agent limits in the "
                     "chart's runs.podTemplate.",
                     "pods must state %s, and nothing gives them a default", survey.undefaulted);
    else
        findings_add(findings, "quota", VERDICT_OK, NULL, "%s",
                     survey.all.length ? survey.all.data : "none limits runs");
    text_free(&survey.all);
    text_free(&survey.spent);
    cJSON_Delete(list);
}

bool check_namespace(struct findings *findings)
{
    const char *name = release_runs_namespace();
    cJSON *namespace = NULL;
    ls_status rc = kubectl_get(&cluster_choice()->kubectl, KUBECTL_WORDS("namespace", name), &namespace,
                               &(struct ls_error){ 0 });
    if (rc == LS_OK && !namespace) {
        findings_add(findings, "namespace", VERDICT_FAILED, "Create it, or choose another with -n.",
                     "there is no namespace %s", name);
        return false;
    }
    check_rights(findings, name);
    check_pod_security(findings, namespace);
    check_quota(findings);
    cJSON_Delete(namespace);
    return true;
}
