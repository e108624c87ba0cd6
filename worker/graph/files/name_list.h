/* A JSON array of names, of any length, read in bounded memory. */
#pragma once

#include <stdio.h>

#include "worker/graph/files/entities.h"

/* It must have exactly `count`, and no more are visited. A number stands for its digits. Errors name the
 * line, and those of `visit` are left as they are, which *visit_failed tells. */
LS_MUST_USE ls_status name_list_read(FILE *file, uint32_t count, name_visitor *visit, void *context,
                                     bool *visit_failed, struct ls_error *err);
