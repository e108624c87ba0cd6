/* What a local run shows on stderr: one line that is redrawn on a terminal, and a line now and then
 * elsewhere. */
#pragma once

#include "run/lifecycle.h"

struct display {
    bool drawn; /* The cursor is at the end of a progress line. */
    int64_t printed_ms;
};

void display_progress(struct display *display, const struct run_progress *progress);
void display_notice(struct display *display, const char *reason, const char *message);
/* A user's own trainer's, as it came. */
void display_output(struct display *display, const char *output);
void display_clear(struct display *display);
