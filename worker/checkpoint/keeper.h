/* A worker's part in checkpoints: when one is due, taking it with the gang, and handing it to rank 0's saver.
 */
#pragma once

#include "worker/checkpoint/saver.h"
#include "worker/checkpoint/snapshot.h"

struct keeper {
    const struct job *job;
    const cJSON *spec_document;
    struct reporter *reporter;
    struct snapshot snapshot;
    struct saver *saver; /* On rank 0. */
    int64_t due_ms;
};

/* The caller sets the first three fields. Free it also after a failure. */
LS_MUST_USE ls_status keeper_init(struct keeper *keeper, struct trainer *trainer,
                                  const struct identity *identity, struct ls_error *err);
/* Lets a checkpoint that is being written finish, and puts its path into `result`. */
void keeper_free(struct keeper *keeper, struct run_result *result);

/* This rank's vote on saving because of the time. Only rank 0 ever wants to, so ranks need not share a clock.
 */
bool keeper_wants(struct keeper *keeper);

enum save_kind {
    SAVE_PERIODIC, /* Written beside training, which goes on if that fails. */
    SAVE_TO_STOP,
    SAVE_FINAL, /* The model alone. */
};

/* All ranks call it together. `result` gets the path of the latest checkpoint that is known to be written. */
LS_MUST_USE ls_status keeper_save(struct keeper *keeper, enum save_kind kind, const struct shelf_note *note,
                                  struct run_result *result, struct ls_error *err);
