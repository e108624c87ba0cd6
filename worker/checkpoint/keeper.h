/* A worker's part in checkpoints and snapshots: when one is due, taking it with the gang, and handing it to
 * rank 0's savers. */
#pragma once

#include "worker/checkpoint/saver.h"

struct keeper {
    const struct steward_setup *setup;
    struct steward *steward;
    struct saver *checkpoints, *snapshots; /* On rank 0; the second only with offline evaluation. */
    int64_t due_ms;
};

/* Free it also after a failure. */
LS_MUST_USE ls_status keeper_init(struct keeper *keeper, const struct steward_setup *setup,
                                  struct steward *steward, struct ls_error *err);
/* Lets what is being written finish, and puts the checkpoint's path into `result`. */
void keeper_free(struct keeper *keeper, struct run_result *result);

/* This rank's vote on saving because of the time. Only rank 0 ever wants to, so ranks need not share a clock.
 */
bool keeper_wants(struct keeper *keeper);

/* All ranks call it together. On rank 0, `result` gets the path of the latest checkpoint that is known to be
 * written. */
LS_MUST_USE ls_status keeper_save(struct keeper *keeper, enum save_kind kind, const struct shelf_note *note,
                                  struct run_result *result, struct ls_error *err);
