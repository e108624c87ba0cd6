#include "worker/sync/server/frame.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

struct rows frame_message(const void *message)
{
    size_t width = SERVER_CALL_BYTES / sizeof(float);
    return (struct rows){ message, NULL, 1, width, width };
}

static bool has_slots(const struct frame_header *header)
{
    return header->kind == FRAME_READ || header->kind == FRAME_PUSH;
}

static ls_status shape_rows(const struct layout *layout, int owner, struct frame *frame, struct ls_error *err)
{
    const struct frame_header *header = &frame->header;
    if (header->table >= layout->table_count)
        return ls_fail(err, LS_INVALID, "there is no table %d", header->table);
    if (header->count > layout_slots(layout, header->table, owner))
        return ls_fail(err, LS_INVALID, "rank %d does not have %" PRIu32 " rows of table %d", owner,
                       header->count, header->table);
    size_t width = layout_width(layout, header->table, header->whole_records);
    if (header->kind != FRAME_READ)
        frame->rows = (struct rows){ NULL, NULL, header->count, width, width };
    return LS_OK;
}

/* Sets the shape of the rows that the header calls for. */
static ls_status shape_body(const struct layout *layout, int sender, struct frame *frame,
                            struct ls_error *err)
{
    const struct frame_header *header = &frame->header;
    switch (header->kind) {
    case FRAME_READ:
    case FRAME_PUSH:
        return shape_rows(layout, layout->rank, frame, err);
    case FRAME_ROWS:
        return shape_rows(layout, sender, frame, err);
    case FRAME_CALL:
    case FRAME_REPLY:
        frame->rows = frame_message(NULL);
        return LS_OK;
    case FRAME_FAREWELL:
        if (header->id >= (uint32_t)layout->ranks || header->count >= FAULT_COUNT)
            return ls_fail(err, LS_INVALID, "a farewell names no rank or no fault");
        return LS_OK;
    case FRAME_ADVANCE:
    case FRAME_PING:
    case FRAME_PONG:
        return LS_OK;
    default:
        return ls_fail(err, LS_INVALID, "there is no frame of kind %" PRIu32, header->kind);
    }
}

static ls_status check_slots(const struct layout *layout, const struct frame *frame, struct ls_error *err)
{
    uint32_t highest = 0;
    for (size_t i = 0; i < frame->header.count; i++)
        highest = LS_MAX(highest, frame->slots[i]);
    if (frame->header.count && highest >= layout_slots(layout, frame->header.table, layout->rank))
        return ls_fail(err, LS_INVALID, "table %d has no key %" PRIu64, frame->header.table,
                       (uint64_t)highest * (uint64_t)layout->ranks + (uint64_t)layout->rank);
    return LS_OK;
}

ls_status frame_parse(const struct layout *layout, int sender, const void *bytes, size_t length,
                      struct frame *out, struct ls_error *err)
{
    *out = (struct frame){ 0 };
    if (length < sizeof out->header)
        return LS_RETRY;
    memcpy(&out->header, bytes, sizeof out->header);
    ls_status rc = shape_body(layout, sender, out, err);
    if (rc != LS_OK)
        return rc;
    size_t slot_count = has_slots(&out->header) ? out->header.count : 0;
    size_t body_bytes = slot_count * sizeof(uint32_t) + out->rows.count * out->rows.width * sizeof(float);
    if (out->header.body_bytes != body_bytes)
        return ls_fail(err, LS_INVALID, "a frame has %" PRIu64 " bytes in place of %zu",
                       out->header.body_bytes, body_bytes);
    if (length - sizeof out->header < body_bytes)
        return LS_RETRY;
    const void *body = (const char *)bytes + sizeof out->header;
    out->rows.base = (const float *)body + slot_count;
    out->slots = has_slots(&out->header) ? body : NULL;
    return out->slots ? check_slots(layout, out, err) : LS_OK;
}

struct kept_frame *frame_keep(const struct frame *frame, int sender)
{
    size_t slot_count = frame->slots ? frame->header.count : 0, width = frame->rows.width;
    size_t body_bytes = slot_count * sizeof(uint32_t) + frame->rows.count * width * sizeof(float);
    struct kept_frame *kept = memory_resize(NULL, 1, sizeof *kept + body_bytes);
    void *body = kept + 1;
    float *values = (float *)body + slot_count;
    *kept = (struct kept_frame){ .sender = sender, .frame.header = frame->header };
    if (frame->slots)
        kept->frame.slots = memcpy(body, frame->slots, slot_count * sizeof(uint32_t));
    rows_copy(&frame->rows, values, NULL);
    kept->frame.rows = (struct rows){ values, NULL, frame->rows.count, width, width };
    return kept;
}

void frame_list_add(struct frame_list *list, struct kept_frame *kept)
{
    kept->next = NULL;
    *(list->first ? &list->last->next : &list->first) = kept;
    list->last = kept;
}

struct kept_frame *frame_list_take(struct frame_list *list)
{
    struct kept_frame *kept = list->first;
    if (kept)
        list->first = kept->next;
    return kept;
}

void frame_list_free(struct frame_list *list)
{
    while (list->first)
        free(frame_list_take(list));
}
