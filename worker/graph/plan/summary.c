#include "worker/graph/plan/summary.h"

#include <inttypes.h>
#include <stdlib.h>

/* Takes both over. */
static void add_fact(cJSON *facts, char *name, char *words)
{
    cJSON_AddStringToObject(facts, name, words);
    free(name);
    free(words);
}

static char *describe_split(const cJSON *split)
{
    struct text words = { 0 };
    int64_t entities = json_integer(split, "unseenEntities", 0), folders = json_integer(split, "folders", 0);
    text_printf(&words, "%" PRId64, json_integer(split, "edges", 0));
    if (folders > 1)
        text_printf(&words, " in %" PRId64 " folders", folders);
    if (entities)
        text_printf(&words, "; %" PRId64 " of them name %" PRId64 " entit%s that training never sees",
                    json_integer(split, "unseenEdges", 0), entities, entities == 1 ? "y" : "ies");
    return text_release(&words);
}

cJSON *graph_summary_facts(const cJSON *summary)
{
    static const char *const counts[] = { "entities", "relations", "partitions", "epochs" };
    cJSON *split, *facts = cJSON_CreateObject();
    for (size_t i = 0; i < LS_COUNT(counts); i++)
        add_fact(facts, text_format("graph/%s", counts[i]),
                 text_format("%" PRId64, json_integer(summary, counts[i], 0)));
    add_fact(facts, text_format("graph/memory"),
             text_format("at least %" PRId64 " MiB for each worker",
                         (json_integer(summary, "workerBytes", 0) + (1 << 20) - 1) >> 20));
    cJSON_ArrayForEach(split, json_get(summary, "splits"))
        add_fact(facts, text_format("edges/%s", split->string), describe_split(split));
    return facts;
}

char *graph_summary_idleness(const cJSON *summary, int workers)
{
    int64_t busy = json_integer(summary, "busyWorkers", 0),
            partitions = json_integer(summary, "partitions", 0);
    if (workers <= busy)
        return NULL;
    return text_format("%d workers are too many for %" PRId64 " partition%s, with which mostly %" PRId64
                       " can train at once; import the graph with %d partitions, or use fewer workers",
                       workers, partitions, partitions == 1 ? "" : "s", busy, 2 * workers);
}
