/* A TrainingRun from a user's file. */
#pragma once

#include "base/json.h"
#include "base/options.h"

/* Reads the one file of `operands` ("-" is standard input), and then does manifest_file_change. The file may
 * hold other resources beside its one TrainingRun. Unless `files` is NULL, it gets the ConfigMap among them
 * that spec.files names, if there is one. The caller deletes both. */
LS_MUST_USE ls_status manifest_file_read(const struct option_list *operands,
                                         const struct option_list *changes, cJSON **out, cJSON **files,
                                         struct ls_error *err);

/* Applies each `FIELD=VALUE` of `changes`, and checks the result. */
LS_MUST_USE ls_status manifest_file_change(cJSON *manifest, const struct option_list *changes,
                                           struct ls_error *err);

/* Tells a manifest's path from a run's name, which a folder or a data file may share. */
bool manifest_file_is_likely(const char *path);

/* Writes a ConfigMap's entries into `folder`, as executable files. */
LS_MUST_USE ls_status manifest_file_unpack(const cJSON *config_map, const char *folder, struct ls_error *err);
