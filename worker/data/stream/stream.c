#include "worker/data/stream/stream.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/stream/lane_reader.h"

enum { WINDOWS = 2, LOOK_AHEAD = 4, PREFETCH_BYTES = 512 };
enum { BUFFER_BYTES = 128 << 20, IN_ORDER_BYTES = 4 << 20, CURSORS_BYTES = 1 << 30 };
enum { FEW_COLUMNS = 8 }; /* Sparse rows and pixels are stored in no more. */

struct lane {
    struct lane_reader reader;
    struct window windows[WINDOWS];
    uint64_t end;                /* No row from here on will be asked for. */
    uint64_t own_begin, own_end; /* This rank's part of what the lane gives, out of rows * ranks. */
    const struct window *window; /* The one in use, or NULL. */

    /* Under the lock: */
    uint64_t filled, released; /* Windows so far. */
    bool busy;
    ls_status status;
    struct ls_error error;
};

struct stream {
    struct stream_request request;
    struct lanes cuts;
    struct lane *lanes; /* This rank's are [first_lane, end_lane). */
    size_t first_lane, end_lane;
    uint64_t place, lane_places[LANES_MOST];
    struct builder batch;

    pthread_mutex_t lock;
    pthread_cond_t room, rows;
    atomic_bool closing;
    pthread_t threads[LANES_MOST];
    size_t thread_count;
};

static struct spans spans_of(const struct feed *feed)
{
    struct spans spans = { 0 };
    for (size_t part = 0, parts = feed_shape(feed).parts; part < parts; part++)
        spans_add(&spans, (struct span){ part, 0, feed_part_rows(feed, part) });
    return spans;
}

struct stream_order stream_order_as_stored(const struct feed *feed)
{
    double row_bytes = (double)feed_bytes(feed) / (double)feed_shape(feed).rows;
    return (struct stream_order){ false, 1, (uint64_t)(IN_ORDER_BYTES / row_bytes) + WINDOWS };
}

struct stream_order stream_order_shuffled(const struct feed *feed, uint64_t buffer_rows, double memory_bytes)
{
    struct feed_shape shape = feed_shape(feed);
    double row_bytes = (double)feed_bytes(feed) / (double)shape.rows;
    if (buffer_rows == 0)
        buffer_rows = (uint64_t)(fmin(BUFFER_BYTES, memory_bytes / 8) / row_bytes) + WINDOWS;
    struct spans spans = spans_of(feed);
    uint64_t largest = 0;
    for (size_t i = 0; i < spans.count; i++)
        largest = LS_MAX(largest, spans.items[i].rows);
    size_t columns = shape.layout == DATASET_FLOATS ? shape.features : FEW_COLUMNS;
    size_t lanes =
        lanes_suggest(&spans, (double)largest * row_bytes, columns, fmin(CURSORS_BYTES, memory_bytes / 3));
    free(spans.items);
    return (struct stream_order){ true, LS_MAX(LS_MIN(lanes, buffer_rows / WINDOWS), 1), buffer_rows };
}

/* Of the lanes with room, the one whose next window is due first. */
static struct lane *most_urgent(struct stream *s)
{
    struct lane *best = NULL;
    double soonest = INFINITY;
    for (struct lane *lane = s->lanes + s->first_lane; lane < s->lanes + s->end_lane; lane++) {
        if (lane->busy || lane->status != LS_OK || lane->filled - lane->released == WINDOWS ||
            lane->reader.next >= lane->end)
            continue;
        double due = (double)lane->reader.next / (double)lane->reader.stored.rows;
        if (due < soonest) {
            soonest = due;
            best = lane;
        }
    }
    return best;
}

static void *read_ahead(void *context)
{
    struct stream *s = context;
    pthread_mutex_lock(&s->lock);
    while (!atomic_load(&s->closing)) {
        struct lane *lane = most_urgent(s);
        if (!lane) {
            pthread_cond_wait(&s->room, &s->lock);
            continue;
        }
        struct window *window = &lane->windows[lane->filled % WINDOWS];
        lane->busy = true;
        pthread_mutex_unlock(&s->lock);
        ls_status rc = lane_reader_fill(&lane->reader, window, &lane->error);
        pthread_mutex_lock(&s->lock);
        lane->busy = false;
        lane->status = rc;
        lane->filled += rc == LS_OK;
        pthread_cond_signal(&s->rows);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

/* Where each lane stands once the stream has come to `place`. */
static void locate(const struct stream *s, uint64_t place, uint64_t lane_places[LANES_MOST])
{
    const uint64_t *starts = s->cuts.starts;
    uint64_t rows = starts[s->cuts.count];
    lanes_divide(&s->cuts, place % rows, lane_places);
    for (size_t i = 0; i < s->cuts.count; i++)
        lane_places[i] += place / rows * (starts[i + 1] - starts[i]);
}

/* The ranks divide the stored rows evenly. Where a border falls within a lane, both sides read that lane. */
static void claim_lanes(struct stream *s, const struct spans *spans)
{
    const struct stream_request *request = &s->request;
    uint64_t ranks = (uint64_t)request->ranks, own = spans->rows * (uint64_t)request->rank, ends[LANES_MOST];
    locate(s, request->first, s->lane_places);
    locate(s, request->last, ends);
    for (size_t i = 0; i < s->cuts.count; i++) {
        uint64_t begin = s->cuts.starts[i], end = s->cuts.starts[i + 1], rows = end - begin;
        uint64_t low = LS_MAX(begin * ranks, own), high = LS_MIN(end * ranks, own + spans->rows);
        if (low >= high)
            continue;
        s->first_lane = s->end_lane ? s->first_lane : i;
        s->end_lane = i + 1;
        uint64_t held = lanes_scale(rows, request->order.buffer_rows / WINDOWS, spans->rows);
        uint64_t window_rows = LS_MAX(LS_MIN(held, LS_MIN(rows, (uint64_t)DATASET_MOST_ROWS)), 1);
        s->lanes[i] = (struct lane){
            .reader = { .request = request,
                        .cancelled = &s->closing,
                        .number = i,
                        .window_rows = window_rows,
                        .next = s->lane_places[i] - s->lane_places[i] % rows % window_rows },
            .end = ends[i],
            .own_begin = low - begin * ranks,
            .own_end = high - begin * ranks,
        };
        spans_add_range(&s->lanes[i].reader.stored, spans, begin, end);
    }
}

ls_status stream_open(const struct stream_request *request, struct stream **out, struct ls_error *err)
{
    struct feed_shape shape = feed_shape(request->feed);
    struct spans all = spans_of(request->feed), spans = { 0 };
    spans_add_range(&spans, &all, request->begin, request->end);
    struct stream *s = memory_new(1, sizeof *s);
    *s = (struct stream){
        .request = *request,
        .cuts = lanes_cut(&spans, request->order.lanes),
        .place = request->first,
        .batch.set = { .layout = shape.layout, .features = shape.features },
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .room = PTHREAD_COND_INITIALIZER,
        .rows = PTHREAD_COND_INITIALIZER,
    };
    s->lanes = memory_new(s->cuts.count, sizeof *s->lanes);
    claim_lanes(s, &spans);
    free(all.items);
    free(spans.items);
    size_t threads = LS_MIN((size_t)LS_MAX(request->threads, 1), s->end_lane - s->first_lane);
    for (; s->thread_count < threads; s->thread_count++) {
        int code = pthread_create(&s->threads[s->thread_count], NULL, read_ahead, s);
        if (code != 0) {
            stream_close(s);
            return ls_fail(err, LS_IO, "start a thread to read the data: %s", strerror(code));
        }
    }
    *out = s;
    return LS_OK;
}

/* The wait has no deadline of its own: a read that hangs stops the ticks, and so is a stall of this rank. */
static ls_status turn_window(struct stream *s, struct lane *lane, struct ls_error *err)
{
    pthread_mutex_lock(&s->lock);
    lane->released += lane->window != NULL;
    pthread_cond_signal(&s->room);
    while (lane->filled == lane->released && lane->status == LS_OK)
        pthread_cond_wait(&s->rows, &s->lock);
    ls_status rc = lane->filled == lane->released ? lane->status : LS_OK;
    lane->window = &lane->windows[lane->released % WINDOWS];
    pthread_mutex_unlock(&s->lock);
    if (rc != LS_OK)
        *err = lane->error;
    return rc;
}

/* `known` of the row numbers may be looked at, so that a lane's rows for the next batch are on their way. */
static void copy_dense(char *to, const char *from, size_t row_bytes, const uint32_t *rows, size_t count,
                       size_t known)
{
    for (size_t i = 0; i < count; i++) {
        const char *coming = from + rows[LS_MIN(i + LOOK_AHEAD, known - 1)] * row_bytes;
        for (size_t at = 0; at < LS_MIN(row_bytes, PREFETCH_BYTES); at += 64)
            __builtin_prefetch(coming + at);
        memcpy(to + i * row_bytes, from + rows[i] * row_bytes, row_bytes);
    }
}

static void copy_sparse(struct dataset *to, const struct dataset *from, const uint32_t *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t source = from->row_starts[rows[i]], length = from->row_starts[rows[i] + 1] - source;
        uint64_t target = to->row_starts[to->rows + i];
        memcpy(to->columns + target, from->columns + source, length * sizeof *to->columns);
        memcpy(to->values + target, from->values + source, length * sizeof *to->values);
        to->row_starts[to->rows + i + 1] = target + length;
    }
}

static ls_status copy_rows(struct builder *batch, const struct window *window, size_t first, size_t count,
                           struct ls_error *err)
{
    struct dataset *to = &batch->set;
    const struct dataset *from = &window->rows.set;
    const uint32_t *rows = window->order + first;
    size_t width = to->features, cells = to->layout == DATASET_SPARSE ? 0 : count * width;
    for (size_t i = 0; to->layout == DATASET_SPARSE && i < count; i++)
        cells += from->row_starts[rows[i] + 1] - from->row_starts[rows[i]];
    ls_status rc = builder_reserve(batch, count, cells, err);
    if (rc != LS_OK)
        return rc;
    for (size_t i = 0; i < count; i++)
        to->labels[to->rows + i] = from->labels[rows[i]];
    if (to->layout == DATASET_SPARSE)
        copy_sparse(to, from, rows, count);
    else if (to->layout == DATASET_BYTES)
        copy_dense((char *)(to->bytes + to->rows * width), (const char *)from->bytes, width, rows, count,
                   from->rows - first);
    else
        copy_dense((char *)(to->values + to->rows * width), (const char *)from->values, width * sizeof(float),
                   rows, count, from->rows - first);
    to->rows += count;
    return LS_OK;
}

/* Adds this rank's part of the lane's places [begin, end) to the batch. */
static ls_status draw(struct stream *s, struct lane *lane, uint64_t begin, uint64_t end, struct ls_error *err)
{
    uint64_t whole = lane->reader.stored.rows * (uint64_t)s->request.ranks;
    if (lane->own_end - lane->own_begin < whole) {
        uint64_t count = end - begin;
        end = begin + lanes_scale(count, lane->own_end, whole);
        begin += lanes_scale(count, lane->own_begin, whole);
    }
    ls_status rc = LS_OK;
    while (begin < end && rc == LS_OK) {
        uint64_t window_end = lane->window ? lane->window->begin + lane->window->rows.set.rows : 0;
        if (window_end <= begin) {
            rc = turn_window(s, lane, err);
            continue;
        }
        size_t count = LS_MIN(end, window_end) - begin;
        rc = copy_rows(&s->batch, lane->window, begin - lane->window->begin, count, err);
        begin += count;
    }
    return rc;
}

ls_status stream_next(struct stream *stream, size_t rows, const struct dataset **out, struct ls_error *err)
{
    if (rows > stream->request.last - stream->place)
        return ls_fail(err, LS_IO, "rows past the end of the stream were asked for");
    uint64_t ends[LANES_MOST];
    stream->place += rows;
    locate(stream, stream->place, ends);
    stream->batch.set.rows = 0;
    ls_status rc = LS_OK;
    for (size_t i = stream->first_lane; i < stream->end_lane && rc == LS_OK; i++) {
        rc = draw(stream, &stream->lanes[i], stream->lane_places[i], ends[i], err);
        stream->lane_places[i] = ends[i];
    }
    *out = &stream->batch.set;
    return rc;
}

void stream_close(struct stream *stream)
{
    if (!stream)
        return;
    pthread_mutex_lock(&stream->lock);
    atomic_store(&stream->closing, true);
    pthread_cond_broadcast(&stream->room);
    pthread_mutex_unlock(&stream->lock);
    for (size_t i = 0; i < stream->thread_count; i++)
        pthread_join(stream->threads[i], NULL);
    for (size_t i = stream->first_lane; i < stream->end_lane; i++) {
        lane_reader_free(&stream->lanes[i].reader);
        for (size_t window = 0; window < WINDOWS; window++)
            window_free(&stream->lanes[i].windows[window]);
    }
    dataset_free(&stream->batch.set);
    free(stream->lanes);
    free(stream);
}
