/* A stable sort in linear time, for keys that are mostly hashes. */
#pragma once

#include "worker/graph/schema.h"

struct keyed {
    uint64_t key;
    union {
        struct edge edge;
        uint32_t index;
    };
};

/* `spare` has room for as many. */
void key_sort(struct keyed *items, struct keyed *spare, size_t count);
