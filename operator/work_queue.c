#include "operator/work_queue.h"

#include <stdlib.h>

#include "base/memory.h"

static void put(struct work_queue *queue, struct work_item *item, size_t place)
{
    queue->heap[place] = item;
    item->place = place;
}

/* Moves the item from the free `place` to where its time belongs. */
static void settle(struct work_queue *queue, struct work_item *item, size_t place)
{
    struct work_item **heap = queue->heap;
    for (; place > 1 && heap[place / 2]->due_ms > item->due_ms; place /= 2)
        put(queue, heap[place / 2], place);
    for (size_t child; (child = place * 2) <= queue->count; place = child) {
        if (child < queue->count && heap[child + 1]->due_ms < heap[child]->due_ms)
            child++;
        if (heap[child]->due_ms >= item->due_ms)
            break;
        put(queue, heap[child], place);
    }
    put(queue, item, place);
}

void work_queue_add(struct work_queue *queue, struct work_item *item, int64_t due_ms)
{
    if (item->place && item->due_ms <= due_ms)
        return;
    if (queue->count + 2 > queue->capacity) {
        queue->capacity = queue->capacity * 2 + 16;
        queue->heap = memory_resize(queue->heap, queue->capacity, sizeof *queue->heap);
    }
    item->due_ms = due_ms;
    settle(queue, item, item->place ? item->place : ++queue->count);
}

void work_queue_remove(struct work_queue *queue, struct work_item *item)
{
    if (!item->place)
        return;
    struct work_item *last = queue->heap[queue->count--];
    if (last != item)
        settle(queue, last, item->place);
    item->place = 0;
}

int64_t work_queue_next_ms(const struct work_queue *queue)
{
    return queue->count ? queue->heap[1]->due_ms : INT64_MAX;
}

void *work_queue_take(struct work_queue *queue, int64_t now_ms)
{
    if (!queue->count || queue->heap[1]->due_ms > now_ms)
        return NULL;
    struct work_item *item = queue->heap[1];
    work_queue_remove(queue, item);
    return item->owner;
}

size_t work_queue_count_due(const struct work_queue *queue, int64_t now_ms)
{
    size_t count = 0;
    for (size_t place = 1; place <= queue->count; place++)
        count += queue->heap[place]->due_ms <= now_ms;
    return count;
}

void work_queue_free(struct work_queue *queue)
{
    free(queue->heap);
    *queue = (struct work_queue){ 0 };
}
