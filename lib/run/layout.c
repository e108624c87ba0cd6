#include "run/layout.h"

#include <inttypes.h>

#include "base/text.h"

char *layout_run(const char *volume, const char *name, const char *uid)
{
    return text_format("%s/runs/%s/%s", volume, name, uid);
}

char *layout_attempt(const char *run_folder, int attempt)
{
    return text_format("%s/attempt-%d", run_folder, attempt);
}

char *layout_exchange(const char *run_folder, int attempt)
{
    return text_format("%s/attempt-%d/exchange", run_folder, attempt);
}

char *layout_checkpoint(const char *run_folder, int attempt, int64_t step)
{
    return text_format("%s/attempt-%d/step-%06" PRId64 ".h5", run_folder, attempt, step);
}
