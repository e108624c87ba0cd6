/* Whatever bytes lie between two entries, and whatever a payload holds, both entries are read. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/spool/segment.h"
#include "agent/spool/shipment.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text bytes = { 0 };
    struct spool_entry entry = { SPOOL_ITEMS, 0, 1, (const char *)data, size };
    uint64_t seed = spool_seed(""); /* The file's name holds no stream. */
    spool_add_header(&bytes);
    spool_add_entry(&bytes, seed, &entry);
    if (size > 0)
        text_append(&bytes, data, size);
    spool_add_entry(&bytes, seed, &entry);
    int fd = memfd_create("segment", 0);
    promise(fd >= 0 && file_write_all(fd, bytes.data, bytes.length));
    char *path = text_format("/proc/self/fd/%d", fd);

    struct segment_reader reader;
    struct shipment shipment = { 0 };
    struct ls_error err;
    promise(segment_open(&reader, path, 0, INT64_MAX, &err) == LS_OK);
    for (int i = 0; i < 2; i++) {
        promise(segment_next(&reader, &entry, &err) == LS_OK && entry.payload && entry.length == size);
        promise(size == 0 || memcmp(entry.payload, data, size) == 0);
        shipment_add(&shipment, &entry, 0);
    }
    promise(reader.damaged_bytes == (int64_t)size && shipment.bytes.length <= size);
    shipment_free(&shipment);
    segment_close(&reader);
    close(fd);
    free(path);
    text_free(&bytes);
    return 0;
}
