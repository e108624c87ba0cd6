/* Rank 0's writing of checkpoints: beside training, published by rename, reported, and thinned out. */
#pragma once

#include "run/environment.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/checkpoint/shelf.h"
#include "worker/reporter.h"

struct saver;

/* The arguments must outlive it. */
LS_MUST_USE ls_status saver_new(const struct job *job, const struct identity *identity,
                                struct reporter *reporter, struct saver **out, struct ls_error *err);
void saver_free(struct saver *saver); /* Accepts NULL. */

/* Call it when none is being written. It takes the checkpoint's documents over, and reads its arrays until
 * saver_finish. */
void saver_begin(struct saver *saver, const struct checkpoint *checkpoint, const struct shelf_note *note);
bool saver_is_busy(struct saver *saver);
/* Waits for the one being written, if any, and puts its path into `result`. A failure has become an Event
 * too. LS_PEER means that a later attempt has taken over. */
LS_MUST_USE ls_status saver_finish(struct saver *saver, struct run_result *result, struct ls_error *err);

/* Tells the database of a checkpoint. Telling it twice is harmless. */
void saver_report(struct reporter *reporter, const char *path, const struct shelf_note *note);
void saver_report_removal(struct reporter *reporter, const struct shelf_entry *entry);
