/* What the children that call the HDF5 library answer. A damaged file may have corrupted their memory, so
 * any bytes must give sound rows or an error. No child is started: each job hears the input's next piece. */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "worker/data/column_print.h"
#include "worker/data/reader.h"
#include "worker/graph/files/locator.h"

#define NEXT_JOB "<job>"

enum { MOST_JOBS = 2, MOST_PICKS = 4 };

static struct {
    const char *rest, *end;
    int ends[MOST_JOBS], jobs;
} children;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): --wrap asks for these. */
__typeof__(sandbox_start) __wrap_sandbox_start;
__typeof__(sandbox_stop) __wrap_sandbox_stop;
__typeof__(sandbox_connect) __wrap_sandbox_connect;

ls_status __wrap_sandbox_start(sandbox_job *job, const void *context, struct sandbox *out,
                               struct ls_error *err)
{
    (void)job, (void)context, (void)out, (void)err;
    return LS_OK;
}

void __wrap_sandbox_stop(struct sandbox *sandbox)
{
    (void)sandbox;
    while (children.jobs > 0)
        close(children.ends[--children.jobs]);
}

ls_status __wrap_sandbox_connect(const struct sandbox *sandbox, int *socket, struct ls_error *err)
{
    (void)sandbox, (void)err;
    int ends[2];
    size_t left = (size_t)(children.end - children.rest);
    const char *next = memmem(children.rest, left, NEXT_JOB, strlen(NEXT_JOB));
    promise(children.jobs < MOST_JOBS && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    promise(file_write_all(ends[1], children.rest, next ? (size_t)(next - children.rest) : left));
    shutdown(ends[1], SHUT_WR);
    children.rest = next ? next + strlen(NEXT_JOB) : children.end;
    children.ends[children.jobs++] = ends[1];
    *socket = ends[0];
    return LS_OK;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void check_field(const struct field *field)
{
    promise(field->axes <= FIELD_MOST_AXES && field->element <= ELEMENT_DOUBLE);
    promise(strlen(field->stored) < 16);
}

static ls_status print_first_rows(const struct reader *reader, struct ls_error *err)
{
    struct table_pick picks[MOST_PICKS];
    size_t count = LS_MIN(reader->schema.field_count, (size_t)MOST_PICKS);
    for (size_t i = 0; i < count; i++) {
        check_field(&reader->schema.fields[i]);
        picks[i] = (struct table_pick){ .field = i };
    }
    promise(reader_hdf5.part(reader, 0).rows > 0 &&
            reader_hdf5.part(reader, reader->part_count - 1).rows > 0);
    struct reader_cursor *cursor = NULL;
    struct text printed = { 0 };
    struct rows rows;
    ls_status rc = reader_hdf5.cursor_open(reader, 0, picks, count, &cursor, err);
    for (int turn = 0; rc == LS_OK && turn < 3; turn++) {
        rc = reader_hdf5.cursor_read(cursor, 2, &rows, err);
        for (size_t cell = 0; rc == LS_OK && cell < rows.count * count; cell++)
            column_print(&printed, &rows.columns[cell % count], cell / count);
    }
    if (cursor)
        reader_hdf5.cursor_close(cursor);
    text_free(&printed);
    return rc;
}

static bool table(const char *text, size_t length)
{
    static struct input in = { .path = "a.h5", .stored_bytes = 4096 };
    struct reader_request request = { .table = &(struct table_request){ .ticks = NULL }, .in = &in };
    struct reader *reader = NULL;
    struct ls_error err = { "" };
    children.rest = text, children.end = text + length;
    if (!fuzz_accepted(reader_hdf5.open(&request, &reader, &err), &err))
        return false;
    bool accepted = reader->part_count > 0 && fuzz_accepted(print_first_rows(reader, &err), &err);
    reader_hdf5.close(reader);
    return accepted;
}

static bool graph_arrays(const char *text, size_t length)
{
    static const char *const names[] = { "lhs", "rhs" };
    static const char values[256] = "";
    char path[FUZZ_PATH_SIZE];
    struct located_file file = { path, fuzz_file(path, values, sizeof values), sizeof values };
    struct locator locator = { 0 };
    struct array arrays[LS_COUNT(names)] = { 0 };
    struct ls_error err = { "" };
    children.rest = text, children.end = text + length;
    bool accepted = fuzz_accepted(locator_find(&locator, &file, names, LS_COUNT(names), arrays, &err), &err);
    locator_stop(&locator);
    for (struct array *array = arrays; array < arrays + LS_COUNT(names); array++) {
        float last[4];
        uint64_t total = array_count(&array->form), count = LS_MIN(total, LS_COUNT(last));
        if (accepted && count > 0)
            accepted =
                fuzz_accepted(array_read_floats(file.fd, array, total - count, count, last, &err), &err);
        array_free(array);
    }
    close(file.fd);
    return accepted;
}

static const struct fuzz_part parts[] = { { 't', table }, { 'g', graph_arrays } };
FUZZ_TARGET(parts)
