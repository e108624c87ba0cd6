/* A folder that appears once it is whole, where there was nothing or an empty folder. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct draft_folder {
    char *target;
    char *home; /* The target if it exists, since it may be a mount point; else its parent. */
    char *path; /* Within `home`. */
    bool inside;
};

/* Finish it after a failure too. */
LS_MUST_USE ls_status draft_folder_open(struct draft_folder *draft, const char *target, struct ls_error *err);
/* Publishes it if `rc` is LS_OK, and else removes it. Where its entries have to be moved one by one, `last`
 * comes last. Returns the first failure. */
LS_MUST_USE ls_status draft_folder_finish(struct draft_folder *draft, const char *last, ls_status rc,
                                          struct ls_error *err);
