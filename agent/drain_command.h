#pragma once

/* `lockstep-agent drain`, with "drain" as argv[0]. Returns the exit status. */
int drain_command(int argc, char **argv);
