#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"

static char program[64] = "lockstep";

void log_set_name(const char *name)
{
    TEXT_COPY(program, name);
}

__attribute__((format(printf, 2, 0))) static void write_line(const char *level, const char *format,
                                                             va_list args)
{
    char message[2048], time[CLOCK_TEXT_SIZE];
    vsnprintf(message, sizeof message, format, args);
    fprintf(stderr, "%s %s %s: %s\n", clock_format(time, clock_wall_ms(), 3), level, program, message);
}

#define DEFINE_LOG(function, level) \
    void function(const char *format, ...) \
    { \
        va_list args; \
        va_start(args, format); \
        write_line(level, format, args); \
        va_end(args); \
    }

DEFINE_LOG(log_info, "info")
DEFINE_LOG(log_warning, "warning")
DEFINE_LOG(log_error, "error")
