/* MLflow's client copies artifacts straight onto the volume, and tells no server. So the agent looks. */
#pragma once

#include "agent/mlflow/ledger.h"

/* Hashes of the files that have been reported, ascending. Starts as { 0 }; free `hashes`. */
struct listing {
    uint64_t *hashes;
    size_t count;
};

/* Reports the new and changed files of the runs that this rank has used. Files beyond what a listing can
 * hold wait for the `last` look. Returns whether there is any such run. */
bool artifacts_look(struct listing *listing, const struct identity *identity, struct outbox *outbox,
                    bool last);
