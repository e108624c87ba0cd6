/* The checkpoints in a run's folder. Beside each is a note of what differs between equal runs, such as times.
 */
#pragma once

#include "run/exit_record.h"

struct shelf_note {
    struct run_result result;
    double elapsed_seconds; /* Since the first step, over all attempts. */
    bool has_score;
    double score; /* On held-out rows; lower is better. */
    int64_t bytes;
    char checksum[72];
};

struct shelf_entry {
    int attempt;
    int64_t step;
    char *path;
};

/* Newest first: a later attempt outranks a higher step, which may be a left-over pod's. */
struct shelf {
    struct shelf_entry *entries;
    size_t count;
};

/* Those of attempts up to `last_attempt`. */
LS_MUST_USE ls_status shelf_list(struct shelf *shelf, const char *run_folder, int last_attempt,
                                 struct ls_error *err);
void shelf_free(struct shelf *shelf);

/* `path` is the checkpoint's. A note that is missing or damaged gives false, and zeros. */
bool shelf_read_note(const char *path, struct shelf_note *note);
LS_MUST_USE ls_status shelf_write_note(const char *path, const struct shelf_note *note, struct ls_error *err);

/* Removes a checkpoint and its note. */
bool shelf_remove(const char *path);
/* Renames it to end in .damaged, so that it is neither tried nor counted again. */
void shelf_set_aside(const char *path);

typedef void shelf_loss_handler(void *context, const struct shelf_entry *lost);

/* Removes what earlier attempts left behind when they were killed: exchange files and unfinished checkpoints.
 * `on_loss` hears of each checkpoint that something else has deleted. */
void shelf_sweep(const char *run_folder, int attempt, shelf_loss_handler *on_loss, void *context);
