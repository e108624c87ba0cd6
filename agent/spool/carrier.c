#include "agent/spool/carrier.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

enum { SHIPMENT_BYTES = 256 << 10, MOST_EVENTS = 20 };

static struct destination destination_of(const struct carrier *carrier, const char *stream)
{
    return (struct destination){ .store = carrier->store,
                                 .stream = stream,
                                 .attempt = carrier->attempt,
                                 .rank = carrier->rank,
                                 .on_progress = carrier->on_progress,
                                 .context = carrier->context };
}

ls_status carrier_deliver_items(struct carrier *carrier, const char *stream, int64_t after,
                                const struct text *items, struct ls_error *err)
{
    struct shipment shipment = { 0 };
    struct destination to = destination_of(carrier, stream);
    shipment_add(&shipment,
                 &(struct spool_entry){ .after = after, .payload = items->data, .length = items->length }, 0);
    ls_status rc = shipment_send(&shipment, &to, err);
    shipment_free(&shipment);
    return rc;
}

/* The event's stream is named for the loss and `place`, so that it is stored once, whoever finds it. */
static ls_status report_loss(struct carrier *carrier, const char *reason, int64_t place, const char *message,
                             struct ls_error *err)
{
    if (carrier->events == MOST_EVENTS)
        return LS_OK;
    struct text line = { 0 }, items = { 0 };
    store_record_event(
        &line, &(struct store_event){
                   .time_ms = clock_wall_ms(), .warning = true, .reason = reason, .message = message });
    spool_add_records(&items, line.data, line.length);
    char *stream = text_format("%s/%s", carrier->read.name, reason);
    ls_status rc = carrier_deliver_items(carrier, stream, place, &items, err);
    if (rc == LS_OK) {
        carrier->events++;
        log_warning("%s", message);
        if (carrier->on_loss)
            carrier->on_loss(carrier->context, reason, message);
    }
    free(stream);
    text_free(&items);
    text_free(&line);
    return rc;
}

static ls_status report_rejections(struct carrier *carrier, struct ls_error *err)
{
    if (carrier->rejections.count == 0)
        return LS_OK;
    char *message = text_format("Postgres refused %" PRId64
                                " of the points and records, which were dropped. The first was %s",
                                carrier->rejections.count, carrier->rejections.first);
    ls_status rc = report_loss(carrier, "MetricsRejected", carrier->position, message, err);
    if (rc == LS_OK) {
        carrier->rejected += carrier->rejections.count;
        carrier->rejections.count = 0;
    }
    free(message);
    return rc;
}

static ls_status report_damage(struct carrier *carrier, const struct segment_reader *reader,
                               struct ls_error *err)
{
    if (reader->damaged_bytes == 0)
        return LS_OK;
    char *message = text_format(
        "%" PRId64 " damaged bytes of the spool's segment %s were skipped, and the rest was delivered",
        reader->damaged_bytes, carrier->read.name);
    ls_status rc = report_loss(carrier, "SpoolDamaged", carrier->read.length, message, err);
    free(message);
    return rc;
}

/* Reads and sends one shipment. */
static ls_status deliver_some(struct carrier *carrier, struct segment_reader *reader, bool *ended,
                              struct ls_error *err)
{
    struct shipment shipment = { 0 };
    struct spool_entry entry = { 0 };
    ls_status rc = LS_OK;
    while (shipment.bytes.length < SHIPMENT_BYTES && (rc = segment_next(reader, &entry, err)) == LS_OK &&
           entry.payload)
        if (entry.kind == SPOOL_ITEMS)
            shipment_add(&shipment, &entry, carrier->position);
    *ended = !entry.payload;
    struct destination to = destination_of(carrier, carrier->stream);
    to.position = carrier->position;
    to.rejections = carrier->rejections;
    if (rc == LS_OK)
        rc = shipment_send(&shipment, &to, err);
    shipment_free(&shipment);
    carrier->position = to.position;
    carrier->rejections = to.rejections;
    if (rc == LS_OK)
        rc = report_damage(carrier, reader, err);
    if (rc == LS_OK)
        carrier->read.length = reader->offset;
    reader->damaged_bytes = 0;
    return rc;
}

static ls_status deliver_segment(struct carrier *carrier, const char *name, int64_t limit,
                                 struct ls_error *err)
{
    if (!text_equal(carrier->read.name, name)) {
        carrier->read.length = 0;
        TEXT_COPY(carrier->read.name, name);
    }
    char *path = path_resolve(carrier->folder, name);
    struct segment_reader reader;
    ls_status rc = segment_open(&reader, path, carrier->read.length, limit, err);
    if (rc == LS_OK && !text_equal(carrier->stream, reader.stream)) {
        carrier->position = 0;
        TEXT_COPY(carrier->stream, reader.stream);
    }
    for (bool ended = false; rc == LS_OK && !ended;)
        rc = deliver_some(carrier, &reader, &ended, err);
    segment_close(&reader);
    free(path);
    return rc == LS_OK ? report_rejections(carrier, err) : rc;
}

/* Stops at a failure, because a stream that has passed a position never takes what lies before it. */
static ls_status deliver_complete_segments(struct carrier *carrier, const struct spool_mark *mark,
                                           struct ls_error *err)
{
    glob_t found;
    ls_status rc = segment_list(carrier->folder, &found, err);
    for (size_t i = 0; rc == LS_OK && i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i], *name = segment_name_of(path);
        if (mark && strcmp(name, mark->name) >= 0)
            break;
        segment_seal(path);
        rc = deliver_segment(carrier, name, INT64_MAX, err);
        if (rc == LS_OK && unlink(path) != 0 && errno != ENOENT)
            rc = ls_fail(err, LS_IO, "remove %s: %m", path);
    }
    globfree(&found);
    return rc;
}

ls_status carrier_deliver(struct carrier *carrier, const struct spool_mark *mark, struct ls_error *err)
{
    if (mark && !mark->name[0])
        return LS_OK;
    /* Listing a folder is slow on a shared volume, so it is done only when the writer has moved on. */
    bool in_hand = mark && text_equal(carrier->read.name, mark->name);
    ls_status rc = in_hand ? LS_OK : deliver_complete_segments(carrier, mark, err);
    if (rc == LS_OK && mark)
        rc = deliver_segment(carrier, mark->name, mark->length, err);
    if (rc == LS_OK && !mark)
        rmdir(carrier->folder);
    return rc;
}
