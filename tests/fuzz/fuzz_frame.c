/* Whatever frames two ranks send an owner, it stays within its records, and its answers fit what was asked.
 * No part of a frame passes for a whole one. */
#include <string.h>

#include "base/memory.h"
#include "tests/fuzz/fuzz.h"
#include "worker/sync/server/owner.h"

static void apply(void *context, int64_t clock, size_t count, const uint32_t *keys, float *const *records,
                  const float *updates);

static void merge(void *context, float *record, const float *change)
{
    memcpy(record, change, server_record_floats(context) * sizeof *change);
}

static struct layout layout = {
    .rank = 1,
    .ranks = 2,
    .table_count = 3,
    .tables = { { 9, 2, 1, &layout.tables[0], NULL, apply, NULL, merge },
                { 300, 1, 0, &layout.tables[1], NULL, apply, NULL, NULL },
                { 1, 3, 2, &layout.tables[2], NULL, apply, NULL, NULL } },
};

static void apply(void *context, int64_t clock, size_t count, const uint32_t *keys, float *const *records,
                  const float *updates)
{
    const struct server_table *table = context;
    (void)clock;
    for (size_t i = 0; i < count; i++) {
        promise(keys[i] < table->rows && keys[i] % 2 == 1);
        memcpy(records[i], updates + i * table->width, table->width * sizeof *updates);
    }
}

static void read_answer(void *context, int client, const struct frame *answer)
{
    (void)context;
    promise(frame_is_answer(answer));
    promise(answer->header.kind != FRAME_ROWS || answer->rows.count == answer->header.count);
    free(frame_keep(answer, client));
}

static bool may_be_refused(const struct frame_header *header, bool synchronous)
{
    return header->kind == FRAME_PUSH &&
           (synchronous || (header->whole_records && !layout.tables[header->table].merge));
}

static void take_frames(const char *bytes, size_t size, bool synchronous)
{
    struct owner *owner = NULL;
    struct ls_error err;
    struct frame frame, part;
    struct server_config config = { .synchronous = synchronous };
    promise(owner_open(&layout, &config, read_answer, NULL, &owner, &err) == LS_OK);
    for (size_t at = 0, length; frame_parse(&layout, 0, bytes + at, size - at, &frame, &err) == LS_OK;
         at += length) {
        length = sizeof frame.header + frame.header.body_bytes;
        promise(length <= size - at && length % sizeof(float) == 0);
        promise(frame_parse(&layout, 0, bytes + at, length - 1, &part, &err) == LS_RETRY);
        if (frame_is_answer(&frame) || frame.header.kind == FRAME_FAREWELL)
            free(frame_keep(&frame, 0));
        else if (owner_take(owner, (int)(frame.header.id % 2), &frame, &err) != LS_OK)
            promise(may_be_refused(&frame.header, synchronous));
    }
    owner_close(owner);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *aligned = memory_new(size, 1);
    if (size > 0)
        memcpy(aligned, data, size);
    take_frames(aligned, size, false);
    take_frames(aligned, size, true);
    free(aligned);
    return 0;
}
