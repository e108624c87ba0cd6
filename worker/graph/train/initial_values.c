#include "worker/graph/train/initial_values.h"

#include <math.h>
#include <string.h>

#include "worker/math/hash.h"

/* More would keep new entities from catching up. */
enum { MOST_FORGOTTEN_EPOCHS = 10 };

ls_status initial_values_open(struct initial_values *initial, const char *folder, struct ls_error *err)
{
    return folder ? graph_checkpoint_open(&initial->checkpoint, folder, err) : LS_OK;
}

void initial_values_close(struct initial_values *initial)
{
    graph_checkpoint_free(&initial->checkpoint);
}

ls_status initial_values_check_same_graph(const struct initial_values *initial, const char *folder,
                                          struct ls_error *err)
{
    const struct graph_schema *now = initial->schema, *earlier = &initial->checkpoint.schema;
    bool same = now->type_count == earlier->type_count && now->dimension == earlier->dimension &&
                now->shared_count == earlier->shared_count;
    for (size_t type = 0; same && type < now->type_count; type++)
        same = now->types[type].partitions == earlier->types[type].partitions &&
               memcmp(now->types[type].counts, earlier->types[type].counts,
                      now->types[type].partitions * sizeof(uint32_t)) == 0;
    return same ? LS_OK
                : ls_fail(err, LS_INVALID,
                          "%s: the graph's entities, relations or partitions have changed since this was "
                          "saved. To go on with them, start a new run with spec.checkpoint.from",
                          folder);
}

/* The sum of four uniform numbers: as good as a normal one here, at a fraction of the cost. */
static float nearly_normal(uint64_t bits)
{
    const float mean = 2 * 65535.0F, deviation = 65536 / 1.7320508F;
    uint64_t sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
    return ((float)(int32_t)sum - mean) * (1 / deviation);
}

ls_status initial_values_fill(const struct initial_values *initial, size_t type, size_t partition,
                              struct embeddings *out, struct ls_error *err)
{
    const struct graph_schema *earlier = &initial->checkpoint.schema;
    size_t dimension = initial->schema->dimension;
    size_t match = graph_find_type(earlier, initial->schema->types[type].name);
    size_t rows = match < earlier->type_count ? earlier->types[match].counts[partition] : 0;
    struct embeddings known = { LS_MIN(rows, out->count), out->values, out->squares };
    uint64_t key = hash_mix(hash_mix(initial->seed, HASH_WEIGHTS), type * GRAPH_MOST_PARTITIONS + partition);
    for (size_t i = known.count * dimension; i < out->count * dimension; i++)
        out->values[i] = initial->scale * nearly_normal(hash_mix(key, i));
    memset(out->squares, 0, out->count * sizeof *out->squares);
    if (!known.count)
        return LS_OK;
    return embeddings_read(initial->checkpoint.model.paths[match][partition], rows, dimension, 0, &known,
                           err);
}

static void take_over(const struct graph_checkpoint *checkpoint, size_t from, size_t to, size_t count,
                      float *shared, float *squares)
{
    memcpy(shared + to, checkpoint->shared + from, count * sizeof *shared);
    memcpy(squares + to, checkpoint->squares + from, count * sizeof *squares);
}

void initial_values_fill_shared(const struct initial_values *initial, float *shared, float *squares)
{
    const struct graph_schema *now = initial->schema, *earlier = &initial->checkpoint.schema;
    graph_shared_initialize(now, shared);
    for (size_t id = 0; id < LS_MIN(now->relation_ids, earlier->relation_ids); id++) {
        size_t size = graph_operator_size(graph_relation(earlier, id)->op, now->dimension);
        take_over(&initial->checkpoint, graph_operator_place(earlier, id, SIDE_LHS),
                  graph_operator_place(now, id, SIDE_LHS), now->dynamic ? SIDE_COUNT * size : size, shared,
                  squares);
    }
    for (size_t type = 0; now->global_embedding && earlier->global_embedding && type < now->type_count;
         type++) {
        size_t match = graph_find_type(earlier, now->types[type].name);
        if (match < earlier->type_count)
            take_over(&initial->checkpoint, earlier->types[match].global, now->types[type].global,
                      now->dimension, shared, squares);
    }
}

ls_status initial_values_count_forgotten_epochs(const struct initial_values *initial, double *epochs,
                                                struct ls_error *err)
{
    const struct graph_checkpoint *checkpoint = &initial->checkpoint;
    const struct graph_schema *earlier = &checkpoint->schema;
    /* Lockstep's own files have both a checksum and the sums. */
    struct file_identity file = { .has_checksum = true };
    size_t type = 0;
    while (type < earlier->type_count && !earlier->types[type].counts[0])
        type++;
    ls_status rc = type < earlier->type_count
                       ? graph_file_identify(checkpoint->model.paths[type][0], &file, err)
                       : LS_OK;
    /* A version counts passes over parts of the edges, of which an epoch has at least one. */
    double trained = fmin((double)checkpoint->version, json_number(checkpoint->config, "num_epochs", 1));
    *epochs = file.has_checksum ? 0 : fmin(fmax(trained, 1), MOST_FORGOTTEN_EPOCHS);
    return rc;
}
