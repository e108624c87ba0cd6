#include "worker/inputs.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "worker/fingerprint.h"

/* What each loading rank tells the gang about a split. Summed, it gives everyone the shape. */
enum { SHAPE_LOADERS, SHAPE_LAYOUT, SHAPE_ROWS, SHAPE_FEATURES, SHAPE_ENTRIES, SHAPE_COUNT };

/* Gives the source's pages back as it goes, so that the data is never in memory twice. */
static void move_array(char *target, char *source, size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), block = 1 << 20;
    for (size_t at = 0, length = page - (uintptr_t)source % page; at < bytes; at += length, length = block) {
        length = LS_MIN(length, bytes - at);
        memcpy(target + at, source + at, length);
        if (length == block)
            madvise(source + at, length, MADV_DONTNEED);
    }
}

struct packing {
    char *memory; /* NULL while only measuring. */
    size_t used;
};

static void *pack_array(struct packing *p, void *source, size_t bytes)
{
    char *target = p->memory && bytes ? p->memory + p->used : NULL;
    if (target && source)
        move_array(target, source, bytes);
    p->used += (bytes + 63) / 64 * 64;
    return target;
}

/* Points `shared` into the packing, and moves there whatever `loaded` has. */
static void pack(struct packing *p, struct dataset *shared, const struct dataset *loaded, size_t entries)
{
    bool sparse = shared->layout == DATASET_SPARSE, bytes = shared->layout == DATASET_BYTES;
    shared->labels = pack_array(p, loaded->labels, shared->rows * sizeof(float));
    shared->values = pack_array(p, loaded->values, bytes ? 0 : entries * sizeof(float));
    shared->bytes = pack_array(p, loaded->bytes, bytes ? entries : 0);
    shared->row_starts =
        pack_array(p, loaded->row_starts, sparse ? (shared->rows + 1) * sizeof(uint64_t) : 0);
    shared->columns = pack_array(p, loaded->columns, sparse ? entries * sizeof(uint32_t) : 0);
}

static ls_status agree_on_shape(struct collective *gang, const struct dataset *loaded,
                                double shape[SHAPE_COUNT], struct ls_error *err)
{
    const double own[SHAPE_COUNT] = { loaded->rows > 0, loaded->layout, (double)loaded->rows,
                                      (double)loaded->features, (double)dataset_entries(loaded) };
    memcpy(shape, own, sizeof own);
    ls_status rc = collective_sum(gang, shape, SHAPE_COUNT, err);
    for (size_t i = SHAPE_LAYOUT; i < SHAPE_COUNT && rc == LS_OK; i++) {
        shape[i] /= shape[SHAPE_LOADERS];
        if (loaded->rows && shape[i] != own[i])
            rc = ls_fail(err, LS_INVALID,
                         "the workers do not all see the same rows; this one has %zu, of %zu features",
                         loaded->rows, loaded->features);
    }
    return rc;
}

/* Sets *data to the split's rows: `loaded` itself, or the node's one copy of them. */
static ls_status share(const struct job *job, struct dataset *loaded, struct dataset *data,
                       struct ls_error *err)
{
    double shape[SHAPE_COUNT];
    ls_status rc = agree_on_shape(job->gang, loaded, shape, err);
    *data = *loaded;
    if (rc != LS_OK || shape[SHAPE_LOADERS] == job->workers)
        return rc;

    *data = (struct dataset){ .layout = (enum dataset_layout)shape[SHAPE_LAYOUT],
                              .rows = (size_t)shape[SHAPE_ROWS],
                              .features = (size_t)shape[SHAPE_FEATURES] };
    struct packing measured = { 0 };
    void *memory = NULL;
    pack(&measured, data, loaded, (size_t)shape[SHAPE_ENTRIES]);
    rc = collective_share(job->gang, measured.used, &memory, err);
    if (rc != LS_OK)
        return rc;
    pack(&(struct packing){ .memory = memory }, data, loaded, (size_t)shape[SHAPE_ENTRIES]);
    dataset_free(loaded);
    *loaded = (struct dataset){ 0 };
    return collective_barrier(job->gang, err);
}

static ls_status load_splits(struct inputs *inputs, struct job *job, const char *folder, int threads,
                             struct ls_error *err)
{
    const struct spec_data *spec = &job->spec->data;
    for (int split = 0; split < SPLIT_COUNT; split++) {
        if (!spec->splits[split].path)
            continue;
        struct dataset_request request = {
            .source = spec->splits[split],
            .folder = folder,
            .label = spec->label,
            .features = spec->features,
            .threads = threads,
            .ticks = job->ticks,
            .columns = &job->columns,
        };
        ls_status rc = dataset_load(&request, &inputs->owned[split], err);
        if (rc != LS_OK)
            return ls_wrap(err, rc, "spec.data.%s", split_names[split]);
    }
    return LS_OK;
}

static ls_status blame(const struct job *job, int split, ls_status rc, struct ls_error *err)
{
    if (rc != LS_INVALID)
        return rc;
    return ls_wrap(err, rc, "spec.data.%s: %s", split_names[split], job->spec->data.splits[split].path);
}

static ls_status fit_model(struct job *job, const struct dataset sets[SPLIT_COUNT], struct ls_error *err)
{
    const struct dataset *train = &sets[SPLIT_TRAIN];
    ls_status rc = job->spec->model.regression ? LS_OK : classes_find(&job->classes, train, err);
    if (rc == LS_OK)
        rc = model_shape(&job->model, &job->spec->model, train->features, job->classes.count, err);
    if (rc != LS_OK)
        return blame(job, SPLIT_TRAIN, rc, err);
    job->model.sparse = train->layout == DATASET_SPARSE;
    bool dense_input = false;
    for (int split = 0; split < SPLIT_COUNT; split++) {
        if (sets[split].rows == 0)
            continue;
        dense_input |= sets[split].layout != DATASET_SPARSE;
        rc = examples_make(&job->splits[split], &sets[split], &job->model, &job->classes, err);
        if (rc != LS_OK)
            return blame(job, split, rc, err);
    }
    return network_new(&job->model, dense_input, &job->network, err);
}

ls_status inputs_load(struct inputs *inputs, struct job *job, const char *folder, int threads,
                      struct ls_error *err)
{
    struct dataset sets[SPLIT_COUNT] = { { 0 } };
    bool reads = collective_node(job->gang).rank == 0;
    ls_status rc = reads ? load_splits(inputs, job, folder, threads, err) : LS_OK;
    for (int split = 0; split < SPLIT_COUNT && rc == LS_OK; split++)
        if (job->spec->data.splits[split].path)
            rc = blame(job, split, share(job, &inputs->owned[split], &sets[split], err), err);
    for (int split = 0; split < SPLIT_COUNT && rc == LS_OK; split++)
        if (job->spec->data.splits[split].path)
            rc = fingerprint_take(job, &sets[split], job->fingerprints[split], err);
    malloc_trim(0); /* The readers' buffers. */
    return rc == LS_OK ? fit_model(job, sets, err) : rc;
}

void inputs_free(struct inputs *inputs, struct job *job)
{
    network_free(job->network);
    free(job->classes.labels);
    cJSON_Delete(job->columns);
    for (int split = 0; split < SPLIT_COUNT; split++) {
        free(job->splits[split].targets);
        dataset_free(&inputs->owned[split]);
    }
}
