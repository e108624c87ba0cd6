/* LIBSVM text: `label [qid:N] index:value ... [# comment]` on each line. */
#pragma once

#include "worker/data/column_buffer.h"
#include "worker/data/input.h"

bool libsvm_recognise(const struct input *in);
/* line[length] is LF. Sets *label and adds a row to `features`, unless the line is blank or a comment. */
LS_MUST_USE ls_status libsvm_parse_line(const char *line, size_t length, bool needs_label, float *label,
                                        struct column_buffer *features, struct ls_error *err);
