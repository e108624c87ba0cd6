/* TCP connections between all ranks of a gang, for a protocol of the caller's own. */
#pragma once

#include "collective/collective.h"

enum { CONNECTIONS_PER_PAIR = 2 };

/* All ranks call it together, whatever the gang's transport. They use the gang's port, so a barrier must come
 * first, and prove that they know its secret. `purpose` keeps these connections apart from the gang's.
 *
 * `sockets` has a row for each rank, and this rank's own is -1. They do not block, and the caller closes
 * them. After a failure all are -1, and with LS_PEER *blamed_rank is set, to -1 if the wait was cancelled. */
LS_MUST_USE ls_status connections_open(const struct collective_config *gang, const char *purpose,
                                       int (*sockets)[CONNECTIONS_PER_PAIR], int *blamed_rank,
                                       struct ls_error *err);
