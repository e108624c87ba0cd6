#include "worker/advice.h"

#include <stdlib.h>

#include "base/log.h"

enum { FEWEST_SECONDS = 2, FEWEST_STEPS = 10 }; /* The first steps are no guide. */

static const char *remedy(const struct job *job)
{
    if (collective_node(job->gang).size == job->workers)
        return "make sure that each worker has a core of its own, raise spec.training.batchSize, or use "
               "fewer workers";
    if (text_equal(job->spec->transport, "tcp"))
        return "raise spec.training.batchSize, or use fewer workers";
    return "set spec.sync.transport to tcp, keep the workers on one node, or raise spec.training.batchSize";
}

bool advise_on_slow_sync(const struct job *job, const struct meter *meter)
{
    const double *seconds = meter->run_seconds;
    double total = seconds[PART_DATA] + seconds[PART_COMPUTE] + seconds[PART_SYNC];
    if (job->workers == 1 || total < FEWEST_SECONDS || meter->result->step < FEWEST_STEPS ||
        seconds[PART_SYNC] <= total / 2)
        return false;
    char *message = text_format("sync takes %.0f%% of each step (%s); %s", 100 * seconds[PART_SYNC] / total,
                                collective_describe(job->gang), remedy(job));
    log_warning("%s", message);
    reporter_event(meter->reporter, "SlowSync", message);
    free(message);
    return true;
}
