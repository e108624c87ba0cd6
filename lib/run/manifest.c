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
