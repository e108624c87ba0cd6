/* Usage: stream_batches PATH BUFFER_ROWS BATCH_ROWS
 * One epoch of shuffled batches, as a worker draws them, with nothing trained. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "worker/data/prepare/preparation.h"
#include "worker/data/stream/stream.h"

static ls_status draw_epoch(const struct feed *feed, uint64_t buffer_rows, size_t batch_rows,
                            struct ls_error *err)
{
    uint64_t total = feed_shape(feed).rows;
    struct stream_request request = { .feed = feed,
                                      .end = total,
                                      .order = stream_order_shuffled(feed, buffer_rows, memory_allowance("")),
                                      .ranks = 1,
                                      .last = total };
    struct stream *stream = NULL;
    size_t rows = 0, positives = 0;
    double began = clock_monotonic_seconds();
    ls_status rc = stream_open(&request, &stream, err);
    for (const struct dataset *batch; rc == LS_OK && rows < total;) {
        rc = stream_next(stream, LS_MIN(batch_rows, total - rows), &batch, err);
        for (size_t i = 0; rc == LS_OK && i < batch->rows; i++, rows++)
            positives += batch->labels[i] > 0;
    }
    stream_close(stream);
    printf("{\"rows\": %zu, \"positives\": %zu, \"seconds\": %g}\n", rows, positives,
           clock_monotonic_seconds() - began);
    return rc;
}

int main(int argc, char **argv)
{
    int64_t buffer_rows = 0, batch_rows = 0;
    if (argc != 4 || !text_to_integer(argv[2], 1, INT32_MAX, &buffer_rows) ||
        !text_to_integer(argv[3], 1, INT32_MAX, &batch_rows))
        return 2;
    struct spec_data data = { .splits[SPLIT_TRAIN].path = argv[1] };
    struct preparation_request request = {
        .data = &data, .folder = ".", .target = TARGET_CLASS, .threads = 1
    };
    struct preparation preparation = { 0 };
    struct ls_error err;
    ls_status rc = preparation_open(&preparation, &request, &err);
    if (rc == LS_OK)
        rc = draw_epoch(preparation.feeds[SPLIT_TRAIN], (uint64_t)buffer_rows, (size_t)batch_rows, &err);
    preparation_close(&preparation);
    if (rc != LS_OK)
        fprintf(stderr, "%s\n", err.text);
    return ls_exit_status(rc);
}
