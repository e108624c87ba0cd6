/* The fields of spec.model that stand for one key of PyTorch-BigGraph's config each. */
#pragma once

#include "base/json.h"

struct graph_field {
    const char *field, *key;
    const char *usual; /* PyTorch-BigGraph's default, as JSON, or NULL. */
};

enum { GRAPH_FIELD_COUNT = 11 };
extern const struct graph_field graph_fields[GRAPH_FIELD_COUNT];

/* A copy of the config's value, or else the default, or NULL. */
cJSON *graph_field_value(const struct graph_field *field, const cJSON *config);
