/* Reads one lane, a window of rows at a time, epoch after epoch. For stream.c. */
#pragma once

#include "worker/data/stream/lanes.h"
#include "worker/data/stream/stream.h"

/* Starts as { 0 }, and keeps its room from one filling to the next. */
struct window {
    struct builder rows;
    uint32_t *order; /* The rows' numbers, as they are to be used. */
    uint64_t begin;  /* Its place in the lane, counted through all epochs. */
};

struct lane_reader {
    const struct stream_request *request;
    const atomic_bool *cancelled;
    size_t number;
    struct spans stored;
    uint64_t window_rows;
    uint64_t next; /* Where the next window begins: a multiple of window_rows within its epoch. */

    struct spans route; /* What is left of this epoch. */
    size_t next_span;
    struct feed_cursor *cursor;
    uint64_t cursor_rows; /* Those still to be taken from it. */
};

/* After a failure, only lane_reader_free is valid. */
LS_MUST_USE ls_status lane_reader_fill(struct lane_reader *reader, struct window *window,
                                       struct ls_error *err);
void lane_reader_free(struct lane_reader *reader);
void window_free(struct window *window);
