#include "worker/data/table_formats.h"

#include <string.h>

#include "worker/data/tensor/cells.h"

/* In the order in which they are asked to recognise a file: those with a signature, then text from the
 * strictest to the most lenient. */
static const struct reader_ops *const formats[] = {
    &reader_parquet_cells, &reader_npy,    &reader_idx, &reader_hdf5, /* Binary. */

    &reader_jsonl, /* Text. */
    &reader_cruise,        &reader_libsvm, &reader_csv,
};

static const struct {
    const char *magic, *what;
} foreign[] = {
    { "PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as CSV" },
    { "\xd0\xcf\x11\xe0", "a spreadsheet; save it as CSV" },
    { "BZh91AY", "compressed with bzip2; unpack it, or use gzip" },
    { "\xfd\x37zXZ", "compressed with xz; unpack it, or use gzip" },
    { "\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or use gzip" },
    { "\x1f\x8b", "gzipped twice; unpack it once" },
    { "ARROW1", "a Feather or Arrow file; save it as Parquet" },
    { "\x80\x04\x95", "a pickle, which is never loaded; save it as Parquet" },
    { "\x80\x05\x95", "a pickle, which is never loaded; save it as Parquet" },
    { "version https://git-lfs", "a Git LFS pointer; fetch the data with git lfs pull" },
    { "<!DOCTYPE", "a web page" },
};

ls_status table_choose_format(const char *name, const struct input *in, const struct reader_ops **out,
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
