#include "cli/local/display.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"

enum { PLAIN_EVERY_MS = 5000 };

void display_clear(struct display *display)
{
    if (display->drawn)
        fputs("\r\033[K", stderr);
    display->drawn = false;
}

void display_progress(struct display *display, const struct run_progress *progress)
{
    struct winsize window = { 0 };
    bool terminal = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0;
    int64_t now_ms = clock_monotonic_ms();
    if (!terminal &&
        (!progress->step || (display->printed_ms && now_ms < display->printed_ms + PLAIN_EVERY_MS)))
        return;
    display->printed_ms = now_ms;
    struct text line = { 0 };
    text_printf(&line, "%-10s", progress->activity);
    if (progress->step)
        text_printf(&line, "  step %" PRId64 "/%" PRId64 "  epoch %.1f", progress->step,
                    progress->total_steps, progress->epoch);
    if (progress->has_loss)
        text_printf(&line, "  loss %.4g  %.0f samples/s", progress->loss, progress->samples_per_second);
    if (terminal) /* A line that wraps cannot be redrawn. */
        fprintf(stderr, "\r%.*s\033[K", window.ws_col ? window.ws_col - 1 : 79, line.data);
    else
        fprintf(stderr, "%s\n", line.data);
    display->drawn = terminal;
    text_free(&line);
}

void display_notice(struct display *display, const char *reason, const char *message)
{
    char *line = text_format("%s%s%s\n", reason, *message ? ": " : "", message);
    text_disarm(line);
    display_output(display, line);
    free(line);
}

void display_output(struct display *display, const char *output)
{
    display_clear(display);
    fputs(output, stderr);
}
