/* `lockstep evaluate` for a graph. */
#pragma once

#include "cli/graph_use.h"
#include "run/exit_record.h"

struct graph_evaluation {
    const char *folder; /* The checkpoint. */
    bool is_run;        /* Then its own splits are the filter, unless --known is given. */
    const char *data;
    struct data_source *source;
    const struct graph_options *options;
};

/* Says on standard error what was filtered and what was left out. */
LS_MUST_USE ls_status graph_evaluate(const struct graph_evaluation *request, struct run_result *figures,
                                     struct ls_error *err);
