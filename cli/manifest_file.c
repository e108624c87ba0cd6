#include "cli/manifest_file.h"

#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/yaml.h"
#include "run/manifest.h"

enum { MOST_MANIFEST_BYTES = 1 << 20 };

static ls_status pick_run(cJSON *documents, cJSON **out, struct ls_error *err)
{
    cJSON *document, *chosen = documents->child;
    int runs = 0;
    cJSON_ArrayForEach(document, documents) {
        if (text_equal(json_string(document, "kind", NULL), RUN_KIND)) {
            chosen = document;
            runs++;
        }
    }
    if (!chosen)
        return ls_fail(err, LS_INVALID, "the file is empty");
    if (runs > 1)
        return ls_fail(err, LS_INVALID, "the file holds %d TrainingRuns; give one at a time", runs);
    *out = cJSON_DetachItemViaPointer(documents, chosen);
    return LS_OK;
}

static ls_status apply_change(cJSON *manifest, const char *change, struct ls_error *err)
{
    const char *equals = strchr(change, '=');
    if (!equals || equals == change)
        return ls_fail(err, LS_INVALID, "--set takes FIELD=VALUE, such as spec.workers=4, not \"%s\"",
                       change);
    const char *text = equals + 1;
    cJSON *value = NULL;
    if (*text && strchr("[{\"'", *text)) {
        if (yaml_to_json(text, strlen(text), &value, err) != LS_OK)
            return ls_wrap(err, LS_INVALID, "--set %s", change);
    } else {
        value = yaml_plain_scalar(text);
    }
    char *field = text_format("%.*s", (int)(equals - change), change);
    json_set(manifest, field, value);
    free(field);
    return LS_OK;
}

ls_status manifest_file_read(const struct option_list *files, const struct option_list *changes, cJSON **out,
                             struct ls_error *err)
{
    if (files->count != 1)
        return ls_fail(err, LS_INVALID, "give one manifest file");
    const char *path = files->items[0];
    bool piped = text_equal(path, "-");
    struct text content = { 0 };
    cJSON *documents = NULL, *manifest = NULL;
    ls_status rc = file_read(piped ? "/dev/stdin" : path, MOST_MANIFEST_BYTES, &content, err);
    if (rc != LS_OK)
        goto done;
    rc = yaml_to_json_all(content.data, content.length, &documents, err);
    if (rc == LS_OK)
        rc = pick_run(documents, &manifest, err);
    for (size_t i = 0; rc == LS_OK && cJSON_IsObject(manifest) && i < changes->count; i++)
        rc = apply_change(manifest, changes->items[i], err);
    if (rc == LS_OK)
        rc = manifest_check(manifest, err);
    if (rc != LS_OK) {
        ls_error_prefix(err, "%s", piped ? "standard input" : path);
        goto done;
    }
    cJSON_DeleteItemFromObjectCaseSensitive(manifest, "status"); /* As in a file from `kubectl get`. */
    *out = manifest;
    manifest = NULL;
done:
    cJSON_Delete(manifest);
    cJSON_Delete(documents);
    text_free(&content);
    return rc;
}
