#include "run/manifest.h"

#include "run/rule.h"
#include "run/schema.h"

static ls_status check_heading(const cJSON *manifest, struct ls_error *err)
{
    if (!cJSON_IsObject(manifest))
        return ls_fail(err, LS_INVALID, "a manifest is a mapping with apiVersion, kind, metadata and spec");
    if (!text_equal(json_string(manifest, "kind", NULL), RUN_KIND))
        return ls_fail(err, LS_INVALID, "kind: must be " RUN_KIND);
    if (!text_equal(json_string(manifest, "apiVersion", NULL), RUN_API_VERSION))
        return ls_fail(err, LS_INVALID, "apiVersion: must be " RUN_API_VERSION);
    for (const cJSON *member = manifest->child; member; member = member->next)
        if (!json_member(json_get(schema_of_run(), "properties"), member->string))
            return ls_fail(err, LS_INVALID, "%s: unknown field; a run's settings go under spec",
                           member->string);
    if (!json_string(manifest, "metadata.name", NULL) &&
        !json_string(manifest, "metadata.generateName", NULL))
        return ls_fail(err, LS_INVALID, "metadata.name: is required, as text");
    if (!json_get(manifest, "spec"))
        return ls_fail(err, LS_INVALID, "spec: is required");
    return LS_OK;
}

ls_status manifest_check(cJSON *manifest, struct ls_error *err)
{
    ls_status rc = check_heading(manifest, err);
    if (rc == LS_OK)
        rc = schema_apply(schema_of_metadata(), json_get(manifest, "metadata"), "metadata", err);
    if (rc == LS_OK)
        rc = schema_apply(json_get(schema_of_run(), "properties.spec"), json_get(manifest, "spec"), "spec",
                          err);
    return rc;
}

/* Each of the definition's rules on a change says that one field stays as it is. */
ls_status manifest_check_change(const cJSON *old_spec, const cJSON *spec, struct ls_error *err)
{
    const cJSON *rule;
    cJSON_ArrayForEach(rule, json_get(schema_of_run(), "properties.spec.x-kubernetes-validations")) {
        const char *field = json_string(rule, "fieldPath", ".") + 1;
        const cJSON *before = json_get(old_spec, field), *after = json_get(spec, field);
        if (rule_is_about_change(json_string(rule, "rule", "")) && (before || after) &&
            !cJSON_Compare(before, after, true))
            return ls_fail(err, LS_INVALID,
                           "spec.%s cannot change, since it decides the run's result; leave out --resume to "
                           "make a new run",
                           field);
    }
    return LS_OK;
}

static void add_minibatch_defaults(cJSON *defaults, const cJSON *spec, const char *optimizer, bool is_mlp)
{
    bool adam = text_equal(optimizer, "adam");
    json_set_number(defaults, "optimizer.learningRate", !adam ? 0.05 : is_mlp ? 0.001 : 0.01);
    json_set_number(defaults, "optimizer.weightDecay", 0);
    if (adam) {
        json_set_number(defaults, "optimizer.beta1", 0.9);
        json_set_number(defaults, "optimizer.beta2", 0.999);
    }
    if (text_equal(optimizer, "sgd"))
        json_set_number(defaults, "optimizer.momentum", 0);
    else
        json_set_number(defaults, "optimizer.epsilon", 1e-8);
    bool has_steps =
        json_get(spec, "optimizer.schedule.everyEpochs") || json_get(spec, "optimizer.schedule.factor");
    const char *schedule = json_string(spec, "optimizer.schedule.type", has_steps ? "step" : "constant");
    json_set_string(defaults, "optimizer.schedule.type", schedule);
    json_set_number(defaults, "optimizer.schedule.warmupSteps", 0);
    if (text_equal(schedule, "step")) {
        json_set_number(defaults, "optimizer.schedule.everyEpochs", 10);
        json_set_number(defaults, "optimizer.schedule.factor", 0.1);
    }
    json_set_number(defaults, "training.epochs", 10);
    json_set_number(defaults, "training.batchSize", 256);
}

/* Leaves only what `spec` does not say itself. */
static void drop_given(cJSON *defaults, const cJSON *spec)
{
    for (cJSON *member = defaults->child, *next; member; member = next) {
        const cJSON *given = json_member(spec, member->string);
        next = member->next;
        if (given && cJSON_IsObject(member))
            drop_given(member, given);
        if (given && !(cJSON_IsObject(member) && member->child))
            cJSON_Delete(cJSON_DetachItemViaPointer(defaults, member));
    }
}

/* One that uses the settings that were given. */
static const char *implied_optimizer(const cJSON *spec, bool is_mlp)
{
    static const char *const minibatch_settings[] = { "optimizer.learningRate", "optimizer.schedule",
                                                      "optimizer.weightDecay",  "optimizer.beta1",
                                                      "optimizer.beta2",        "optimizer.epsilon",
                                                      "training.batchSize" };
    if (json_get(spec, "optimizer.momentum"))
        return "sgd";
    for (size_t i = 0; i < LS_COUNT(minibatch_settings); i++)
        if (json_get(spec, minibatch_settings[i]))
            return "adam";
    return is_mlp && !json_get(spec, "optimizer.history") && !json_get(spec, "optimizer.tolerance") ? "adam"
                                                                                                    : "lbfgs";
}

cJSON *manifest_dependent_defaults(const cJSON *spec)
{
    cJSON *defaults = cJSON_CreateObject();
    if (!json_get(spec, "model"))
        return defaults;
    json_set_number(defaults, "stallSeconds", 300);
    if (!json_get(spec, "checkpoint.everySteps"))
        json_set_number(defaults, "checkpoint.everySeconds", 60);
    bool is_mlp = text_equal(json_string(spec, "model.type", NULL), "mlp");
    if (is_mlp) {
        json_set(defaults, "model.hidden", cJSON_CreateIntArray((const int[]){ 128 }, 1));
        json_set_string(defaults, "model.task", "classification");
    }
    const char *optimizer = json_string(spec, "optimizer.type", implied_optimizer(spec, is_mlp));
    json_set_string(defaults, "optimizer.type", optimizer);
    if (text_equal(optimizer, "lbfgs")) {
        json_set_number(defaults, "optimizer.history", 10);
        json_set_number(defaults, "optimizer.tolerance", 1e-6);
        json_set_number(defaults, "training.epochs", 1000);
    } else {
        add_minibatch_defaults(defaults, spec, optimizer, is_mlp);
    }
    drop_given(defaults, spec);
    return defaults;
}
