#include "worker/graph/rank/naming.h"

#include <stdlib.h>

#include <xxhash.h>

#include "base/memory.h"
#include "worker/graph/files/entities.h"

enum { WORD_OVERHEAD_BYTES = 112 }; /* With a dictionary's spare room. */

static ls_status add_relation(void *context, uint32_t id, struct string name, struct ls_error *err)
{
    (void)err;
    struct naming *naming = context;
    struct word *word = dictionary_add(&naming->relations, name);
    word->value = id;
    naming->relation_words[id] = (size_t)(word - naming->relations.words);
    return LS_OK;
}

ls_status naming_init(struct naming *naming, const struct graph_schema *schema, const char *folder,
                      struct ls_error *err)
{
    *naming = (struct naming){
        .schema = schema,
        .folder = folder,
        .relation_words = memory_large(schema->relation_ids + 1, sizeof(size_t), "the relations' names", err),
        .wanted = memory_new(schema->type_count, sizeof *naming->wanted),
    };
    if (!naming->relation_words)
        return LS_RETRY;
    if (schema->dynamic)
        return entities_visit_names(folder, NULL, 0, add_relation, naming, err);
    for (uint32_t id = 0; id < schema->relation_count; id++)
        add_relation(naming, id, string_of(schema->relations[id].name), err);
    return LS_OK;
}

void naming_forget(struct naming *naming)
{
    for (size_t type = 0; naming->wanted && type < naming->schema->type_count; type++)
        dictionary_free(&naming->wanted[type]);
    naming->wanted_bytes = 0;
}

void naming_free(struct naming *naming)
{
    naming_forget(naming);
    free(naming->wanted);
    free(naming->relation_words);
    dictionary_free(&naming->relations);
}

bool naming_find_relation(const struct naming *naming, struct string name, uint32_t *id)
{
    const struct word *word = name.data ? dictionary_find(&naming->relations, name) : NULL;
    *id = word ? (uint32_t)word->value : 0;
    return word || (!name.data && naming->schema->relation_ids == 1);
}

struct string naming_relation(const struct naming *naming, uint32_t id)
{
    const struct word *word = &naming->relations.words[naming->relation_words[id]];
    return (struct string){ word->text, word->length };
}

uint32_t naming_want(struct naming *naming, size_t type, struct string name)
{
    struct word *word = dictionary_add(&naming->wanted[type], name);
    if (word->value != ENTITY_NONE)
        naming->wanted_bytes += name.length + WORD_OVERHEAD_BYTES;
    word->value = ENTITY_NONE;
    return (uint32_t)(word - naming->wanted[type].words);
}

struct looking {
    struct dictionary *wanted;
    uint64_t first;
    size_t missing;
};

static ls_status match_name(void *context, uint32_t offset, struct string name, struct ls_error *err)
{
    (void)err;
    struct looking *looking = context;
    struct word *word = dictionary_find(looking->wanted, name);
    if (word && word->value == ENTITY_NONE) {
        word->value = looking->first + offset;
        looking->missing--;
    }
    return LS_OK;
}

ls_status naming_look_up(struct naming *naming, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (size_t t = 0; t < naming->schema->type_count; t++) {
        const struct entity_type *type = &naming->schema->types[t];
        struct looking looking = { &naming->wanted[t], 0, naming->wanted[t].count };
        for (size_t partition = 0; rc == LS_OK && looking.missing && partition < type->partitions;
             partition++) {
            looking.first = entity_at(t, partition, 0);
            if (type->counts[partition])
                rc = entities_visit_names(naming->folder, type->name, partition, match_name, &looking, err);
        }
    }
    return rc;
}

struct speller {
    struct spelling *next, *end;
    uint64_t first;
    struct text *letters;
};

static ls_status spell_name(void *context, uint32_t offset, struct string name, struct ls_error *err)
{
    (void)err;
    struct speller *s = context;
    size_t start = s->letters->length;
    if (s->next < s->end && s->next->entity == s->first + offset)
        text_append(s->letters, name.data, name.length);
    for (; s->next < s->end && s->next->entity == s->first + offset; s->next++)
        *s->next = (struct spelling){ s->next->entity, start, name.length };
    return LS_OK;
}

static int compare_spellings(const void *a, const void *b)
{
    return entity_compare(((const struct spelling *)a)->entity, ((const struct spelling *)b)->entity);
}

ls_status naming_spell(const struct naming *naming, struct spelling *spellings, size_t count,
                       struct text *letters, struct ls_error *err)
{
    qsort(spellings, count, sizeof *spellings, compare_spellings);
    struct speller speller = { spellings, spellings + count, 0, letters };
    ls_status rc = LS_OK;
    while (rc == LS_OK && speller.next < speller.end) {
        uint64_t entity = speller.next->entity;
        speller.first = entity - entity_offset(entity);
        rc = entities_visit_names(naming->folder, naming->schema->types[entity_type(entity)].name,
                                  entity_partition(entity), spell_name, &speller, err);
        if (rc == LS_OK && speller.next < speller.end && speller.next->entity == entity)
            rc = ls_fail(err, LS_INVALID, "%s: has changed since it was opened", naming->folder);
    }
    return rc;
}

struct string naming_spelt(const struct spelling *spellings, size_t count, const struct text *letters,
                           uint64_t entity)
{
    const struct spelling *found =
        bsearch(&(struct spelling){ .entity = entity }, spellings, count, sizeof *found, compare_spellings);
    return (struct string){ letters->data + found->start, found->length };
}

struct digest {
    size_t count;
    uint64_t hash;
};

static ls_status digest_name(void *context, uint32_t offset, struct string name, struct ls_error *err)
{
    (void)err;
    struct digest *digest = context;
    if (offset < digest->count)
        digest->hash = XXH3_64bits_withSeed(name.data, name.length, digest->hash);
    return LS_OK;
}

/* Names are optional in an entity folder, so those that cannot be read prove nothing. */
static bool lists_agree(const char *folder, const char *other, const char *type, size_t partition,
                        size_t count)
{
    struct digest ours = { count, 0 }, theirs = ours;
    struct ls_error ignored;
    return entities_visit_names(folder, type, partition, digest_name, &ours, &ignored) != LS_OK ||
           entities_visit_names(other, type, partition, digest_name, &theirs, &ignored) != LS_OK ||
           ours.hash == theirs.hash;
}

bool naming_agrees(const struct graph_schema *schema, const char *folder, const char *other)
{
    for (const struct entity_type *type = schema->types; type < schema->types + schema->type_count; type++)
        for (size_t partition = 0; partition < type->partitions; partition++)
            if (!lists_agree(folder, other, type->name, partition, type->counts[partition]))
                return false;
    return !schema->dynamic || lists_agree(folder, other, NULL, 0, schema->relation_ids);
}
