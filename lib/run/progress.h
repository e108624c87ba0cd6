/* What a worker is doing. It posts this to its agent, and the agent serves it at /status. */
#pragma once

#include "base/json.h"

struct run_progress {
    char activity[16]; /* starting, loading, training, evaluating or saving; "" before the first report. */
    int64_t step, total_steps; /* total_steps is 0 when it is not known. */
    double epoch;
    bool has_loss;
    double loss;
    double samples_per_second;
    int awaited_rank;              /* Or -1. */
    int64_t ticks;                 /* Changes whenever the worker gets anything done. */
    double seconds_since_progress; /* Set by the agent: since `ticks` last changed. */
};

void progress_read(struct run_progress *progress, const cJSON *document);
cJSON *progress_write(const struct run_progress *progress);
