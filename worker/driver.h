/* One worker's training, from its first step to its checkpoint: when to evaluate, report, save and stop. */
#pragma once

#include "run/environment.h"
#include "worker/job.h"
#include "worker/reporter.h"

struct driver_setup {
    const struct job *job; /* With its inputs loaded. */
    const struct identity *identity;
    const cJSON *spec_document;
    struct reporter *reporter;
};

/* Keeps record->result current, also when it fails, and may set record->reason. */
LS_MUST_USE ls_status driver_train(const struct driver_setup *setup, struct exit_record *record,
                                   struct ls_error *err);
