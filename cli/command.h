/* The subcommands of `lockstep`. Each is defined in a file of its own. */
#pragma once

#include "base/options.h"

struct command {
    const char *name;
    const char *summary; /* One line, for the list of commands. */
    const char *help;    /* Usage, options and an example. NULL if `run` prints its own. */
    /* argv[0] is the command's name. main prints the error and turns the code into the exit status. */
    ls_status (*run)(int argc, char **argv, struct ls_error *err);
};

extern const struct command command_run, command_track, command_sync, command_validate, command_runs,
    command_metrics, command_compare, command_sweep, command_logs, command_sql, command_show, command_delete,
    command_reader, command_evaluate, command_predict, command_export, command_data, command_cp,
    command_bench, command_serve, command_graph;

/* Runs the one of `members` that argv[1] names, or lists them. argv[0] is the group's name. */
LS_MUST_USE ls_status command_group_run(const struct command *const *members, size_t count,
                                        const char *example, int argc, char **argv, struct ls_error *err);
