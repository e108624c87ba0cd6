#include "worker/data/dataset.h"

#include <stdlib.h>
#include <string.h>

#include "worker/data/format.h"
#include "worker/data/paths.h"

/* In the order in which they are asked to recognise a file. */
static const struct format *const formats[] = { &format_idx, &format_hdf5, &format_libsvm, &format_csv };

static const struct {
    const char *magic, *what;
} foreign[] = {
    { "PAR1", "a Parquet file" },
    { "\x93NUMPY", "a NumPy file" },
    { "PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as CSV" },
    { "\xd0\xcf\x11\xe0", "a spreadsheet; save it as CSV" },
    { "BZh91AY", "compressed with bzip2; unpack it, or use gzip" },
    { "\xfd\x37zXZ", "compressed with xz; unpack it, or use gzip" },
    { "\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or use gzip" },
    { "\x1f\x8b", "gzipped twice; unpack it once" },
    { "version https://git-lfs", "a Git LFS pointer; fetch the data with git lfs pull" },
    { "<!DOCTYPE", "a web page" },
};

static ls_status choose_format(const char *name, const struct input *in, const struct format **out,
                               struct ls_error *err)
{
    for (size_t i = 0; i < LS_COUNT(foreign); i++)
        if (strncmp(in->head, foreign[i].magic, strlen(foreign[i].magic)) == 0)
            return ls_fail(err, LS_INVALID, "unsupported format: this is %s", foreign[i].what);
    if (memcmp(in->head + 257, "ustar", 6) == 0 || memcmp(in->head + 257, "ustar  ", 8) == 0)
        return ls_fail(err, LS_INVALID, "unsupported format: this is a tar archive; unpack it");
    for (size_t i = 0; i < LS_COUNT(formats); i++) {
        if (name ? text_equal(name, formats[i]->name) : formats[i]->recognise(in)) {
            *out = formats[i];
            return LS_OK;
        }
    }
    struct text names = { 0 };
    for (size_t i = 0; i < LS_COUNT(formats); i++)
        text_printf(&names, "%s%s", i ? ", " : "", formats[i]->name);
    if (name)
        ls_error_set(err, "unknown format \"%s\": the formats are %s", name, names.data);
    else
        ls_error_set(err, "the content is in none of the formats %s", names.data);
    text_free(&names);
    return LS_INVALID;
}

static ls_status check_fields(const struct load *load, const struct format *format, struct ls_error *err)
{
    if (format->has_label_file && !load->labels_path)
        return ls_fail(err, LS_INVALID, "%s data has no labels of its own: name their file in `labels`",
                       format->name);
    if (!format->has_label_file && load->labels_path)
        return ls_fail(err, LS_INVALID, "%s data holds its own labels: remove `labels`", format->name);
    if (!format->has_columns && (load->request->label || load->request->features))
        return ls_fail(err, LS_INVALID,
                       "%s data has no columns to choose: remove data.label and data.features", format->name);
    return LS_OK;
}

/* *shared is the format of the files so far, or NULL. */
static ls_status read_content(struct load *load, struct input *in, const struct format **shared,
                              struct ls_error *err)
{
    const struct format *format = NULL;
    ls_status rc = choose_format(load->request->source.format, in, &format, err);
    if (rc != LS_OK)
        return rc;
    if (*shared && *shared != format)
        return ls_fail(err, LS_INVALID, "is %s, but the files before it are %s", format->name,
                       (*shared)->name);
    *shared = format;
    rc = check_fields(load, format, err);
    return rc == LS_OK ? format->read(load, in, err) : rc;
}

static ls_status read_file(struct load *load, const char *path, const struct format **shared,
                           struct ls_error *err)
{
    struct input *in = NULL;
    ls_status rc = input_open(path, load->request->ticks, &in, err);
    if (rc == LS_OK) {
        input_tick(in);
        if (in->head_length > 0) /* Spark writes an empty file for an empty partition. */
            rc = read_content(load, in, shared, err);
        else if (load->labels_path)
            rc = ls_fail(err, LS_INVALID, "the file is empty");
        if (rc == LS_INVALID)
            input_find_damage(in, err);
    }
    input_close(in);
    return rc == LS_OK ? rc : ls_wrap(err, rc, "%s", path);
}

ls_status dataset_load(const struct dataset_request *request, struct dataset *out, struct ls_error *err)
{
    const struct spec_source *source = &request->source;
    const char *folder = request->folder ? request->folder : ".";
    cJSON *columns = NULL;
    struct load load = { .request = request, .columns = request->columns ? request->columns : &columns };
    struct paths files = { 0 }, labels = { 0 };
    const struct format *format = NULL;
    ls_status rc = paths_expand(folder, source->path, &files, err);
    if (rc == LS_OK && source->labels)
        rc = paths_expand(folder, source->labels, &labels, err);
    if (rc == LS_OK && source->labels && labels.count != files.count)
        rc = ls_fail(err, LS_INVALID, "%s names %zu files, but %s names %zu: each needs its own label file",
                     source->path, files.count, source->labels, labels.count);
    for (size_t i = 0; rc == LS_OK && i < files.count; i++) {
        load.labels_path = labels.items ? labels.items[i] : NULL;
        rc = read_file(&load, files.items[i], &format, err);
    }
    if (rc == LS_OK && (load.builder.set.rows == 0 || load.builder.set.features == 0))
        rc = ls_fail(err, LS_INVALID, "%s: has no %s", files.count == 1 ? files.items[0] : source->path,
                     load.builder.set.rows ? "features" : "rows");
    if (rc == LS_OK)
        *out = load.builder.set;
    else
        dataset_free(&load.builder.set);
    cJSON_Delete(columns);
    paths_free(&files);
    paths_free(&labels);
    return rc;
}

void dataset_free(struct dataset *dataset)
{
    free(dataset->labels);
    free(dataset->values);
    free(dataset->bytes);
    free(dataset->row_starts);
    free(dataset->columns);
    *dataset = (struct dataset){ 0 };
}
