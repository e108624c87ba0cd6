#include "worker/graph/plan/lineage.h"

#include "worker/graph/files/entities.h"
#include "worker/math/hash.h"

#include <xxhash.h>

struct digest {
    uint32_t most, count; /* Names past `most` are only counted. */
    uint64_t value;
    atomic_llong *ticks;
};

static ls_status add_name(void *context, uint32_t offset, struct string name, struct ls_error *err)
{
    (void)err;
    struct digest *digest = context;
    if (offset < digest->most)
        digest->value = hash_mix(digest->value, XXH3_64bits(name.data, name.length));
    if (++digest->count % 4096 == 0)
        atomic_fetch_add(digest->ticks, 1);
    return LS_OK;
}

/* `type` is NULL for the relations. */
static ls_status check_names(const char *type, size_t partition, const char *older, const char *newer,
                             atomic_llong *ticks, struct ls_error *err)
{
    if (!entities_have_names(older, type, partition) || !entities_have_names(newer, type, partition))
        return LS_OK;
    struct digest before = { .most = UINT32_MAX, .ticks = ticks };
    ls_status rc = entities_visit_names(older, type, partition, add_name, &before, err);
    struct digest now = { .most = before.count, .ticks = ticks };
    if (rc == LS_OK)
        rc = entities_visit_names(newer, type, partition, add_name, &now, err);
    if (rc != LS_OK || now.value == before.value)
        return rc;
    if (!type)
        return ls_fail(err, LS_INVALID, "%s and %s number the relations differently", older, newer);
    return ls_fail(err, LS_INVALID, "%s and %s number the entities of \"%s\" differently", older, newer,
                   type);
}

ls_status lineage_check(const struct graph_schema *schema, const char *older, const char *newer,
                        atomic_llong *ticks, struct ls_error *err)
{
    ls_status rc = schema->dynamic ? check_names(NULL, 0, older, newer, ticks, err) : LS_OK;
    for (size_t i = 0; rc == LS_OK && i < schema->type_count; i++) {
        const char *type = schema->types[i].name;
        size_t before = entities_count_partitions(older, type), now = entities_count_partitions(newer, type);
        if (before && before != now)
            return ls_fail(err, LS_INVALID, "%s has %zu partitions of \"%s\", and %s has %zu", older, before,
                           type, newer, now);
        for (size_t partition = 0; rc == LS_OK && partition < before; partition++)
            rc = check_names(type, partition, older, newer, ticks, err);
    }
    return rc;
}
