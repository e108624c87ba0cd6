/* Log lines on stderr: time, level, program, message. Safe from any thread. */
#pragma once

#include "base/error.h"

/* Names this program in its lines. Call it before any thread starts. */
void log_set_name(const char *name);

void log_info(const char *format, ...) LS_PRINTF(1);
void log_warning(const char *format, ...) LS_PRINTF(1);
void log_error(const char *format, ...) LS_PRINTF(1);
