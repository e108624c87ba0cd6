/* One file of one format, for table.c. A new format is a struct reader_ops and a row in its table. The
 * functions are as in table.h, but errors here do not name the file. A source may have a million files, so a
 * reader keeps no descriptor open, and little memory, while it has no cursor. */
#pragma once

#include "worker/data/input.h"
#include "worker/data/table.h"

/* A format's own structs begin with these. */
struct reader {
    const struct reader_ops *ops;
    struct table_schema schema;
    size_t part_count;
};

struct reader_cursor {
    const struct reader *reader;
};

struct reader_request {
    const struct table_request *table;
    struct input *in;           /* At its start, and closed after `open`. Its path outlives the reader. */
    const char *labels_path;    /* The label file that goes with this file, or NULL. */
    const struct reader *first; /* The source's first file, whose guesses this one follows, or NULL. */
};

struct reader_ops {
    const char *name;
    bool has_label_file;
    /* Judges by in->head, and by in->path where that leaves doubt. */
    bool (*recognise)(const struct input *in);
    ls_status (*open)(const struct reader_request *request, struct reader **out, struct ls_error *err);
    void (*close)(struct reader *reader);
    struct table_part (*part)(const struct reader *reader, size_t part);
    struct table_bounds (*bounds)(const struct reader *reader, size_t part, size_t field); /* May be NULL. */
    ls_status (*cursor_open)(const struct reader *reader, size_t part, const struct table_pick *picks,
                             size_t pick_count, struct reader_cursor **out, struct ls_error *err);
    ls_status (*cursor_read)(struct reader_cursor *cursor, size_t most, struct rows *out,
                             struct ls_error *err);
    ls_status (*cursor_skip)(struct reader_cursor *cursor, uint64_t count,
                             struct ls_error *err); /* May be NULL. */
    void (*cursor_blame)(const struct reader_cursor *cursor, size_t row, struct ls_error *err);
    void (*cursor_close)(struct reader_cursor *cursor);
};

extern const struct reader_ops reader_parquet, reader_npy, reader_idx, reader_hdf5, reader_jsonl,
    reader_cruise, reader_libsvm, reader_csv;
