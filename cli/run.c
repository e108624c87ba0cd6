#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/random.h"
#include "cli/command.h"
#include "cli/database.h"
#include "cli/local/supervisor.h"
#include "cli/manifest_file.h"

/* Gives the manifest what the API server would. */
static void admit(cJSON *manifest)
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
}

static ls_status register_run(struct database *database, const struct run *run, char **url,
                              struct ls_error *err)
{
    char password[49];
    random_hex(password, sizeof password);
    cJSON *record = run_record(run);
    ls_status rc = store_put_run(database_store(database), record, err);
    cJSON_Delete(record);
    if (rc == LS_OK)
        rc = store_grant_run(database_store(database), run->uid, password, err);
    return rc == LS_OK ? store_run_url(database_url(database), run->uid, password, url, err) : rc;
}

/* LS_OK once the run has ended, however it ended. */
static ls_status execute(struct run *run, const char *data_folder, struct ls_error *err)
{
    char *home = NULL, *url = NULL;
    struct database *database = NULL;
    struct journal *journal = NULL;
    ls_status rc = home_folder(&home, err);
    if (rc == LS_OK)
        rc = database_open(&database, err);
    supervisor_claim_signals();
    if (rc == LS_OK)
        rc = register_run(database, run, &url, err);
    if (rc == LS_OK)
        rc = journal_start(database_store(database), run->uid, &journal, err);
    if (rc == LS_OK) {
        struct member_setup setup = {
            .run = run, .volume = home, .data_folder = data_folder, .database_url = url
        };
        supervisor_run(run, &setup, journal);
        if (journal_finish(journal, err) != LS_OK ||
            store_revoke_run(database_store(database), run->uid, err) != LS_OK)
            fprintf(stderr, "warning: the database may lack the end of this run: %s\n", err->text);
    }
    database_close(database);
    free(url);
    free(home);
    return rc;
}

static void print_json(const struct run *run)
{
    const struct run_status *status = &run->status;
    const struct run_result *result = &status->result;
    cJSON *summary = cJSON_CreateObject();
    json_set_string(summary, "name", run->name);
    json_set_string(summary, "uid", run->uid);
    json_set_string(summary, "phase", run_phase_names[status->phase]);
    json_set_string(summary, "reason", status->reason);
    json_set_string(summary, "message", status->message);
    json_set_number(summary, "attempts", status->attempt + 1);
    json_set_number(summary, "steps", (double)result->step);
    json_set_number(summary, "samples", (double)result->samples);
    json_set_number(summary, "trainSeconds", result->train_seconds);
    json_set_number(summary, "samplesPerSecond",
                    result->train_seconds > 0 ? (double)result->samples / result->train_seconds : 0);
    json_set(summary, "secondsToGoal",
             result->seconds_to_goal > 0 ? cJSON_CreateNumber(result->seconds_to_goal) : cJSON_CreateNull());
    cJSON *metrics = json_set(summary, "metrics", cJSON_CreateObject());
    for (size_t i = 0; i < result->metric_count; i++)
        cJSON_AddNumberToObject(metrics, result->metrics[i].name, result->metrics[i].value);
    json_set(summary, "checkpoint",
             *result->checkpoint ? cJSON_CreateString(result->checkpoint) : cJSON_CreateNull());
    char *text = json_print(summary);
    puts(text);
    free(text);
    cJSON_Delete(summary);
}

static void print_summary(const struct run *run)
{
    const struct run_result *result = &run->status.result;
    printf("%s succeeded: %s\n", run->name, run->status.message);
    for (const struct run_metric *metric = result->metrics; metric < result->metrics + result->metric_count;
         metric++)
        if (!text_starts_with(metric->name, "time/") && !text_equal(metric->name, "samples_per_second"))
            printf("  %-20s %.6g\n", metric->name, metric->value);
    if (result->train_seconds > 0)
        printf("  %-20s %.0f\n", "samples a second", (double)result->samples / result->train_seconds);
    printf("  %-20s %s\n  %-20s %s\n", "uid", run->uid, "checkpoint", result->checkpoint);
}

static ls_status conclude(const struct run *run, bool as_json, struct ls_error *err)
{
    const struct run_status *status = &run->status;
    if (as_json)
        print_json(run);
    else if (status->phase == PHASE_SUCCEEDED)
        print_summary(run);
    if (status->phase == PHASE_SUCCEEDED)
        return LS_OK;
    ls_error_set(err, "%s failed (%s): %s", run->name, status->reason, status->message);
    return text_equal(status->reason, "InvalidData") ? LS_INVALID : LS_IO;
}

static ls_status run_manifest(cJSON *manifest, const char *path, bool as_json, struct ls_error *err)
{
    struct run run;
    bool piped =
        text_equal(path, "-") || text_starts_with(path, "/dev/fd/") || text_equal(path, "/dev/stdin");
    char *parent = path_parent(piped ? "" : path), *data_folder = realpath(parent, NULL);
    admit(manifest);
    ls_status rc = run_open(&run, manifest, err);
    if (rc == LS_OK)
        rc = execute(&run, data_folder ? data_folder : parent, err);
    if (rc == LS_OK)
        rc = conclude(&run, as_json, err);
    run_close(&run);
    free(data_folder);
    free(parent);
    return rc;
}

static ls_status run_command(int argc, char **argv, struct ls_error *err)
{
    struct option_list changes = { 0 }, files = { 0 };
    bool as_json = false;
    const struct option_spec options[] = {
        { "set", .list = &changes },
        { "json", .flag = &as_json },
        { 0 },
    };
    cJSON *manifest = NULL;
    ls_status rc = options_parse(argc, argv, options, &files, err);
    if (rc == LS_OK)
        rc = manifest_file_read(&files, &changes, &manifest, err);
    if (rc == LS_OK)
        rc = run_manifest(manifest, files.items[0], as_json, err);
    cJSON_Delete(manifest);
    return rc;
}

const struct command command_run = {
    .name = "run",
    .summary = "train a manifest on this machine",
    .help = "Usage: lockstep run FILE [--set FIELD=VALUE]... [--json]\n\n"
            "Trains a TrainingRun with local processes in place of pods. Each time makes a new run.\n"
            "FILE is YAML or JSON; - is standard input. Relative data paths start at its folder.\n\n"
            "  --set FIELD=VALUE  change a field first; the value null removes it\n"
            "  --json             print the outcome as one JSON object\n\n"
            "Runs, logs and checkpoints are kept in $LOCKSTEP_HOME (default: ~/.local/share/lockstep).\n\n"
            "Example: lockstep run manifests/examples/fashion-mlp.yaml --set spec.workers=4\n",
    .run = run_command,
};
