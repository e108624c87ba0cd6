/* What the paths of spec.data turn out to be: edge lists, folders of buckets, or a whole imported graph. */
#pragma once

#include "run/spec.h"

struct graph_folders {
    cJSON *buckets[SPLIT_COUNT]; /* Each split's folders, as an array, or NULL. */
    bool is_list[SPLIT_COUNT];   /* It has to be imported first. */
    char *entities;              /* spec.data.entities, or the one beside the first buckets, or NULL. */
    cJSON *description;          /* The graph.json beside those, or NULL. */
};

/* `base` is where relative paths start. Free it after a failure too. */
LS_MUST_USE ls_status graph_folders_find(struct graph_folders *folders, const struct spec_data *data,
                                         const char *base, struct ls_error *err);
void graph_folders_free(struct graph_folders *folders);

/* Makes the folder NAME of `root` the split's only one, if it has buckets. */
bool graph_folders_adopt(struct graph_folders *folders, enum split split, const char *root, const char *name);

/* The entity folder that belongs to a folder of buckets, or NULL. The caller frees it. */
char *graph_entities_beside(const char *buckets);
/* The names of an entity folder's types, as an array that the caller deletes. */
cJSON *graph_entity_types(const char *entities);

/* Errors name the file. The caller deletes *out. */
LS_MUST_USE ls_status graph_json_read(const char *path, cJSON **out, struct ls_error *err);
