/* A TrainingRun from a user's file. */
#pragma once

#include "base/json.h"
#include "base/options.h"

/* Reads the one file of `files` ("-" is standard input), applies each `FIELD=VALUE` of `changes`, and checks
 * the result. The file may hold other resources beside its one TrainingRun. The caller deletes *out. */
LS_MUST_USE ls_status manifest_file_read(const struct option_list *files, const struct option_list *changes,
                                         cJSON **out, struct ls_error *err);
