#include "agent/drain_command.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/farewell.h"
#include "agent/spool/drain.h"
#include "base/files.h"
#include "base/log.h"
#include "base/options.h"
#include "run/environment.h"

static const char help[] =
    "Usage: lockstep-agent drain [--timeout SECONDS] RUN_FOLDER\n\n"
    "Delivers what a run's agents have left in their spools, with the run's login in $" ENV_DATABASE_URL ".\n"
    "Exits with 0 when nothing is left, and otherwise with 1.\n\n"
    "  --timeout SECONDS   how long to go on retrying; 60 by default\n";

int drain_command(int argc, char **argv)
{
    if (options_want_help(argc, argv)) {
        fputs(help, stdout);
        return 0;
    }
    int64_t timeout_seconds = 60, left_bytes;
    const struct option_spec options[] = {
        { .name = "timeout", .integer = &timeout_seconds, .high = INT32_MAX },
        { 0 },
    };
    struct option_list operands = { 0 };
    struct ls_error err;
    const char *url = getenv(ENV_DATABASE_URL);
    ls_status rc = options_parse(argc, argv, options, &operands, &err);
    if (rc == LS_OK && operands.count != 1)
        rc = ls_fail(&err, LS_INVALID, "drain takes one run's folder");
    if (rc == LS_OK && (!url || !*url))
        rc = ls_fail(&err, LS_INVALID, ENV_DATABASE_URL " is not set");
    if (rc != LS_OK) {
        log_error("%s", err.text);
        return ls_exit_status(rc);
    }
    if (!file_exists(operands.items[0])) /* No error: a run whose agents never started has none. */
        log_warning("there is no folder %s, and so nothing to deliver", operands.items[0]);
    rc = drain_run(operands.items[0], url, timeout_seconds * 1000, &left_bytes, &err);
    if (rc != LS_OK)
        log_error("%" PRId64 " bytes are still in the spool: %s", left_bytes, err.text);
    farewell_write(left_bytes, rc == LS_OK ? NULL : err.text);
    return rc != LS_OK;
}
