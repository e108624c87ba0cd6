/* The subcommands of `lockstep graph`. */
#pragma once

#include "cli/command.h"

extern const struct command command_graph_import, command_graph_export, command_graph_convert;
