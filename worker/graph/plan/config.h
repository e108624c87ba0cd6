/* A run's model in PyTorch-BigGraph's terms: its manifest, and for what that leaves open, its data and the
 * checkpoint that it starts from. */
#pragma once

#include "run/spec.h"
#include "worker/graph/learn/learner.h"

struct config_sources {
    const struct run_spec *spec;
    const cJSON *description; /* An imported folder's graph.json. May be NULL, as may the next two. */
    const cJSON *earlier;     /* The config of spec.checkpoint.from. */
    const char *entities;     /* The entity folder. */
};

/* It has no paths and no epochs, and leaves the partitions to the data unless the manifest gives them. The
 * caller deletes *out, also after a failure. */
LS_MUST_USE ls_status graph_config_make(const struct config_sources *sources, cJSON **out,
                                        struct ls_error *err);

/* Reads both, and refuses what cannot train. Free the schema after a failure too. */
LS_MUST_USE ls_status graph_config_read(const cJSON *config, struct graph_schema *schema,
                                        struct learner_settings *settings, struct ls_error *err);
