#include "operator/merge.h"

struct list_rule {
    const char *list;
    const char *key; /* NULL: every item is new. */
    bool deep;       /* Most items are unions, such as `value` or `valueFrom`, which must not be mixed. */
};

static const struct list_rule list_rules[] = {
    { "containers", "name", true },
    { "initContainers", "name", true },
    { "env", "name", false },
    { "volumes", "name", false },
    { "imagePullSecrets", "name", false },
    { "volumeMounts", "mountPath", false },
    { "tolerations", NULL, false },
    { "ports", NULL, false },
};

cJSON *merge_find(const cJSON *list, const char *key, const char *value)
{
    cJSON *item;
    cJSON_ArrayForEach(item, list)
        if (text_equal(json_string(item, key, NULL), value))
            return item;
    return NULL;
}

cJSON *merge_list(cJSON *root, const char *path)
{
    cJSON *list = json_get(root, path);
    return cJSON_IsArray(list) ? list : json_set(root, path, cJSON_CreateArray());
}

cJSON *merge_add_named(cJSON *root, const char *path, const char *name)
{
    cJSON *item = json_append_object(merge_list(root, path));
    json_set_string(item, "name", name);
    return item;
}

static const struct list_rule *find_rule(const char *list)
{
    for (size_t i = 0; i < LS_COUNT(list_rules); i++)
        if (text_equal(list_rules[i].list, list))
            return &list_rules[i];
    return NULL;
}

static void merge_items(cJSON *target, const cJSON *patch, const struct list_rule *rule)
{
    const cJSON *item;
    cJSON_ArrayForEach(item, patch) {
        cJSON *present = rule->key ? merge_find(target, rule->key, json_string(item, rule->key, NULL)) : NULL;
        if (!present)
            cJSON_AddItemToArray(target, json_copy(item));
        else if (rule->deep)
            merge_into(present, item);
        else
            cJSON_ReplaceItemViaPointer(target, present, json_copy(item));
    }
}

void merge_into(cJSON *target, const cJSON *patch)
{
    if (!cJSON_IsObject(patch))
        return;
    const cJSON *item;
    cJSON_ArrayForEach(item, patch) {
        cJSON *present = json_member(target, item->string);
        const struct list_rule *rule = find_rule(item->string);
        if (cJSON_IsNull(item))
            cJSON_DeleteItemFromObjectCaseSensitive(target, item->string);
        else if (cJSON_IsObject(present) && cJSON_IsObject(item))
            merge_into(present, item);
        else if (rule && cJSON_IsArray(present) && cJSON_IsArray(item))
            merge_items(present, item, rule);
        else
            json_set_member(target, item->string, json_copy(item));
    }
}
