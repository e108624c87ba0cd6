#include "worker/graph/plan/summary.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "worker/graph/plan/sizing.h"
#include "worker/graph/train/footprint.h"

/* Takes `words` over. */
static void add_fact(cJSON *facts, const char *name, char *words)
{
    log_info("%s: %s", name, words);
    cJSON_AddStringToObject(facts, name, words);
    free(words);
}

static void add_graph(cJSON *facts, const struct graph_inputs *inputs, const struct job *job)
{
    const struct graph_schema *schema = &inputs->schema;
    uint64_t entities = 0;
    for (size_t type = 0; type < schema->type_count; type++)
        for (size_t i = 0; i < schema->types[type].partitions; i++)
            entities += schema->types[type].counts[i];
    uint64_t bytes = graph_footprint_bytes(schema, &inputs->learner, job->workers, job->threads);
    add_fact(facts, "graph/entities", text_format("%" PRIu64, entities));
    add_fact(facts, "graph/relations", text_format("%zu", schema->relation_ids));
    add_fact(facts, "graph/partitions", text_format("%zu", LS_MAX(graph_partition_count(schema), 1)));
    add_fact(facts, "graph/epochs", text_format("%" PRId64, inputs->epochs));
    add_fact(facts, "graph/memory",
             text_format("at least %" PRIu64 " MiB for each worker", (bytes >> 20) + 1));
}

static void add_split(cJSON *facts, const char *split, uint64_t edges, const cJSON *entry)
{
    struct text words = { 0 };
    int64_t entities = json_integer(entry, "unseen_entities", 0);
    text_printf(&words, "%" PRIu64, edges);
    if (cJSON_GetArraySize(json_get(entry, "folders")) > 1)
        text_printf(&words, " in %d folders", cJSON_GetArraySize(json_get(entry, "folders")));
    if (entities)
        text_printf(&words,
                    "; %" PRId64 " with an entity that training never sees, of which there %s %" PRId64,
                    json_integer(entry, "unseen_edges", 0), entities == 1 ? "is" : "are", entities);
    char *name = text_format("edges/%s", split);
    add_fact(facts, name, text_release(&words));
    free(name);
}

void graph_summary_report(const struct graph_inputs *inputs, const struct job *job, const cJSON *plan,
                          struct reporter *reporter)
{
    cJSON *facts = cJSON_CreateObject();
    add_graph(facts, inputs, job);
    for (int split = 0; split < SPLIT_COUNT; split++)
        if (inputs->splits[split])
            add_split(facts, split_names[split], edge_set_total(inputs->splits[split]),
                      json_get(plan, split_names[split]));
    reporter_post(reporter, "/v1/provenance", facts);
    int busy = sizing_busy_workers(&inputs->schema);
    if (job->workers > busy)
        reporter_warn(
            reporter, "IdleWorkers",
            "%d workers are too many for %zu partitions: most buckets take two, so only %d can train "
            "at once; import the graph with %d partitions, or use fewer workers",
            job->workers, LS_MAX(graph_partition_count(&inputs->schema), 1), busy, 2 * job->workers);
}
