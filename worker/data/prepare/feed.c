#include <stdlib.h>

#include "base/memory.h"
#include "worker/data/prepare/source.h"

struct feed_cursor {
    const struct feed *feed;
    struct scan scan;
    struct selection left; /* Of the scan's last read. */
};

struct feed_shape feed_shape(const struct feed *feed)
{
    return feed->shape;
}

uint64_t feed_part_rows(const struct feed *feed, size_t part)
{
    return feed->source->parts[part].rows[feed->split];
}

const struct table *feed_table(const struct feed *feed)
{
    return feed->source->table;
}

/* Takes 1 to `most` rows. */
static ls_status take(struct feed_cursor *c, uint64_t most, struct selection *taken, struct ls_error *err)
{
    while (c->left.count == 0) {
        ls_status rc = scan_next(&c->scan, err);
        if (rc != LS_OK)
            return rc;
        if (c->scan.rows.count == 0)
            return source_refuse_change(c->feed->source, c->scan.part, err);
        c->left = scan_select(&c->scan, c->feed->split);
    }
    *taken = c->left;
    taken->count = LS_MIN(taken->count, most);
    c->left.rows = c->left.rows ? c->left.rows + taken->count : NULL;
    c->left.first += taken->count;
    c->left.count -= taken->count;
    return LS_OK;
}

ls_status feed_cursor_open(const struct feed *feed, size_t part, uint64_t skipped, struct feed_cursor **out,
                           struct ls_error *err)
{
    struct feed_cursor *cursor = memory_new(1, sizeof *cursor);
    cursor->feed = feed;
    ls_status rc = scan_open(&cursor->scan, feed->source, part, err);
    uint64_t stored = 0;
    for (int fate = 0; fate < FATE_COUNT; fate++)
        stored += feed->source->parts[part].rows[fate];
    if (rc == LS_OK && skipped > 0 && stored == feed_part_rows(feed, part)) { /* No row needs judging. */
        rc = table_cursor_skip(cursor->scan.cursor, skipped, err);
        cursor->scan.place = skipped;
        skipped = 0;
    }
    for (struct selection taken = { 0 }; rc == LS_OK && skipped > 0; skipped -= taken.count)
        rc = take(cursor, skipped, &taken, err);
    if (rc == LS_OK)
        *out = cursor;
    else
        feed_cursor_close(cursor);
    return rc;
}

ls_status feed_cursor_read(struct feed_cursor *cursor, size_t count, struct builder *out, uint64_t *places,
                           struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (struct selection taken = { 0 }; rc == LS_OK && count > 0; count -= taken.count) {
        rc = take(cursor, count, &taken, err);
        if (rc == LS_OK)
            rc = scan_append(&cursor->scan, &taken, NULL, out, err);
        for (size_t i = 0; rc == LS_OK && places && i < taken.count; i++)
            *places++ = cursor->scan.place + selection_row(&taken, i);
    }
    if (rc == LS_OK && out->set.features > cursor->feed->shape.features)
        return source_refuse_change(cursor->feed->source, cursor->scan.part, err);
    return rc;
}

void feed_cursor_close(struct feed_cursor *cursor)
{
    if (cursor)
        scan_close(&cursor->scan);
    free(cursor);
}
