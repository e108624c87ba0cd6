#include "tests/unit/support.h"

#include "base/files.h"
#include "base/text.h"
#include "base/yaml.h"

int scratch_setup(void **state)
{
    const char *parent = getenv("TMPDIR");
    *state = text_format("%s/lockstep-unit-XXXXXX", parent ? parent : "/tmp");
    return mkdtemp(*state) ? 0 : -1;
}

int scratch_teardown(void **state)
{
    struct ls_error err;
    ls_status rc = folder_remove(*state, &err);
    free(*state);
    return rc == LS_OK ? 0 : -1;
}

char *scratch_file(const char *folder, const char *name, const void *data, size_t length)
{
    struct ls_error err;
    char *path = path_resolve(folder, name);
    assert_ok(file_publish(path, data, length, 0600, &err), err);
    return path;
}

cJSON *document(const char *text)
{
    struct ls_error err;
    cJSON *value = NULL;
    assert_ok(yaml_to_json(text, strlen(text), &value, &err), err);
    return value;
}
