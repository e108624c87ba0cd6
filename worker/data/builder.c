#include "worker/data/builder.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

size_t builder_cells(const struct builder *builder)
{
    const struct dataset *set = &builder->set;
    if (set->layout == DATASET_SPARSE)
        return set->rows ? set->row_starts[set->rows] : 0;
    return set->rows * set->features;
}

ls_status builder_shape(struct builder *builder, enum dataset_layout layout, size_t features,
                        struct ls_error *err)
{
    struct dataset *set = &builder->set;
    if (features == 0)
        return ls_fail(err, LS_INVALID, "the rows have no features");
    if (features > DATASET_MOST_FEATURES)
        return ls_fail(err, LS_INVALID, "a row has more than the limit of %d features",
                       DATASET_MOST_FEATURES);
    if (set->features && set->features != features)
        return ls_fail(err, LS_INVALID, "has %zu features, but the files before it have %zu", features,
                       set->features);
    if (set->features && set->layout != layout)
        return ls_fail(err, LS_INVALID, "holds %s, unlike the files before it",
                       layout == DATASET_BYTES ? "pixel bytes" : "plain numbers");
    set->layout = layout;
    set->features = features;
    return LS_OK;
}

ls_status builder_check(const struct builder *builder, size_t rows, size_t cells, struct ls_error *err)
{
    static const double cell_bytes[] = { [DATASET_FLOATS] = 4, [DATASET_BYTES] = 1, [DATASET_SPARSE] = 8 };
    if (rows > DATASET_MOST_ROWS - builder->set.rows)
        return ls_fail(err, LS_INVALID, "more than the limit of %d rows", DATASET_MOST_ROWS);
    struct sysinfo machine;
    double bytes = ((double)builder_cells(builder) + (double)cells) * cell_bytes[builder->set.layout];
    if (sysinfo(&machine) == 0 && bytes > (double)machine.totalram * machine.mem_unit)
        return ls_fail(err, LS_INVALID, "the rows need %.1f GiB, and this machine has %.1f GiB of memory",
                       bytes / (1 << 30), (double)machine.totalram * machine.mem_unit / (1 << 30));
    return LS_OK;
}

/* Large blocks are remapped, not copied, and room that is never written costs no memory. */
static void *resized(void *block, size_t count, size_t size, bool *ok)
{
    void *moved = reallocarray(block, count + 1, size);
    *ok = *ok && moved;
    return moved ? moved : block;
}

ls_status builder_reserve(struct builder *builder, size_t rows, size_t cells, struct ls_error *err)
{
    struct dataset *set = &builder->set;
    size_t row_need = set->rows + rows, cell_need = builder_cells(builder) + cells;
    if (set->labels && row_need <= builder->row_room && cell_need <= builder->cell_room)
        return LS_OK;
    ls_status rc = builder_check(builder, rows, cells, err);
    if (rc != LS_OK)
        return rc;
    size_t row_room = LS_MAX(builder->row_room, LS_MIN(row_need + row_need / 4, (size_t)DATASET_MOST_ROWS));
    size_t cell_room = LS_MAX(builder->cell_room, cell_need + cell_need / 4);
    bool ok = true;
    set->labels = resized(set->labels, row_room, sizeof *set->labels, &ok);
    if (set->layout == DATASET_BYTES)
        set->bytes = resized(set->bytes, cell_room, sizeof *set->bytes, &ok);
    else
        set->values = resized(set->values, cell_room, sizeof *set->values, &ok);
    if (set->layout == DATASET_SPARSE) {
        set->columns = resized(set->columns, cell_room, sizeof *set->columns, &ok);
        set->row_starts = resized(set->row_starts, row_room, sizeof *set->row_starts, &ok);
        if (ok)
            set->row_starts[0] = 0;
    }
    if (!ok)
        return ls_fail(err, LS_IO, "not enough memory for %zu rows with %zu values", row_need, cell_need);
    builder->row_room = row_room;
    builder->cell_room = cell_room;
    return LS_OK;
}
