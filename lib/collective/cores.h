/* How a waiting rank treats the processor. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

/* How long to spin before sleeping, if `ranks` may share this process's CPU quota. */
double cores_spin_seconds(int ranks);

/* The kernel can leave two ranks that hand over to each other on one core for long, beside an idle one. This
 * moves the thread to a core that is not `taken`, and then allows the same cores as before. It does nothing
 * before *next_move_ms, which it advances. */
bool cores_leave(const cpu_set_t *taken, int64_t *next_move_ms);
