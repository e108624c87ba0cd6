#include "cli/command.h"
#include "cli/database.h"
#include "cli/printer.h"

struct metrics_request {
    const char *run;
    struct option_list names;
    bool points;
    enum printer_format format;
};

static ls_status print_metrics(struct store *store, const struct metrics_request *request,
                               struct ls_error *err)
{
    struct store_run run;
    ls_status rc = store_find_run(store, request->run, &run, err);
    if (rc != LS_OK)
        return rc;
    cJSON *names = cJSON_CreateStringArray(request->names.items, (int)request->names.count);
    struct printer *printer = printer_new(request->format);
    struct store_sink sink = printer_sink(printer);
    if (request->points || request->names.count > 0)
        rc = store_list_points(store, run.uid, names, &sink, err);
    else
        rc = store_list_series(store, run.uid, &sink, err);
    if (printer_finish(printer) == 0 && rc == LS_OK && request->names.count > 0)
        rc = ls_fail(err, LS_INVALID, "%s has no metric \"%s\": without --name, its metrics are listed",
                     run.name, request->names.items[0]);
    cJSON_Delete(names);
    store_run_free(&run);
    return rc;
}

static ls_status run_metrics(int argc, char **argv, struct ls_error *err)
{
    bool json = false, csv = false;
    struct metrics_request request = { 0 };
    struct option_list operands = { 0 };
    const struct option_spec options[] = {
        { .name = "json", .flag = &json },
        { .name = "csv", .flag = &csv },
        { .name = "name", .list = &request.names },
        { .name = "points", .flag = &request.points },
        { 0 },
    };
    struct database *database = NULL;
    ls_status rc = options_parse(argc, argv, options, &operands, err);
    if (rc == LS_OK && operands.count != 1)
        rc = ls_fail(err, LS_INVALID, "give one run, as a UID or [namespace/]name");
    request.run = operands.items[0];
    if (rc == LS_OK)
        rc = printer_choose(json, csv, &request.format, err);
    if (rc == LS_OK)
        rc = database_open(&database, err);
    if (rc == LS_OK)
        rc = print_metrics(database_store(database), &request, err);
    database_close(database);
    return rc;
}

const struct command command_metrics = {
    .name = "metrics",
    .summary = "Show the scalars of a run",
    .help = "Usage: lockstep metrics RUN [--name METRIC]... [--points] [--json | --csv]\n\n"
            "Shows the last, least and greatest value of each scalar, for each rank.\n"
            "RUN is a UID or [namespace/]name, which means the latest run of that name.\n"
            "`lockstep show` has its params, tags, artifacts and provenance.\n\n"
            "  --name METRIC   print every point of this scalar; may be repeated\n"
            "  --points        print every point of every scalar\n"
            "  --json, --csv   print in that format\n\n"
            "Example:\n"
            "  lockstep metrics fashion-mlp --name test/accuracy --csv\n",
    .run = run_metrics,
};
