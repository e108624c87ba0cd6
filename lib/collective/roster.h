/* The gang's folder: who has come, who has left, and the names of their files. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Every file belongs to one rank, and is named KIND-RANK. */
enum roster_file {
    FILE_PRESENT,
    FILE_LEFT,
    FILE_DRAFT,
    FILE_OUTBOX,
    FILE_PROBE,
    FILE_SOCKET,
    FILE_MEMORY,
    FILE_PORT
};

/* The caller frees the result. */
char *roster_path(const char *folder, enum roster_file kind, int rank);

/* Makes a new file, open for reading and writing with `flags` besides. -1 and errno on failure. */
int roster_create(const char *folder, enum roster_file kind, int rank, int flags);
int roster_open(const char *folder, enum roster_file kind, int rank, int flags);
bool roster_rename(const char *folder, enum roster_file from, enum roster_file to, int rank);
void roster_remove(const char *folder, enum roster_file kind, int rank);

/* Makes the folder and claims the rank. LS_PEER if it was claimed before. */
LS_MUST_USE ls_status roster_join(const char *folder, int rank, struct ls_error *err);

/* Only after a successful join. The last rank removes the gang's files, and the folder if it is empty. */
void roster_leave(const char *folder, int rank);
