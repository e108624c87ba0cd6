/* What ranks send each other: a header, then slots if it names rows, then floats. All is in the host's order.
 *
 * A slot is a row's place at its owner: its key divided by the gang's size. */
#pragma once

#include "worker/sync/server/rows.h"
#include "worker/sync/server/server.h"

enum frame_kind {
    /* From a client. */
    FRAME_READ = 1, /* `clock` is the one that it needs. */
    FRAME_PUSH,     /* Of changes, with `whole_records`. */
    FRAME_ADVANCE,
    FRAME_PING,
    FRAME_CALL,
    FRAME_FAREWELL, /* It gives up because of rank `id`, and `count` is the fault. */
    /* From an owner, with the `id` of what they answer. */
    FRAME_ROWS, /* `clock` is the one that they are complete to. */
    FRAME_PONG,
    FRAME_REPLY,
};

enum fault { FAULT_LEFT, FAULT_LATE, FAULT_GARBLED, FAULT_COUNT };

struct frame_header {
    uint32_t kind;
    uint16_t table, whole_records;
    uint32_t id, count;
    int64_t clock;
    uint64_t body_bytes;
};

struct frame {
    struct frame_header header;
    const uint32_t *slots; /* `count` of them, or NULL. */
    struct rows rows;      /* A question or a reply is one row. */
};

/* What all ranks agree on, and which of them this is. */
struct layout {
    int rank, ranks;
    size_t table_count;
    struct server_table tables[SERVER_MOST_TABLES];
};

static inline size_t layout_slots(const struct layout *layout, size_t table, int owner)
{
    return (layout->tables[table].rows + (size_t)(layout->ranks - 1 - owner)) / (size_t)layout->ranks;
}

static inline size_t layout_width(const struct layout *layout, size_t table, bool whole_records)
{
    return layout->tables[table].width * (whole_records ? 1 + layout->tables[table].state_count : 1);
}

static inline bool frame_is_answer(const struct frame *frame)
{
    return frame->header.kind >= FRAME_ROWS;
}

/* The body of a call or a reply. */
struct rows frame_message(const void *message);

/* Reads the frame that rank `sender` put at the start of `bytes`, which are aligned for floats. *out points
 * into them. LS_RETRY if it is not all there. LS_INVALID as soon as it is known to be wrong, so that no
 * length is believed that the tables do not allow. */
LS_MUST_USE ls_status frame_parse(const struct layout *layout, int sender, const void *bytes, size_t length,
                                  struct frame *out, struct ls_error *err);

/* A copy that needs no other memory, with its rows packed. The caller frees it. */
struct kept_frame {
    struct kept_frame *next;
    int sender;
    struct frame frame;
};
struct kept_frame *frame_keep(const struct frame *frame, int sender);

/* First in, first out. Zeroed is empty. */
struct frame_list {
    struct kept_frame *first, *last;
};
void frame_list_add(struct frame_list *list, struct kept_frame *kept);
/* NULL if it is empty. */
struct kept_frame *frame_list_take(struct frame_list *list);
void frame_list_free(struct frame_list *list);
