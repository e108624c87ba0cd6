/* The part of a node's shared memory that holds its barrier. */
#pragma once

#include <sched.h>

#include "collective/node.h"

enum { LINE_PAIR = 128 }; /* Processors fetch cache lines in pairs, so writers stay this far apart. */

struct member {
    _Alignas(LINE_PAIR) atomic_uint barriers; /* How many it has entered. Read only in a long wait. */
    _Atomic struct standing standing;
    _Alignas(LINE_PAIR) atomic_int cpu; /* Where it last ran. Seldom written, so cheap to read. */
    cpu_set_t affinity;
};

struct control {
    _Alignas(LINE_PAIR) atomic_uint arrivals; /* Over all barriers and members. Sleepers wait on it. */
    atomic_uint sleepers;
    struct member members[];
};

/* Decides how this rank waits, once every member has filled in its affinity. */
void node_choose_waiting(struct node *node);
