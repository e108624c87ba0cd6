/* HDF5 files. A damaged one can crash or hang the library, so a child process reads it and pipes the values
 * back: the user gets an error, and the run is not restarted in vain. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/process.h"
#include "worker/data/format.h"
#include "worker/data/hdf5/hdf5_choose.h"

enum { SLAB_CELLS = 1 << 20, SILENCE_SECONDS = 120, PIPE_BYTES = 1 << 20 };

/* The child sends the shape, then slabs, each followed by its values, then the end. */
struct message {
    enum { SHAPE, LABELS, FEATURES, END } kind;
    ls_status rc;
    enum dataset_layout layout;
    size_t rows, width;
    size_t first_row, first_column;
    struct ls_error err;
};

static size_t cell_size(enum dataset_layout layout)
{
    return layout == DATASET_BYTES ? 1 : sizeof(float);
}

static ls_status read_slab(const struct hdf5_array *array, const struct message *slab, void *values,
                           struct ls_error *err)
{
    hsize_t start[H5S_MAX_RANK] = { slab->first_row }, extent[H5S_MAX_RANK];
    memcpy(extent, array->shape, sizeof extent);
    extent[0] = slab->rows;
    hid_t from = H5Dget_space(array->id), to = H5Screate_simple(array->rank, extent, NULL);
    hid_t type = slab->layout == DATASET_BYTES ? H5T_NATIVE_UINT8 : H5T_NATIVE_FLOAT;
    bool ok = H5Sselect_hyperslab(from, H5S_SELECT_SET, start, NULL, extent, NULL) >= 0 &&
              H5Dread(array->id, type, to, from, H5P_DEFAULT, values) >= 0;
    ls_status rc = ok ? LS_OK : hdf5_fail(err, LS_INVALID, "read");
    H5Sclose(from);
    H5Sclose(to);
    if (rc != LS_OK)
        return ls_wrap(err, rc, "from [%zu]", slab->first_row);
    for (size_t i = 0; slab->layout == DATASET_FLOATS && i < slab->rows * slab->width; i++)
        if (!isfinite(((float *)values)[i]))
            return ls_fail(err, LS_INVALID, "[%zu, %zu] is %g, not a finite 32-bit number",
                           slab->first_row + i / slab->width, i % slab->width, ((float *)values)[i]);
    return LS_OK;
}

/* Slabs hold whole chunks, so that each chunk is inflated once. */
static ls_status send_member(int out, const struct hdf5_member *member, struct message slab,
                             struct ls_error *err)
{
    const struct hdf5_array *array = &member->array;
    if (array->count == 0)
        return LS_OK;
    slab.width = array->count / array->shape[0];
    size_t step = LS_MAX(SLAB_CELLS / slab.width / array->chunk_rows, 1ULL) * array->chunk_rows;
    void *values =
        memory_large(LS_MIN(step, array->shape[0]) * slab.width, cell_size(slab.layout), "its rows", err);
    ls_status rc = values ? LS_OK : LS_IO;
    for (; rc == LS_OK && slab.first_row < array->shape[0]; slab.first_row += step) {
        slab.rows = LS_MIN(step, array->shape[0] - slab.first_row);
        rc = read_slab(array, &slab, values, err);
        if (rc == LS_OK && !(file_write_all(out, &slab, sizeof slab) &&
                             file_write_all(out, values, slab.rows * slab.width * cell_size(slab.layout))))
            rc = ls_fail(err, LS_IO, "%m");
    }
    free(values);
    return rc == LS_OK ? rc : ls_wrap(err, rc, "dataset \"%s\"", member->name);
}

static ls_status send_choice(int out, const struct hdf5_choice *choice, struct ls_error *err)
{
    if (choice->rows == 0)
        return LS_OK;
    struct message shape = { .kind = SHAPE, .layout = DATASET_BYTES, .rows = choice->rows };
    for (size_t i = 1; i < choice->count; i++) {
        const struct hdf5_array *array = &choice->members[i].array;
        shape.width += array->count / choice->rows;
        if (!array->is_bytes ||
            array->rank < 3) /* Only images are pixels; a table of bytes is counts or flags. */
            shape.layout = DATASET_FLOATS;
    }
    if (!file_write_all(out, &shape, sizeof shape))
        return ls_fail(err, LS_IO, "%m");
    ls_status rc = send_member(out, choice->members, (struct message){ .kind = LABELS }, err);
    struct message slab = { .kind = FEATURES, .layout = shape.layout };
    for (size_t i = 1; rc == LS_OK && i < choice->count; i++) {
        rc = send_member(out, &choice->members[i], slab, err);
        slab.first_column += choice->members[i].array.count / choice->rows;
    }
    return rc;
}

/* `inflated` is the content of a gzipped file, or -1. */
static void run_child(const struct load *load, const char *path, int inflated, int out)
{
    struct message end = { .kind = END };
    struct hdf5_choice *choice = memory_new(1, sizeof *choice);
    hid_t file = H5I_INVALID_HID;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    end.rc =
        inflated < 0 ? hdf5_open(path, &file, &end.err) : hdf5_open_descriptor(inflated, &file, &end.err);
    if (end.rc == LS_OK)
        end.rc = hdf5_choose(file, &(struct table_request){.label=load->request->label,.features=load->request->features}, choice, &end.err);
    if (end.rc == LS_OK)
        end.rc = send_choice(out, choice, &end.err);
    hdf5_choice_free(choice);
    free(choice);
    _exit(!file_write_all(out, &end, sizeof end));
}

static ls_status receive(FILE *from, void *buffer, size_t size, struct ls_error *err)
{
    for (size_t got = 0; (got += fread((char *)buffer + got, 1, size - got, from)) < size; clearerr(from)) {
        struct pollfd wait = { .fd = fileno(from), .events = POLLIN };
        if (feof(from))
            return ls_fail(err, LS_PEER, "is damaged: it made the HDF5 library crash");
        if (TEMP_FAILURE_RETRY(poll(&wait, 1, SILENCE_SECONDS * 1000)) == 0)
            return ls_fail(err, LS_INVALID, "is damaged, or its volume hangs: HDF5 read nothing for %d s",
                           SILENCE_SECONDS);
    }
    return LS_OK;
}

static ls_status receive_slab(FILE *from, const struct message *slab, size_t rows, struct builder *builder,
                              struct ls_error *err)
{
    struct dataset *set = &builder->set;
    size_t size = cell_size(set->layout), last = slab->first_row + slab->rows;
    if (slab->kind == LABELS ? last * slab->width > rows
                             : last > rows || slab->first_column + slab->width > set->features)
        return ls_fail(err, LS_INVALID, "is damaged: its shapes contradict each other");
    if (slab->kind == LABELS)
        return receive(from, set->labels + set->rows + slab->first_row * slab->width,
                       slab->rows * slab->width * sizeof(float), err);
    char *cells = set->layout == DATASET_BYTES ? (char *)set->bytes : (char *)set->values;
    ls_status rc = LS_OK;
    for (size_t row = set->rows + slab->first_row; rc == LS_OK && row < set->rows + last; row++)
        rc =
            receive(from, cells + (row * set->features + slab->first_column) * size, slab->width * size, err);
    return rc;
}

static ls_status receive_rows(FILE *from, const struct input *in, struct builder *builder,
                              struct ls_error *err)
{
    for (size_t rows = 0;; input_tick(in)) {
        struct message message;
        ls_status rc = receive(from, &message, sizeof message, err);
        if (rc == LS_OK && message.kind == END) {
            if (message.rc != LS_OK)
                return ls_fail(err, message.rc, "%s", message.err.text);
            builder->set.rows += rows;
            return LS_OK;
        }
        if (rc == LS_OK && message.kind == SHAPE) {
            rows = message.rows;
            rc = builder_shape(builder, message.layout, message.width, err);
            if (rc == LS_OK)
                rc = builder_reserve(builder, rows, rows * message.width, err);
        } else if (rc == LS_OK) {
            rc = receive_slab(from, &message, rows, builder, err);
        }
        if (rc != LS_OK)
            return rc;
    }
}

static ls_status read_through_child(struct load *load, const struct input *in, int inflated,
                                    struct ls_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return ls_fail(err, LS_IO, "start the HDF5 reader: %m");
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    FILE *from = fdopen(ends[0], "r");
    pid_t child = from ? fork() : -1;
    if (child == 0)
        run_child(load, in->path, inflated, ends[1]);
    ls_status rc = child < 0 ? ls_fail(err, LS_RETRY, "start the HDF5 reader: %m") : LS_OK;
    close(ends[1]);
    if (rc == LS_OK) {
        rc = receive_rows(from, in, &load->builder, err);
        int code = process_stop(child, SIGTERM, 1000);
        if (rc == LS_PEER)
            rc = code == 128 + SIGKILL
                     ? ls_fail(err, LS_IO, "its reader was killed, probably for lack of memory")
                     : LS_INVALID;
    }
    if (from)
        fclose(from);
    else
        close(ends[0]);
    return rc;
}

/* HDF5 seeks, so a gzipped file is inflated into memory first. */
static ls_status inflate_into(int fd, struct input *in, struct ls_error *err)
{
    const struct builder bytes = { .set.layout = DATASET_BYTES };
    char block[INPUT_HEAD_SIZE];
    ls_status rc = LS_OK;
    for (size_t total = 0, got = 1; rc == LS_OK && got > 0; total += got) {
        rc = input_read(in, block, sizeof block, &got, err);
        if (rc == LS_OK)
            rc = builder_check(&bytes, 0, total + got, err);
        if (rc == LS_OK && !file_write_all(fd, block, got))
            rc = ls_fail(err, LS_IO, "inflate into memory: %m");
    }
    return rc;
}

static ls_status read_hdf5(struct load *load, struct input *in, struct ls_error *err)
{
    if (!in->gzip)
        return read_through_child(load, in, -1, err);
    int fd = memfd_create("inflated", MFD_CLOEXEC);
    if (fd < 0)
        return ls_fail(err, LS_IO, "inflate into memory: %m");
    ls_status rc = inflate_into(fd, in, err);
    if (rc == LS_OK)
        rc = read_through_child(load, in, fd, err);
    close(fd);
    return rc;
}

/* A user block, such as MATLAB's, moves the signature to a power of two from 512. */
static bool recognise(const struct input *in)
{
    for (size_t at = 0; at + 8 <= in->head_length; at = at ? 2 * at : 512)
        if (memcmp(in->head + at, "\x89HDF\r\n\x1a\n", 8) == 0)
            return true;
    return false;
}

const struct format format_hdf5 = {
    .name = "hdf5", .has_columns = true, .recognise = recognise, .read = read_hdf5
};
