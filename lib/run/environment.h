/* What a worker and its agent are told, and where they put things. */
#pragma once

#include "run/run.h"

/* Both get these. */
#define ENV_RUN_UID "LOCKSTEP_RUN_UID"
#define ENV_RUN_NAME "LOCKSTEP_RUN_NAME"
#define ENV_ATTEMPT "LOCKSTEP_ATTEMPT"
#define ENV_RANK "LOCKSTEP_RANK"
#define ENV_WORKERS "LOCKSTEP_WORKERS"
#define ENV_RUN_DIR "LOCKSTEP_RUN_DIR"
#define ENV_SAMPLE_SECONDS "LOCKSTEP_SAMPLE_SECONDS"
#define ENV_SPOOL_LIMIT_BYTES "LOCKSTEP_SPOOL_LIMIT_BYTES"

/* The worker alone gets these. In a pod the agent finds it by ENV_METRICS_URL. */
#define ENV_METRICS_URL "LOCKSTEP_METRICS_URL"
#define ENV_SPEC "LOCKSTEP_SPEC"
#define ENV_DATA_DIR "LOCKSTEP_DATA_DIR"
#define ENV_EXCHANGE_DIR "LOCKSTEP_EXCHANGE_DIR"
#define ENV_EXIT_FILE "LOCKSTEP_EXIT_FILE"
#define ENV_THREADS "LOCKSTEP_THREADS"
#define ENV_CACHE_DIR "LOCKSTEP_CACHE_DIR"
/* Users set these, for a worker or a command. */
#define ENV_CACHE_SIZE "LOCKSTEP_CACHE_SIZE"
#define ENV_FETCH_PATIENCE "LOCKSTEP_FETCH_PATIENCE_SECONDS"
/* For tcp. The secret is set by whoever starts the worker. Without addresses, the ranks meet on loopback. */
#define ENV_GANG_SECRET "LOCKSTEP_GANG_SECRET"
#define ENV_GANG_NAME "LOCKSTEP_GANG_NAME"
#define ENV_GANG_ADDRESSES "LOCKSTEP_GANG_ADDRESSES"
enum { GANG_SECRET_SIZE = 65 };

/* For a user's own trainer. The agent makes this folder, which all attempts share. */
#define ENV_CHECKPOINT_DIR "LOCKSTEP_CHECKPOINT_DIR"
#define ENV_TRANSPORT "LOCKSTEP_TRANSPORT"
#define ENV_TIMEOUT "LOCKSTEP_TIMEOUT_SECONDS"

/* The agent alone gets this, from whoever starts it: a libpq connection string for the run's own role. */
#define ENV_DATABASE_URL "LOCKSTEP_DATABASE_URL"

/* For the agent, all optional: whether the pod's network is the node's, and what to record as provenance. */
#define ENV_HOST_NETWORK "LOCKSTEP_HOST_NETWORK"
#define ENV_NODE "LOCKSTEP_NODE"
#define ENV_IMAGE "LOCKSTEP_IMAGE"

#define POD_VOLUME "/lockstep"
enum { POD_METRICS_PORT = 7570, POD_STATUS_PORT = 7571, POD_GANG_PORT = 7572, POD_MASTER_PORT = 29500 };

/* What differs between a pod and a local process. */
struct worker_site {
    const char *volume;       /* Runs keep their folders under it. */
    const char *data_folder;  /* Where relative data paths start. */
    const char *cache_folder; /* NULL keeps the cache on the volume. */
    const char *exit_file;
    const char *exchange_folder; /* NULL keeps the exchange in the attempt's folder. */
    const char *addresses;       /* For ENV_GANG_ADDRESSES, or NULL. */
    const char *master_address;  /* For a user's own trainer: rank 0's host, and a free port there. */
    int master_port;
    int metrics_port;
    int threads; /* 0 leaves it to the worker. */
};

/* Whether its workers connect to each other, and so need addresses and a secret. */
bool environment_is_networked(const struct run *run);

/* Names and values for `rank` of run->status.attempt, as an object that the caller deletes. Values are
 * literal: Kubernetes needs each `$` doubled. The caller adds spec.env after them. */
cJSON *environment_for_agent(const struct run *run, int rank, const char *volume);
cJSON *environment_for_worker(const struct run *run, int rank, const struct worker_site *site);

/* Who this process is, read back from those variables. Strings are borrowed from the environment. */
struct identity {
    const char *run_uid, *run_name, *run_folder;
    int attempt, rank, workers;
};
LS_MUST_USE ls_status identity_read(struct identity *identity, struct ls_error *err);
