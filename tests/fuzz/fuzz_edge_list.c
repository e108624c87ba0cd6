/* Any bytes give edges with whole names, or an error of one line that names the file. The first byte picks
 * the settings. */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "worker/graph/import/edge_list.h"

static const char *const settings[] = {
    "{}",
    "{\"weight\": 2}",
    "{\"weight\": \"w\", \"csv\": {\"decimal\": \",\"}}",
    "{\"columns\": [2, 0]}",
    "{\"columns\": [\"a\", \"b\", \"c\"], \"csv\": {\"headerRows\": 2, \"skipRows\": 1}}",
    "{\"csv\": {\"separator\": \" \", \"escape\": \"backslash\"}}",
    "{\"csv\": {\"header\": false, \"columns\": [\"to\", \"from\"]}}",
    "{\"open\": true}",
};

static void check_name(struct string name, bool may_be_empty)
{
    promise(name.data && (name.length || may_be_empty) && text_is_utf8(name.data, name.length));
}

static ls_status check(void *context, const struct named_edge *edge, struct ls_error *err)
{
    (void)err;
    const struct edge_list *list = context;
    for (int side = 0; side < SIDE_COUNT; side++)
        check_name(edge->ends[side], list->open_ends);
    if (edge->relation.data)
        check_name(edge->relation, false);
    promise(list->weight ? isfinite(edge->weight) && edge->weight >= 0 : edge->weight == 1);
    return LS_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0 || memmem(data, size, "\x89HDF", 4)) /* That parser is not ours. */
        return 0;
    char path[FUZZ_PATH_SIZE];
    int fd = fuzz_file(path, data + 1, size - 1);
    cJSON *chosen = cJSON_Parse(settings[data[0] % LS_COUNT(settings)]), *notes = cJSON_CreateArray();
    struct edge_list list = { .source = { .path = path },
                              .csv = json_get(chosen, "csv"),
                              .columns = json_get(chosen, "columns"),
                              .weight = json_get(chosen, "weight"),
                              .open_ends = json_bool(chosen, "open", false) };
    struct ls_error err;
    if (edge_list_read(&list, check, &list, notes, &err) != LS_OK)
        promise(text_starts_with(err.text, path) && !strchr(err.text, '\n'));
    cJSON_Delete(notes);
    cJSON_Delete(chosen);
    close(fd);
    return 0;
}
