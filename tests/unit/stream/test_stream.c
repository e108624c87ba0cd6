/* This file's feed stands in for the library's. A row's label and its features are its number. */
#include "tests/unit/support.h"

#include "base/clock.h"
#include "base/memory.h"
#include "worker/data/stream/lanes.h"
#include "worker/data/stream/stream.h"

enum { WIDTH = 3, MOST_PARTS = 64, EPOCHS = 2 };

struct feed {
    enum dataset_layout layout;
    size_t parts;
    uint64_t starts[MOST_PARTS + 1];
    uint64_t bad_row; /* 0 for none. */
};

struct feed_cursor {
    const struct feed *feed;
    uint64_t row, end;
};

static atomic_ullong rows_read;

struct feed_shape feed_shape(const struct feed *feed)
{
    uint64_t rows = feed->starts[feed->parts];
    return (struct feed_shape){ feed->layout, WIDTH, feed->parts, rows, rows * WIDTH };
}

uint64_t feed_bytes(const struct feed *feed)
{
    return feed_shape(feed).rows * (WIDTH + 1) * sizeof(float);
}

uint64_t feed_part_rows(const struct feed *feed, size_t part)
{
    return feed->starts[part + 1] - feed->starts[part];
}

ls_status feed_cursor_open(const struct feed *feed, size_t part, uint64_t skipped, struct feed_cursor **out,
                           struct ls_error *err)
{
    (void)err;
    *out = memory_new(1, sizeof **out);
    **out = (struct feed_cursor){ feed, feed->starts[part] + skipped, feed->starts[part + 1] };
    return LS_OK;
}

static size_t length_of(enum dataset_layout layout, uint64_t row)
{
    return layout == DATASET_SPARSE ? row % (WIDTH + 1) : WIDTH;
}

ls_status feed_cursor_read(struct feed_cursor *cursor, size_t count, struct builder *out, uint64_t *places,
                           struct ls_error *err)
{
    struct dataset *set = &out->set;
    ls_status rc = builder_reserve(out, count, count * WIDTH, err);
    for (size_t i = 0; i < count && rc == LS_OK; i++, cursor->row++, rows_read++) {
        if (cursor->row == cursor->end || (cursor->row && cursor->row == cursor->feed->bad_row))
            return ls_fail(err, LS_INVALID, "row %d is bad", (int)cursor->row);
        size_t first = builder_cells(out), length = length_of(set->layout, cursor->row);
        for (size_t at = first; at < first + length; at++) {
            if (set->layout == DATASET_BYTES)
                set->bytes[at] = (uint8_t)cursor->row;
            else
                set->values[at] = (float)cursor->row;
            if (set->layout == DATASET_SPARSE)
                set->columns[at] = (uint32_t)(at - first);
        }
        if (places)
            places[i] = cursor->row;
        set->labels[set->rows++] = (float)cursor->row;
        if (set->layout == DATASET_SPARSE)
            set->row_starts[set->rows] = first + length;
    }
    return rc;
}

void feed_cursor_close(struct feed_cursor *cursor)
{
    free(cursor);
}

/* The sizes repeat. */
static struct feed feed_of(enum dataset_layout layout, size_t parts, const uint64_t *sizes, size_t size_count)
{
    struct feed feed = { layout, parts };
    for (size_t i = 0; i < parts; i++)
        feed.starts[i + 1] = feed.starts[i] + sizes[i % size_count];
    return feed;
}

static struct stream_request request_of(const struct feed *feed, uint64_t buffer_rows)
{
    uint64_t rows = feed_shape(feed).rows;
    return (struct stream_request){ .feed = feed,
                                    .end = rows,
                                    .order = stream_order_shuffled(feed, buffer_rows, 1e12),
                                    .seed = 5,
                                    .ranks = 1,
                                    .last = EPOCHS * rows,
                                    .threads = 1 };
}

static void check_cells(const struct dataset *set, size_t i)
{
    uint64_t row = (uint64_t)set->labels[i];
    size_t first = set->layout == DATASET_SPARSE ? set->row_starts[i] : i * WIDTH;
    size_t length = length_of(set->layout, row);
    require(set->layout != DATASET_SPARSE || set->row_starts[i + 1] == first + length);
    for (size_t at = first; at < first + length; at++) {
        require(set->layout == DATASET_BYTES ? set->bytes[at] == (uint8_t)row
                                             : set->values[at] == (float)row);
        require(set->layout != DATASET_SPARSE || set->columns[at] == at - first);
    }
}

/* The row at each place from request.first on, with the ranks' shares of a batch side by side. */
static uint64_t *rows_of(struct stream_request request, size_t batch)
{
    struct stream *streams[8];
    struct ls_error err;
    uint64_t *rows = memory_new(request.last, sizeof *rows), epoch_rows = request.end - request.begin;
    for (request.rank = 0; request.rank < request.ranks; request.rank++)
        assert_ok(stream_open(&request, &streams[request.rank], &err), err);
    for (uint64_t place = request.first; place < request.last;) {
        size_t count = LS_MIN(batch, epoch_rows - place % epoch_rows), end = place + count;
        for (int rank = 0; rank < request.ranks; rank++) {
            const struct dataset *share;
            assert_ok(stream_next(streams[rank], count, &share, &err), err);
            require(place + share->rows <= end && share->rows <= count / (size_t)request.ranks + 8);
            for (size_t i = 0; i < share->rows; i++) {
                check_cells(share, i);
                rows[place++] = (uint64_t)share->labels[i];
            }
        }
        require(place == end);
    }
    for (int rank = 0; rank < request.ranks; rank++)
        stream_close(streams[rank]);
    return rows;
}

static void check_each_once(const uint64_t *rows, uint64_t count)
{
    bool *seen = memory_new(count, sizeof *seen);
    for (uint64_t i = 0; i < count; i++) {
        require(rows[i] < count && !seen[rows[i]]);
        seen[rows[i]] = true;
    }
    free(seen);
}

static void check_any_gang_and_start(const struct feed *feed, uint64_t buffer_rows, size_t batch)
{
    struct stream_request request = request_of(feed, buffer_rows);
    uint64_t *expected = rows_of(request, batch), rows = request.end;
    check_each_once(expected, rows);
    check_each_once(expected + rows, rows);
    for (request.ranks = 2; request.ranks <= 7; request.ranks++) {
        request.threads = 1 + request.ranks % 3;
        request.first = request.ranks % 2 * rows + rows * (uint64_t)(request.ranks - 2) / 6 / batch * batch;
        uint64_t *got = rows_of(request, batch);
        assert_memory_equal(got + request.first, expected + request.first,
                            (request.last - request.first) * sizeof *got);
        free(got);
    }
    free(expected);
}

static void every_row_comes_once_and_in_one_order_for_any_ranks_threads_and_start(void **state)
{
    (void)state;
    static const struct {
        size_t parts, buffer_rows, batch;
        uint64_t sizes[5];
    } cases[] = {
        { 1, 10, 4, { 1 } },
        { 1, 100, 32, { 1001 } },
        { 2, 1, 7, { 50, 3 } },
        { 5, 300, 256, { 0, 2900, 1, 0, 17 } },
        { 64, 400, 3, { 20, 21, 19, 1, 40 } },
        { 64, 64, 500, { 30, 30, 30, 30, 30 } },
        { 10, 100000, 9999, { 9, 8, 70, 6, 5 } },
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        for (enum dataset_layout layout = DATASET_FLOATS; layout <= DATASET_SPARSE; layout++) {
            struct feed feed = feed_of(layout, cases[i].parts, cases[i].sizes, 5);
            check_any_gang_and_start(&feed, cases[i].buffer_rows, cases[i].batch);
        }
    }
}

static void unshuffled_rows_come_as_stored(void **state)
{
    (void)state;
    struct feed feed = feed_of(DATASET_FLOATS, 9, (uint64_t[]){ 100, 0, 7 }, 3);
    struct stream_request request = { &feed, 50, 300, { false, 1, 40 }, .ranks = 3, .last = 500 };
    uint64_t *rows = rows_of(request, 16);
    for (uint64_t place = 0; place < request.last; place++)
        assert_int_equal(rows[place], 50 + place % 250);
    free(rows);
}

/* How many rows are in the same run of `reach` places in both orders. */
static size_t count_unmoved(const uint64_t *one, const uint64_t *other, size_t count, long reach)
{
    long *places = memory_new(2 * count, sizeof *places);
    size_t unmoved = 0;
    for (size_t i = 0; i < count; i++)
        places[one[i]] = places[count + other[i]] = (long)i;
    for (size_t row = 0; row < count; row++)
        unmoved += places[row] / reach == places[count + row] / reach;
    free(places);
    return unmoved;
}

static void one_part_is_windowed_anew_for_each_epoch_and_seed(void **state)
{
    (void)state;
    struct feed feed = feed_of(DATASET_FLOATS, 1, (uint64_t[]){ 8000 }, 1);
    struct stream_request request = request_of(&feed, 200);
    uint64_t *rows = rows_of(request, 50);
    request.seed++;
    uint64_t *reseeded = rows_of(request, 50);
    assert_in_range(count_unmoved(rows, rows + 8000, 8000, 100), 0, 2000);
    assert_in_range(count_unmoved(rows, reseeded, 8000, 100), 0, 2000);
    size_t neighbours = 0;
    for (size_t i = 1; i < 8000; i++)
        neighbours += rows[i] == rows[i - 1] + 1;
    assert_in_range(neighbours, 0, 800);
    free(rows);
    free(reseeded);
}

static void batches_of_sorted_rows_hold_all_labels(void **state)
{
    (void)state;
    enum { BATCH = 250, PART = 500, ROWS = 60 * PART };
    struct feed feed = feed_of(DATASET_BYTES, 60, (uint64_t[]){ PART }, 1);
    uint64_t *rows = rows_of(request_of(&feed, ROWS / 10), BATCH);
    for (size_t first = 0; first < (size_t)EPOCHS * ROWS; first += BATCH) {
        size_t overall[10] = { 0 }, within_parts[2] = { 0 };
        for (size_t i = first; i < first + BATCH; i++) {
            overall[rows[i] * 10 / ROWS]++;
            within_parts[rows[i] % PART * 2 / PART]++;
        }
        for (size_t label = 0; label < 10; label++)
            assert_in_range(overall[label], BATCH / 20, BATCH / 6);
        assert_in_range(within_parts[0], BATCH / 5, BATCH * 4 / 5);
    }
    free(rows);
}

static void reading_ahead_stops_at_the_buffer_and_at_the_ranks_own_lanes(void **state)
{
    (void)state;
    struct feed feed = feed_of(DATASET_FLOATS, 64, (uint64_t[]){ 1000 }, 1);
    atomic_llong ticks = 0;
    struct stream_request request = request_of(&feed, 6400);
    request.ranks = request.threads = 4;
    request.ticks = &ticks;
    struct stream *stream;
    struct ls_error err;
    rows_read = 0;
    assert_ok(stream_open(&request, &stream, &err), err);
    for (int64_t deadline = clock_monotonic_ms() + 60000;
         rows_read < 1600 && clock_monotonic_ms() < deadline;)
        clock_sleep_ms(1);
    clock_sleep_ms(50);
    stream_close(stream);
    assert_int_equal(rows_read, 1600);
    assert_true(ticks > 0);
}

static void a_readers_error_reaches_the_caller(void **state)
{
    (void)state;
    struct feed feed = feed_of(DATASET_FLOATS, 8, (uint64_t[]){ 100 }, 1);
    feed.bad_row = 555;
    struct stream_request request = request_of(&feed, 64);
    struct stream *stream;
    struct ls_error err;
    const struct dataset *share;
    assert_ok(stream_open(&request, &stream, &err), err);
    ls_status rc = LS_OK;
    for (int step = 0; step < 80 && rc == LS_OK; step++)
        rc = stream_next(stream, 10, &share, &err);
    stream_close(stream);
    assert_int_equal(rc, LS_INVALID);
    assert_string_equal(err.text, "row 555 is bad");
}

static void large_parts_and_little_memory_mean_fewer_lanes(void **state)
{
    (void)state;
    struct feed feed = feed_of(DATASET_FLOATS, 64, (uint64_t[]){ 1ULL << 36 }, 1);
    struct stream_order roomy = stream_order_shuffled(&feed, 0, 64e9);
    struct stream_order tight = stream_order_shuffled(&feed, 0, 64 << 20);
    assert_int_equal(roomy.lanes, 27);
    assert_int_equal(tight.lanes, 3);
    assert_in_range(tight.buffer_rows * 16, 7 << 20, 9 << 20);

    struct stream_request request = request_of(&feed, 1000); /* Its products of counts pass 64 bits. */
    struct stream *stream;
    struct ls_error err;
    const struct dataset *share;
    request.first = request.last - 640;
    assert_ok(stream_open(&request, &stream, &err), err);
    assert_ok(stream_next(stream, 640, &share, &err), err);
    assert_int_equal(share->rows, 640);
    stream_close(stream);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_comes_once_and_in_one_order_for_any_ranks_threads_and_start),
        cmocka_unit_test(unshuffled_rows_come_as_stored),
        cmocka_unit_test(one_part_is_windowed_anew_for_each_epoch_and_seed),
        cmocka_unit_test(batches_of_sorted_rows_hold_all_labels),
        cmocka_unit_test(reading_ahead_stops_at_the_buffer_and_at_the_ranks_own_lanes),
        cmocka_unit_test(a_readers_error_reaches_the_caller),
        cmocka_unit_test(large_parts_and_little_memory_mean_fewer_lanes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
