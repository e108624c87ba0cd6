/* One worker's training, from its first step to its checkpoint: when to evaluate, report, save and stop. */
#pragma once

#include "run/environment.h"
#include "worker/checkpoint/resume.h"
#include "worker/job.h"
#include "worker/reporter.h"
#include "worker/stop.h"

struct driver_setup {
    struct job *job; /* With its inputs loaded. */
    const struct identity *identity;
    const cJSON *spec_document;
    struct reporter *reporter;
    const struct resume_point *point;
    struct stop_control *stop;
};

/* On success record->outcome is EXIT_DONE or EXIT_STOPPED. Keeps record->result current, also when it fails,
 * and may set record->reason. */
LS_MUST_USE ls_status driver_train(const struct driver_setup *setup, struct exit_record *record,
                                   struct ls_error *err);
