#include "worker/checkpoint/saver.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "run/layout.h"
#include "worker/background.h"

struct saver {
    const struct job *job;
    const struct identity *identity;
    struct reporter *reporter;
    struct background *background;
    struct checkpoint checkpoint;
    struct shelf_note note;
    char *path; /* NULL when there is nothing to finish. */
    bool failing;
};

static cJSON *reference_to(const char *path, int64_t step)
{
    cJSON *reference = cJSON_CreateObject();
    json_set_number(reference, "step", (double)step);
    json_set_string(reference, "path", path);
    return reference;
}

void saver_report(struct reporter *reporter, const char *path, const struct shelf_note *note)
{
    cJSON *reference = reference_to(path, note->result.step);
    json_set_number(reference, "bytes", (double)note->bytes);
    json_set_string(reference, "checksum", note->checksum);
    reporter_post(reporter, "/v1/checkpoints", reference);
}

void saver_report_removal(struct reporter *reporter, const struct shelf_entry *entry)
{
    cJSON *reference = reference_to(entry->path, entry->step);
    json_set_bool(reference, "removed", true);
    reporter_post(reporter, "/v1/checkpoints", reference);
}

static size_t best_of(const struct shelf *shelf)
{
    size_t best = 0;
    double lowest = INFINITY;
    for (size_t i = 0; i < shelf->count; i++) {
        struct shelf_note note;
        if (shelf_read_note(shelf->entries[i].path, &note) && note.has_score && note.score < lowest) {
            lowest = note.score;
            best = i;
        }
    }
    return best;
}

static void thin_out(const struct saver *s)
{
    struct shelf shelf;
    size_t keep = s->job->spec->checkpoint.keep;
    if (shelf_list(&shelf, s->identity->run_folder, s->identity->attempt, &(struct ls_error){ 0 }) == LS_OK &&
        shelf.count > keep) {
        size_t best = best_of(&shelf);
        for (size_t i = keep; i < shelf.count; i++)
            if (i != best && shelf_remove(shelf.entries[i].path))
                saver_report_removal(s->reporter, &shelf.entries[i]);
    }
    shelf_free(&shelf);
}

/* A pod that was given up for lost may still be running. */
static ls_status check_not_superseded(const struct identity *identity, struct ls_error *err)
{
    glob_t found;
    ls_status rc = folder_find(identity->run_folder, "attempt-*", &found, err);
    for (size_t i = 0; rc == LS_OK && i < found.gl_pathc; i++)
        if (layout_parse_attempt(found.gl_pathv[i]) > identity->attempt)
            rc = ls_fail(err, LS_PEER, "a later attempt has taken over");
    globfree(&found);
    return rc;
}

static ls_status publish(struct saver *s, struct ls_error *err)
{
    char *draft = text_format("%s.draft", s->path);
    struct checkpoint_file file;
    ls_status rc = checkpoint_write(&s->checkpoint, draft, &file, s->job->ticks, err);
    if (rc == LS_OK) {
        s->note.bytes = file.bytes;
        TEXT_COPY(s->note.checksum, file.checksum);
        /* A later attempt starts from here, and would leave a gap in the curves for whatever is still queued.
         */
        reporter_flush(s->reporter);
        rc = check_not_superseded(s->identity, err);
    }
    if (rc == LS_OK)
        rc = shelf_write_note(s->path, &s->note, err);
    if (rc == LS_OK)
        rc = file_publish_draft(draft, s->path, err);
    if (rc != LS_OK) {
        shelf_remove(s->path);
        unlink(draft);
    }
    free(draft);
    return rc;
}

static ls_status save(void *context, size_t number, struct ls_error *err)
{
    struct saver *s = context;
    double began = clock_monotonic_seconds();
    (void)number;
    ls_status rc = publish(s, err);
    if (rc == LS_OK) {
        log_info("saved %s in %.3f s", s->path, clock_monotonic_seconds() - began);
        reporter_scalar(s->reporter, "time/checkpoint_write", s->checkpoint.step,
                        clock_monotonic_seconds() - began);
        saver_report(s->reporter, s->path, &s->note);
        thin_out(s);
    } else if (rc != LS_PEER) {
        rc = ls_wrap(err, LS_IO, "save the checkpoint %s", s->path);
        log_warning("%s", err->text);
        if (!s->failing)
            reporter_event(s->reporter, "CheckpointFailed", err->text);
    }
    s->failing = rc != LS_OK;
    return rc;
}

ls_status saver_new(const struct job *job, const struct identity *identity, struct reporter *reporter,
                    struct saver **out, struct ls_error *err)
{
    struct saver *s = memory_new(1, sizeof *s);
    *s = (struct saver){ .job = job, .identity = identity, .reporter = reporter };
    ls_status rc = background_start(save, s, &s->background, err);
    if (rc == LS_OK)
        *out = s;
    else
        free(s);
    return rc;
}

static void forget(struct saver *s)
{
    cJSON_Delete(s->checkpoint.description);
    cJSON_Delete(s->checkpoint.numbers);
    s->checkpoint = (struct checkpoint){ 0 };
    free(s->path);
    s->path = NULL;
}

void saver_free(struct saver *saver)
{
    if (!saver)
        return;
    background_stop(saver->background);
    forget(saver);
    free(saver);
}

void saver_begin(struct saver *saver, const struct checkpoint *checkpoint, const struct shelf_note *note)
{
    saver->checkpoint = *checkpoint;
    saver->note = *note;
    saver->path = layout_checkpoint(saver->identity->run_folder, saver->identity->attempt, checkpoint->step);
    background_add(saver->background);
}

bool saver_is_busy(struct saver *saver)
{
    return saver->path && background_is_busy(saver->background);
}

ls_status saver_finish(struct saver *saver, struct run_result *result, struct ls_error *err)
{
    if (!saver->path)
        return LS_OK;
    ls_status rc = background_finish(saver->background, err);
    if (rc == LS_OK)
        TEXT_COPY(result->checkpoint, saver->path);
    forget(saver);
    return rc;
}
