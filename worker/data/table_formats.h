/* Which reader a file needs. */
#pragma once

#include "worker/data/reader.h"

/* By `name`, or by the content if that is NULL. Files that are plainly something else are named as such. */
LS_MUST_USE ls_status table_choose_format(const char *name, const struct input *in,
                                          const struct reader_ops **out, struct ls_error *err);
