/* Between names and entities. A model's names need not fit in memory: a batch is looked up in one pass over
 * the entity folder. */
#pragma once

#include "worker/data/prepare/dictionary.h"
#include "worker/graph/rank/entity.h"

struct naming {
    const struct graph_schema *schema;
    const char *folder;
    struct dictionary relations;
    size_t *relation_words;    /* By id. */
    struct dictionary *wanted; /* For each type. A value is the entity. */
    size_t wanted_bytes;       /* About what they take. */
};

/* Its arguments must outlive it. Free it after a failure too. */
LS_MUST_USE ls_status naming_init(struct naming *naming, const struct graph_schema *schema,
                                  const char *folder, struct ls_error *err);
void naming_free(struct naming *naming); /* Accepts a zeroed one. */

/* A name whose data is NULL stands for a model's only relation. */
bool naming_find_relation(const struct naming *naming, struct string name, uint32_t *id);
struct string naming_relation(const struct naming *naming, uint32_t id);

/* Adds a name to the batch, and returns its ticket. */
uint32_t naming_want(struct naming *naming, size_t type, struct string name);
LS_MUST_USE ls_status naming_look_up(struct naming *naming, struct ls_error *err);
/* Its value is ENTITY_NONE if the model lacks it. */
static inline const struct word *naming_redeem(const struct naming *naming, size_t type, uint32_t ticket)
{
    return &naming->wanted[type].words[ticket];
}
/* Ends the batch. */
void naming_forget(struct naming *naming);

struct spelling {
    uint64_t entity;
    size_t start, length; /* In `letters`. */
};
/* Sorts them, and appends their names to `letters`. */
LS_MUST_USE ls_status naming_spell(const struct naming *naming, struct spelling *spellings, size_t count,
                                   struct text *letters, struct ls_error *err);
/* For an entity that is among them. */
struct string naming_spelt(const struct spelling *spellings, size_t count, const struct text *letters,
                           uint64_t entity);

/* False if the `other` entity folder is seen to number the entities or relations in another way. Names after
 * the model's own do not matter. */
bool naming_agrees(const struct graph_schema *schema, const char *folder, const char *other);
