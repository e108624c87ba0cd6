/* Keeps the end of each worker's output in Postgres, since it goes with the pod. */
#pragma once

#include "operator/pass.h"

/* Starts the next read of this pod's output, if one is due: once its worker has exited, and when the pod is
 * `doomed` or leaving. It then follows what a worker prints as it saves. Returns false while the pod should
 * stay for that, which is for a few seconds at most. */
bool logs_keep(struct pass *pass, struct pod_state *pod, bool doomed);

/* Once Postgres is back: has the remaining pods read again, if some output found no room meanwhile. */
void logs_catch_up(struct tracked *tracked);

/* Adds a line, and drops whole lines from the start to stay within LOG_MOST_BYTES. */
void logs_add_line(struct text *tail, const char *line, size_t length);
enum { LOG_MOST_BYTES = 32 << 10 };
