#include "worker/graph/plan/fields.h"

const struct graph_field graph_fields[GRAPH_FIELD_COUNT] = {
    { "dimension", "dimension", NULL },
    { "comparator", "comparator", "\"cos\"" },
    { "loss", "loss_fn", "\"ranking\"" },
    { "margin", "margin", "0.1" },
    { "batchNegatives", "num_batch_negs", "50" },
    { "uniformNegatives", "num_uniform_negs", "50" },
    { "regularization", "regularization_coef", "0" },
    { "bias", "bias", "false" },
    { "globalEmbedding", "global_emb", "true" },
    { "maxNorm", "max_norm", NULL },
    { "initScale", "init_scale", "0.001" },
};

cJSON *graph_field_value(const struct graph_field *field, const cJSON *config)
{
    const cJSON *value = json_member(config, field->key);
    if (value && !cJSON_IsNull(value))
        return json_copy(value);
    return field->usual ? cJSON_Parse(field->usual) : NULL;
}
