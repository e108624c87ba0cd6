#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "cli/command.h"
#include "cli/database.h"
#include "cli/local/ledger.h"
#include "cli/local/summary.h"
#include "cli/local/supervisor.h"
#include "cli/manifest_file.h"
#include "run/layout.h"
#include "run/manifest.h"
#include "store/query.h"

struct request {
    struct option_list operands, changes;
    bool as_json, resume;
    cJSON *resource, *files; /* The second is the ConfigMap that spec.files names, or NULL. */
    char *home;
    struct database *database;
};

static const char *data_folder_of(const cJSON *resource)
{
    const char *folder =
        cJSON_GetStringValue(json_member(json_get(resource, "metadata.annotations"), LEDGER_DATA_FOLDER));
    return folder ? folder : ".";
}

/* Gives a manifest what the API server would. */
static void admit(cJSON *manifest, const char *path)
{
    char uid[UUID_SIZE];
    random_uuid(uid);
    if (!json_get(manifest, "metadata.name")) {
        char *name = text_format("%.58s%.5s", json_string(manifest, "metadata.generateName", ""), uid);
        json_set_string(manifest, "metadata.name", name);
        free(name);
    }
    json_set_string(manifest, "metadata.uid", uid);
    json_set_string(manifest, "metadata.namespace", "local");
    json_set_time(manifest, "metadata.creationTimestamp", clock_wall_ms(), 3);

    bool piped =
        text_equal(path, "-") || text_starts_with(path, "/dev/fd/") || text_equal(path, "/dev/stdin");
    char *parent = path_parent(piped ? "" : path), *folder = realpath(parent, NULL);
    cJSON *annotations = json_set(manifest, "metadata.annotations", cJSON_CreateObject());
    json_set_member(annotations, LEDGER_DATA_FOLDER, cJSON_CreateString(folder ? folder : parent));
    free(folder);
    free(parent);
}

static ls_status load_earlier(const struct request *r, const char *reference, cJSON **earlier,
                              struct ls_error *err)
{
    bool is_uid =
        strlen(reference) == UUID_SIZE - 1 && strspn(reference, "0123456789abcdef-") == UUID_SIZE - 1;
    char *full = text_format("%s%s", is_uid || strchr(reference, '/') ? "" : "local/", reference);
    struct store_run stored;
    ls_status rc = store_find_run(database_store(r->database), full, &stored, err);
    free(full);
    if (rc != LS_OK)
        return rc;
    rc = ledger_load(r->home, stored.name, stored.uid, earlier, err);
    store_run_free(&stored);
    return rc;
}

/* Makes r->resource the run to continue, with the spec that the user has now. */
static ls_status find_resumed(struct request *r, struct ls_error *err)
{
    cJSON *earlier = NULL;
    ls_status rc =
        load_earlier(r, json_string(r->resource, "metadata.name", r->operands.items[0]), &earlier, err);
    if (rc == LS_OK && !r->resource) {
        r->resource = json_copy(earlier);
        rc = manifest_file_change(r->resource, &r->changes, err);
    }
    if (rc == LS_OK)
        rc = manifest_check_change(json_get(earlier, "spec"), json_get(r->resource, "spec"), err);
    if (rc != LS_OK) {
        cJSON_Delete(earlier);
        return ls_wrap(err, rc, "--resume");
    }
    json_set(earlier, "spec", json_copy(json_get(r->resource, "spec")));
    json_set_bool(earlier, "spec.suspend", false);
    cJSON_Delete(r->resource);
    r->resource = earlier;
    return LS_OK;
}

/* A ConfigMap's entries become files, which a resumed run finds again. The caller frees *folder. */
static ls_status prepare_work_folder(const struct request *r, const struct run *run, char **folder,
                                     struct ls_error *err)
{
    char *run_folder = layout_run(r->home, run->name, run->uid);
    *folder = path_resolve(run_folder, "files");
    free(run_folder);
    if (r->files)
        return manifest_file_unpack(r->files, *folder, err);
    if (!file_exists(*folder)) {
        free(*folder);
        *folder = memory_string(data_folder_of(run->resource));
    }
    return LS_OK;
}

static ls_status register_run(const struct request *r, const struct run *run, char **url,
                              struct ls_error *err)
{
    struct store *store = database_store(r->database);
    char password[49];
    random_hex(password, sizeof password);
    cJSON *record = run_record(run);
    ls_status rc = store_put_run(store, record, err);
    cJSON_Delete(record);
    if (rc == LS_OK)
        rc = ledger_save(r->home, run, err);
    if (rc == LS_OK)
        rc = store_grant_run(store, run->uid, password, err);
    return rc == LS_OK ? store_run_url(database_url(r->database), run->uid, password, url, err) : rc;
}

/* LS_OK once the run has ended, however it ended. */
static ls_status execute(const struct request *r, struct run *run, struct ls_error *err)
{
    struct store *store = database_store(r->database);
    char *url = NULL, *work_folder = NULL;
    struct journal *journal = NULL;
    bool recorded = false;
    int lock;
    supervisor_claim_signals();
    ls_status rc = ledger_claim(r->home, run, &lock, err);
    if (rc != LS_OK)
        return rc;
    rc = prepare_work_folder(r, run, &work_folder, err);
    if (rc == LS_OK)
        rc = register_run(r, run, &url, err);
    if (rc == LS_OK)
        rc = journal_start(store, run->uid, &journal, err);
    if (rc == LS_OK) {
        struct launch_setup setup = { run, r->home, data_folder_of(run->resource), work_folder,
                                      .database_url = url };
        supervisor_run(run, &setup, journal, r->resume);
        recorded = journal_finish(journal, err) == LS_OK && store_revoke_run(store, run->uid, err) == LS_OK;
        if (!recorded)
            fprintf(stderr, "warning: the next command will record this run's outcome: %s\n", err->text);
    }
    ledger_release(r->home, run->uid, lock, recorded);
    free(work_folder);
    free(url);
    return rc;
}

static ls_status prepare(struct request *r, struct ls_error *err)
{
    ls_status rc = LS_OK;
    const char *operand = r->operands.count == 1 ? r->operands.items[0] : NULL;
    bool names_a_run = r->resume && operand && !text_equal(operand, "-") && !manifest_file_is_likely(operand);
    if (!names_a_run)
        rc = manifest_file_read(&r->operands, &r->changes, &r->resource, &r->files, err);
    if (rc == LS_OK && r->resource && !json_get(r->resource, "spec.model") &&
        !json_get(r->resource, "spec.command"))
        rc = ls_fail(err, LS_INVALID,
                     "spec.command: is required locally, where there is no image to give an entry point");
    if (rc == LS_OK)
        rc = home_folder(&r->home, err);
    if (rc == LS_OK)
        rc = database_open(&r->database, err);
    if (rc == LS_OK && !r->resume)
        admit(r->resource, operand);
    return rc == LS_OK && r->resume ? find_resumed(r, err) : rc;
}

static ls_status run_command(int argc, char **argv, struct ls_error *err)
{
    struct request r = { 0 };
    struct run run = { 0 };
    const struct option_spec options[] = {
        { "set", .list = &r.changes },
        { "json", .flag = &r.as_json },
        { "resume", .flag = &r.resume },
        { 0 },
    };
    ls_status rc = options_parse(argc, argv, options, &r.operands, err);
    if (rc == LS_OK)
        rc = prepare(&r, err);
    if (rc == LS_OK)
        rc = run_open(&run, r.resource, err);
    if (rc == LS_OK && run.status.phase != PHASE_SUCCEEDED)
        rc = execute(&r, &run, err);
    database_close(r.database);
    if (rc == LS_OK)
        rc = summary_print(&run, r.as_json, err);
    run_close(&run);
    cJSON_Delete(r.resource);
    cJSON_Delete(r.files);
    free(r.home);
    return rc;
}

const struct command command_run = {
    .name = "run",
    .summary = "train a manifest on this machine",
    .help = "Usage: lockstep run FILE [--set FIELD=VALUE]... [--json]\n"
            "       lockstep run --resume FILE|RUN [--set FIELD=VALUE]... [--json]\n\n"
            "Trains a TrainingRun with local processes in place of pods. Each time makes a new run.\n"
            "FILE is YAML or JSON; - is standard input. Relative data paths start at its folder.\n\n"
            "  --set FIELD=VALUE  change a field first; the value null removes it\n"
            "  --json             print the outcome as one JSON object\n"
            "  --resume           continue the latest run of that name from its last checkpoint;\n"
            "                     spec.workers may change\n\n"
            "Runs, logs and checkpoints are kept in $LOCKSTEP_HOME (default: ~/.local/share/lockstep).\n\n"
            "Example: lockstep run manifests/examples/fashion-mlp.yaml --set spec.workers=4\n",
    .run = run_command,
};
