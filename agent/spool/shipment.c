#include "agent/spool/shipment.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

enum { BATCH_ITEMS = 10000, BATCH_BYTES = 512 << 10 };

struct shipped_item {
    int64_t position;
    size_t offset;
};

void shipment_add(struct shipment *shipment, const struct spool_entry *entry, int64_t position)
{
    if (shipment->count > 0)
        position = LS_MAX(position, shipment->items[shipment->count - 1].position);
    struct spool_item item;
    int64_t place = entry->after;
    for (size_t at = 0, taken; (taken = spool_read_item(entry->payload + at, entry->length - at, &item));
         at += taken) {
        if (++place <= position)
            continue;
        if (shipment->count == shipment->capacity) {
            shipment->capacity = LS_MAX(2 * shipment->capacity, 64);
            shipment->items = memory_resize(shipment->items, shipment->capacity, sizeof *shipment->items);
        }
        shipment->items[shipment->count++] = (struct shipped_item){ place, shipment->bytes.length };
        text_append(&shipment->bytes, entry->payload + at, taken);
    }
}

void shipment_free(struct shipment *shipment)
{
    text_free(&shipment->bytes);
    free(shipment->items);
    *shipment = (struct shipment){ 0 };
}

static struct spool_item item_at(const struct shipment *shipment, size_t index)
{
    struct spool_item item = { 0 };
    size_t offset = shipment->items[index].offset;
    spool_read_item(shipment->bytes.data + offset, shipment->bytes.length - offset, &item);
    return item;
}

/* Moves the stream past `count` items from `first`, and stores them unless `skip`. */
static ls_status ingest(const struct shipment *shipment, size_t first, size_t count, bool skip,
                        struct destination *to, struct ls_error *err)
{
    struct store_batch batch = { 0 };
    for (size_t i = first; i < first + count && !skip; i++) {
        struct spool_item item = item_at(shipment, i);
        if (item.name)
            store_batch_add_point(&batch, item.name, item.step, item.time_us, item.value);
        else
            store_batch_add_records(&batch, item.line, item.line_length);
    }
    struct store_span span = { .stream = to->stream,
                               .attempt = to->attempt,
                               .rank = to->rank,
                               .after = shipment->items[first].position - 1,
                               .through = shipment->items[first + count - 1].position };
    ls_status rc = store_ingest(to->store, &span, &batch, &to->position, err);
    store_batch_free(&batch);
    if (rc == LS_OK && to->position <= span.after)
        return ls_fail(err, LS_RETRY, "Postgres did not advance the stream");
    if (rc == LS_OK && to->on_progress)
        to->on_progress(to->context);
    return rc;
}

/* `err` holds the reason. If Postgres refuses an empty batch too, the item is not to blame, and stays. */
static ls_status leave_out(const struct shipment *shipment, size_t index, struct destination *to,
                           struct ls_error *err)
{
    struct ls_error reason = *err;
    ls_status rc = ingest(shipment, index, 1, true, to, err);
    if (rc != LS_OK)
        return rc == LS_INVALID ? LS_RETRY : rc;
    if (to->rejections.count++ > 0)
        return LS_OK;
    struct spool_item item = item_at(shipment, index);
    char *first =
        item.name ? text_format("\"%.200s\" at step %" PRId64 ": %s", item.name, item.step, reason.text)
                  : text_format("%.*s: %s", (int)LS_MIN(item.line_length - 1, 200), item.line, reason.text);
    TEXT_COPY(to->rejections.first, first);
    free(first);
    return LS_OK;
}

ls_status shipment_send(const struct shipment *shipment, struct destination *to, struct ls_error *err)
{
    size_t most = BATCH_ITEMS; /* Halved by a refusal, and doubled by a success. */
    for (size_t first = 0; first < shipment->count;) {
        if (shipment->items[first].position <= to->position) {
            first++;
            continue;
        }
        size_t count = LS_MIN(most, shipment->count - first);
        while (shipment->items[first + count - 1].offset - shipment->items[first].offset > BATCH_BYTES)
            count /= 2;
        if (store_connect(to->store, err) != LS_OK) /* A malformed URL is no fault of the items. */
            return LS_RETRY;
        ls_status rc = ingest(shipment, first, count, false, to, err);
        most = rc == LS_INVALID ? LS_MAX(count / 2, 1) : LS_MIN(most * 2, BATCH_ITEMS);
        if (rc == LS_INVALID)
            rc = count == 1 ? leave_out(shipment, first, to, err) : LS_OK;
        if (rc != LS_OK)
            return rc;
    }
    return LS_OK;
}
