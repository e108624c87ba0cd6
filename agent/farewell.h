/* What an agent or a drain tells whoever started it. */
#pragma once

#include <stdint.h>

/* Writes {"undelivered": bytes} to $LOCKSTEP_EXIT_FILE, if that is set, with a "message" unless `cause` is
 * NULL. */
void farewell_write(int64_t undelivered_bytes, const char *cause);
