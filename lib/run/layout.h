/* Folders on the volume. An attempt writes only under its own. The caller frees each path.
 *
 *   runs/NAME/UID/attempt-N/exchange/         all-reduce files, removed at the end
 *   runs/NAME/UID/attempt-N/step-000123.h5    checkpoints
 */
#pragma once

#include <stdint.h>

char *layout_run(const char *volume, const char *name, const char *uid);
char *layout_attempt(const char *run_folder, int attempt);
char *layout_exchange(const char *run_folder, int attempt);
char *layout_checkpoint(const char *run_folder, int attempt, int64_t step);
