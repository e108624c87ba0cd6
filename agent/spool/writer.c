#include "agent/spool/writer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/spool/seen_keys.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"

enum { SEGMENT_BYTES = 4 << 20, MEASURE_EVERY_MS = 100, KEPT_BUFFER_BYTES = 256 << 10, FOLDER_LEVELS = 5 };

struct spool_writer {
    char *folder;
    char stream[SEGMENT_STREAM_SIZE];
    uint64_t seed;
    int64_t limit_bytes, segment_bytes, used_bytes, measured_ms;
    int64_t number, position;
    bool recovered;
    int fd; /* Of the marked segment, or negative when the next append needs a new one. */
    struct spool_mark mark;
    struct text group, group_keys;
    bool doubtful; /* A segment that was given up may hold some of the group. */
    struct seen_keys keys;
};

struct spool_writer *spool_writer_new(const char *folder, int64_t limit_bytes)
{
    struct spool_writer *writer = memory_new(1, sizeof *writer);
    writer->folder = memory_string(folder);
    random_hex(writer->stream, sizeof writer->stream);
    writer->seed = spool_seed(writer->stream);
    writer->limit_bytes = limit_bytes;
    writer->segment_bytes = LS_MIN(limit_bytes / 4, SEGMENT_BYTES);
    writer->fd = -1;
    return writer;
}

static void close_segment(struct spool_writer *writer)
{
    if (writer->fd >= 0)
        close(writer->fd);
    writer->fd = -1;
}

void spool_writer_free(struct spool_writer *writer)
{
    if (!writer)
        return;
    close_segment(writer);
    text_free(&writer->group);
    text_free(&writer->group_keys);
    free(writer->folder);
    free(writer);
}

static void measure(struct spool_writer *writer)
{
    writer->used_bytes = segment_total_bytes(writer->folder);
    writer->measured_ms = clock_monotonic_ms();
}

static ls_status learn_keys(struct spool_writer *writer, const char *path, struct ls_error *err)
{
    struct segment_reader reader;
    struct spool_entry entry;
    segment_seal(path);
    ls_status rc = segment_open(&reader, path, 0, INT64_MAX, err);
    /* Its writer may have died between writing and syncing, and a repeat is about to be acknowledged. */
    if (rc == LS_OK && reader.fd >= 0 && fdatasync(reader.fd) != 0)
        rc = ls_fail(err, LS_IO, "sync %s: %m", path);
    while (rc == LS_OK && (rc = segment_next(&reader, &entry, err)) == LS_OK && entry.payload) {
        if (entry.kind == SPOOL_KEYS)
            seen_keys_load(&writer->keys, entry.payload, entry.length);
        else if (entry.key)
            seen_keys_add(&writer->keys, entry.key);
    }
    if (rc == LS_OK) {
        TEXT_COPY(writer->mark.name, segment_name_of(path));
        writer->mark.length = reader.size;
    }
    segment_close(&reader);
    return rc;
}

ls_status spool_writer_recover(struct spool_writer *writer, struct ls_error *err)
{
    if (writer->recovered)
        return LS_OK;
    glob_t found;
    ls_status rc = segment_list(writer->folder, &found, err);
    /* The newest has all the keys, unless its writer died while making it. */
    for (size_t i = found.gl_pathc - LS_MIN(found.gl_pathc, 2); rc == LS_OK && i < found.gl_pathc; i++)
        rc = learn_keys(writer, found.gl_pathv[i], err);
    globfree(&found);
    writer->number = strtoll(writer->mark.name, NULL, 10);
    writer->recovered = rc == LS_OK;
    measure(writer);
    return rc;
}

/* Some shared file systems cannot sync a folder, and need not. */
static void sync_folders(const char *folder, int levels)
{
    int fd = open(folder, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
    if (levels > 1) {
        char *parent = path_parent(folder);
        sync_folders(parent, levels - 1);
        free(parent);
    }
}

static struct text segment_start(const struct spool_writer *writer)
{
    struct text start = { 0 }, keys = { 0 };
    seen_keys_save(&writer->keys, (size_t)writer->segment_bytes / 4 / sizeof(uint64_t), &keys);
    spool_add_header(&start);
    spool_add_entry(&start, writer->seed,
                    &(struct spool_entry){ .kind = SPOOL_KEYS, .payload = keys.data, .length = keys.length });
    text_free(&keys);
    return start;
}

static ls_status begin_segment(struct spool_writer *writer, struct ls_error *err)
{
    bool new_folder = !file_exists(writer->folder);
    ls_status rc = new_folder ? folder_make(writer->folder, 0775, err) : LS_OK;
    if (rc != LS_OK)
        return rc;
    struct text start = segment_start(writer);
    struct spool_mark mark = { .length = (int64_t)start.length };
    segment_name(mark.name, ++writer->number, writer->stream);
    char *path = path_resolve(writer->folder, mark.name);
    writer->fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0664);
    if (writer->fd < 0 || !file_write_all(writer->fd, start.data, start.length) ||
        fdatasync(writer->fd) != 0) {
        rc = ls_fail(err, LS_IO, "write %s: %m", path);
        close_segment(writer);
        unlink(path);
    } else {
        sync_folders(writer->folder, new_folder ? FOLDER_LEVELS : 1);
        writer->mark = mark;
        measure(writer);
    }
    free(path);
    text_free(&start);
    return rc;
}

static bool has_room(struct spool_writer *writer, int64_t bytes, enum spool_priority priority)
{
    /* In 64ths. The last of them is for the keys of a new segment. */
    static const int64_t shares[] = { [SPOOL_BULK] = 52, [SPOOL_RECORDS] = 57, [SPOOL_NOTICES] = 60 };
    int64_t most_used = writer->limit_bytes / 64 * shares[priority] - bytes - (int64_t)writer->group.length;
    if (writer->used_bytes > most_used && clock_monotonic_ms() - writer->measured_ms >= MEASURE_EVERY_MS)
        measure(writer);
    return writer->used_bytes <= most_used;
}

static bool group_has(const struct spool_writer *writer, uint64_t key)
{
    for (size_t at = 0; at < writer->group_keys.length; at += sizeof key)
        if (memcmp(writer->group_keys.data + at, &key, sizeof key) == 0)
            return true;
    return false;
}

enum spool_verdict spool_writer_add(struct spool_writer *writer, const struct text *items, size_t count,
                                    uint64_t key, enum spool_priority priority)
{
    if (key && seen_keys_has(&writer->keys, key))
        return SPOOL_REPEATED;
    if (key && group_has(writer, key))
        return SPOOL_ADDED;
    if ((int64_t)items->length > LS_MIN(writer->limit_bytes / 2, SPOOL_PAYLOAD_LIMIT_BYTES))
        return SPOOL_TOO_LARGE;
    if (!has_room(writer, SPOOL_HEAD_BYTES + (int64_t)items->length, priority))
        return SPOOL_FULL;
    struct spool_entry entry = { SPOOL_ITEMS, writer->position, key, items->data, items->length };
    spool_add_entry(&writer->group, writer->seed, &entry);
    writer->position += (int64_t)count;
    if (key)
        text_append(&writer->group_keys, &key, sizeof key);
    return SPOOL_ADDED;
}

/* After a failure the segment is given up, unless the group could be cut off again. */
static ls_status append_group(struct spool_writer *writer, bool sync, struct ls_error *err)
{
    ls_status rc = writer->fd < 0 ? begin_segment(writer, err) : LS_OK;
    if (rc != LS_OK)
        return rc;
    bool written = file_write_all(writer->fd, writer->group.data, writer->group.length) &&
                   (!sync || fdatasync(writer->fd) == 0);
    if (!written)
        ls_error_set(err, "write %s/%s: %m", writer->folder, writer->mark.name);
    struct stat info;
    bool ours = fstat(writer->fd, &info) == 0 && !segment_is_sealed(&info);
    if (ours && written) {
        writer->mark.length += (int64_t)writer->group.length;
        writer->used_bytes += (int64_t)writer->group.length;
        return LS_OK;
    }
    if (written)
        ls_error_set(err, "%s/%s was taken over by another agent", writer->folder, writer->mark.name);
    if (!ours || lseek(writer->fd, writer->mark.length, SEEK_SET) < 0 ||
        (info.st_size != writer->mark.length && ftruncate(writer->fd, writer->mark.length) != 0)) {
        writer->doubtful = true;
        close_segment(writer);
    }
    return LS_IO;
}

ls_status spool_writer_commit(struct spool_writer *writer, bool sync, struct ls_error *err)
{
    if (writer->group.length == 0)
        return LS_OK;
    ls_status rc = append_group(writer, sync, err);
    if (rc != LS_OK && writer->doubtful && (rc = append_group(writer, sync, err)) != LS_OK)
        return LS_RETRY;
    for (size_t at = 0; rc == LS_OK && at < writer->group_keys.length; at += sizeof(uint64_t)) {
        uint64_t key;
        memcpy(&key, writer->group_keys.data + at, sizeof key);
        seen_keys_add(&writer->keys, key);
    }
    writer->doubtful = false;
    writer->group.length = writer->group_keys.length = 0;
    if (writer->group.capacity > KEPT_BUFFER_BYTES)
        text_free(&writer->group);
    /* Now, and not before the next append, which may have to wait for this segment's room. */
    if (writer->fd >= 0 && writer->mark.length >= writer->segment_bytes) {
        struct ls_error ignored; /* The next append tries again. */
        close_segment(writer);
        (void)!begin_segment(writer, &ignored);
    }
    return rc;
}

struct spool_mark spool_writer_mark(const struct spool_writer *writer)
{
    return writer->mark;
}

int64_t spool_writer_bytes(const struct spool_writer *writer)
{
    return writer->used_bytes;
}
