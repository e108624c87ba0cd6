#include "worker/sync/cache/fetch.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/sync/cache/held.h"

enum { FIRST_CAPACITY = 64, LOOK_AHEAD = 16 };

struct later_push {
    int64_t clock;
    size_t end;
};

void update_list_add(struct update_list *list, uint32_t key, float *record, const float *update, size_t width)
{
    if (list->count == list->capacity) {
        list->capacity = LS_MAX(2 * list->capacity, FIRST_CAPACITY);
        list->keys = memory_resize(list->keys, list->capacity, sizeof *list->keys);
        list->records = memory_resize(list->records, list->capacity, sizeof *list->records);
        list->updates = memory_resize(list->updates, list->capacity, width * sizeof *list->updates);
    }
    list->keys[list->count] = key;
    list->records[list->count] = record;
    memcpy(list->updates + list->count++ * width, update, width * sizeof *update);
}

void update_list_free(struct update_list *list)
{
    free(list->keys);
    free(list->records);
    free(list->updates);
}

struct fetch *fetch_new(const struct server *server, size_t table, bool whole_records)
{
    struct fetch *fetch = memory_new(1, sizeof *fetch);
    fetch->table = server_table(server, table);
    fetch->read = (struct server_read){ .table = table, .whole_records = whole_records };
    return fetch;
}

void fetch_free(struct fetch *fetch)
{
    if (!fetch)
        return;
    update_list_free(&fetch->later);
    free(fetch->pushes);
    free(fetch->read.out);
    free(fetch->copies);
    free(fetch->keys);
    free(fetch);
}

void fetch_add(struct fetch *fetch, struct copy *copy, uint32_t now_ms)
{
    if (fetch->read.count == fetch->capacity) {
        fetch->capacity = LS_MAX(2 * fetch->capacity, FIRST_CAPACITY);
        fetch->copies = memory_resize(fetch->copies, fetch->capacity, sizeof(struct copy *));
        fetch->keys = memory_resize(fetch->keys, fetch->capacity, sizeof *fetch->keys);
    }
    fetch->copies[fetch->read.count] = copy;
    fetch->keys[fetch->read.count++] = copy->key;
    copy->fetch = fetch;
    copy->uses = 0;
    copy->asked_ms = now_ms;
    copy->spoiled = false;
}

static size_t answer_width(const struct fetch *fetch)
{
    return fetch->table->width * (fetch->read.whole_records ? 1 + fetch->table->state_count : 1);
}

ls_status fetch_begin(struct fetch *fetch, struct server *server, int64_t needs, struct ls_error *err)
{
    fetch->read.keys = fetch->keys;
    fetch->read.needs = needs;
    fetch->read.out =
        memory_large(fetch->read.count, answer_width(fetch) * sizeof(float), "rows for the cache", err);
    return fetch->read.out ? server_read_begin(server, &fetch->read, err) : LS_RETRY;
}

void fetch_note_update(struct fetch *fetch, struct copy *copy, const float *update)
{
    copy->overtaken = true;
    if (fetch->read.whole_records)
        update_list_add(&fetch->later, copy->key, copy->record, update, fetch->table->width);
    else
        copy->spoiled = true;
}

void fetch_end_push(struct fetch *fetch, int64_t clock)
{
    if (fetch->later.count == (fetch->push_count ? fetch->pushes[fetch->push_count - 1].end : 0))
        return;
    fetch->pushes = memory_resize(fetch->pushes, fetch->push_count + 1, sizeof *fetch->pushes);
    fetch->pushes[fetch->push_count++] = (struct later_push){ clock, fetch->later.count };
}

void fetch_deliver(struct fetch *fetch)
{
    const struct server_table *table = fetch->table;
    const struct update_list *later = &fetch->later;
    size_t width = answer_width(fetch);
    float *scratch = memory_new(width, sizeof *scratch);
    for (size_t i = 0; i < fetch->read.count; i++) {
        struct copy *copy = fetch->copies[i];
        __builtin_prefetch(fetch->copies[LS_MIN(i + LOOK_AHEAD, fetch->read.count - 1)], 1);
        copy->fetch = NULL;
        copy->overtaken = false;
        if (copy->spoiled)
            continue;
        if (copy->held)
            held_rebase(table, copy, fetch->read.out + i * width, scratch);
        else
            memcpy(copy->record, fetch->read.out + i * width, width * sizeof(float));
        copy->content = fetch->read.whole_records ? COPY_RECORD : COPY_VALUES;
        copy->complete = fetch->read.complete;
        copy->served = false;
    }
    free(scratch);
    for (size_t i = 0, begin = 0; i < fetch->push_count; begin = fetch->pushes[i++].end)
        table->apply(table->context, fetch->pushes[i].clock, fetch->pushes[i].end - begin,
                     later->keys + begin, later->records + begin, later->updates + begin * table->width);
}
