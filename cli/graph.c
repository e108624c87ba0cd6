#include "cli/graph.h"

static const struct command *const subcommands[] = {
    &command_graph_import,
    &command_graph_export,
};

static ls_status run_graph(int argc, char **argv, struct ls_error *err)
{
    return command_group_run(subcommands, LS_COUNT(subcommands), "export umls --output vectors.tsv", argc,
                             argv, err);
}

const struct command command_graph = { .name = "graph",
                                       .summary = "bring graphs in, and their vectors out",
                                       .run = run_graph };
