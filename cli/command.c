#include "cli/command.h"

#include <stdio.h>

#include "base/text.h"

ls_status command_group_run(const struct command *const *members, size_t count, const char *example, int argc,
                            char **argv, struct ls_error *err)
{
    for (size_t i = 0; argc > 1 && i < count; i++) {
        if (!text_equal(argv[1], members[i]->name))
            continue;
        if (!options_want_help(argc, argv))
            return members[i]->run(argc - 1, argv + 1, err);
        fputs(members[i]->help, stdout);
        return LS_OK;
    }
    if (!options_want_help(argc, argv))
        return ls_fail(err, LS_INVALID, "give one of the commands that `lockstep %s --help` lists", argv[0]);
    printf("Usage: lockstep %s COMMAND [ARGUMENTS]\n\n", argv[0]);
    for (size_t i = 0; i < count; i++)
        printf("  %-10s %s\n", members[i]->name, members[i]->summary);
    printf("\n`lockstep %s COMMAND --help` tells more.\n\nExample: lockstep %s %s\n", argv[0], argv[0],
           example);
    return LS_OK;
}
