/* Things to do, each at its time. An item is queued at most once, for the earliest time asked. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Both start as { 0 }. An item lives inside its owner, which removes it before it goes. */
struct work_item {
    void *owner;
    int64_t due_ms;
    size_t place; /* In the heap, from 1; 0 when it is not queued. */
};

struct work_queue {
    struct work_item **heap;
    size_t count, capacity;
};

void work_queue_add(struct work_queue *queue, struct work_item *item, int64_t due_ms);
void work_queue_remove(struct work_queue *queue, struct work_item *item);
/* Removes the earliest item that is due and returns its owner, or NULL. */
void *work_queue_take(struct work_queue *queue, int64_t now_ms);
/* INT64_MAX when it is empty. */
int64_t work_queue_next_ms(const struct work_queue *queue);
size_t work_queue_count_due(const struct work_queue *queue, int64_t now_ms);
void work_queue_free(struct work_queue *queue);
