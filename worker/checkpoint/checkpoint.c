#include "worker/checkpoint/checkpoint.h"

#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

cJSON *checkpoint_describe(const cJSON *spec, const cJSON *columns)
{
    static const char *const fields[] = { "model", "data.label", "data.features" };
    cJSON *description = cJSON_CreateObject();
    for (size_t i = 0; i < LS_COUNT(fields); i++)
        if (json_get(spec, fields[i]))
            json_set(description, fields[i], json_copy(json_get(spec, fields[i])));
    if (columns)
        json_set(description, "columns", json_copy(columns));
    return description;
}

uint64_t checkpoint_hash(const struct checkpoint *checkpoint)
{
    char *description = json_print(checkpoint->description);
    uint64_t hash = XXH3_64bits_withSeed(description, strlen(description), (uint64_t)checkpoint->step);
    free(description);
    hash = XXH3_64bits_withSeed(checkpoint->classes.labels, checkpoint->classes.count * sizeof(float), hash);
    const struct model *model = &checkpoint->model;
    for (const struct layer *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        hash = XXH3_64bits_withSeed(checkpoint->parameters + layer->weights,
                                    layer->inputs * layer->outputs * sizeof(float), hash);
        hash =
            XXH3_64bits_withSeed(checkpoint->parameters + layer->bias, layer->outputs * sizeof(float), hash);
    }
    return hash;
}

void checkpoint_free(struct checkpoint *checkpoint)
{
    cJSON_Delete(checkpoint->description);
    free(checkpoint->classes.labels);
    free(checkpoint->parameters);
    *checkpoint = (struct checkpoint){ 0 };
}
