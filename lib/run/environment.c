#include "run/environment.h"

#include <stdio.h>
#include <stdlib.h>

#include "run/layout.h"

static void set_integer(cJSON *variables, const char *name, int value)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%d", value);
    json_set_string(variables, name, digits);
}

/* Frees `value`. */
static void set_owned(cJSON *variables, const char *name, char *value)
{
    json_set_string(variables, name, value);
    free(value);
}

bool environment_is_networked(const struct run *run)
{
    const char *strategy = run->spec.sync.strategy;
    return run->spec.custom || text_equal(run->spec.transport, "tcp") || text_equal(strategy, "asgd") ||
           text_equal(strategy, "downpour") || text_equal(strategy, "parameter-server") ||
           spec_is_graph(&run->spec.model);
}

cJSON *environment_for_agent(const struct run *run, int rank, const char *volume)
{
    cJSON *variables = cJSON_CreateObject();
    json_set_string(variables, ENV_RUN_UID, run->uid);
    json_set_string(variables, ENV_RUN_NAME, run->name);
    set_integer(variables, ENV_ATTEMPT, run->status.attempt);
    set_integer(variables, ENV_RANK, rank);
    set_integer(variables, ENV_WORKERS, run->spec.workers);
    set_owned(variables, ENV_RUN_DIR, layout_run(volume, run->name, run->uid));
    set_owned(variables, ENV_SAMPLE_SECONDS, text_format("%g", run->spec.sample_seconds));
    set_owned(variables, ENV_SPOOL_LIMIT_BYTES, text_format("%lld", (long long)run->spec.spool_limit_bytes));
    if (run->spec.custom)
        set_owned(variables, ENV_CHECKPOINT_DIR,
                  layout_own_checkpoints(json_string(variables, ENV_RUN_DIR, "")));
    if (json_bool(run->resolved, "podTemplate.spec.hostNetwork", false))
        set_integer(variables, ENV_HOST_NETWORK, 1);
    return variables;
}

/* Without the pod's settings, which the worker has no use for and a checkpoint must not carry. */
static char *print_worker_spec(const struct run *run)
{
    cJSON *spec = json_copy(run->resolved);
    cJSON_DeleteItemFromObjectCaseSensitive(spec, "podTemplate");
    cJSON_DeleteItemFromObjectCaseSensitive(spec, "resources");
    cJSON_DeleteItemFromObjectCaseSensitive(spec, "volume");
    cJSON_DeleteItemFromObjectCaseSensitive(spec, "env");
    cJSON_DeleteItemFromObjectCaseSensitive(spec, "metrics");
    const cJSON *memory = json_get(run->resolved, "resources.limits.memory");
    if (memory) /* It decides what is streamed. */
        json_set(spec, "resources.limits.memory", json_copy(memory));
    char *text = json_print(spec);
    cJSON_Delete(spec);
    return text;
}

/* What torch.distributed reads in a plain script, and what torchrun reads in place of its flags. */
static void add_torch_variables(cJSON *variables, const struct run *run, int rank,
                                const struct worker_site *site, int threads)
{
    int processes = run->spec.processes_per_worker;
    json_set_string(variables, "MASTER_ADDR", site->master_address);
    set_integer(variables, "MASTER_PORT", site->master_port);
    set_integer(variables, "RANK", rank);
    set_integer(variables, "WORLD_SIZE", run->spec.workers * processes);
    set_integer(variables, "LOCAL_RANK", 0);
    set_integer(variables, "LOCAL_WORLD_SIZE", processes);
    json_set_string(variables, "PET_MASTER_ADDR", site->master_address);
    set_integer(variables, "PET_MASTER_PORT", site->master_port);
    set_integer(variables, "PET_NNODES", run->spec.workers);
    set_integer(variables, "PET_NODE_RANK", rank);
    set_integer(variables, "PET_NPROC_PER_NODE", processes);
    set_integer(variables, "PYTHONUNBUFFERED", 1);
    if (threads) /* Or each process starts a thread for every core of the node. */
        set_integer(variables, "OMP_NUM_THREADS", LS_MAX(threads / processes, 1));
}

static void add_mlflow_variables(cJSON *variables)
{
    json_set_string(variables, "MLFLOW_TRACKING_URI", json_string(variables, ENV_METRICS_URL, NULL));
    /* The client would print links to pages that the agent does not have. */
    json_set_string(variables, "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true");
}

cJSON *environment_for_worker(const struct run *run, int rank, const struct worker_site *site)
{
    cJSON *variables = environment_for_agent(run, rank, site->volume);
    int threads = run->spec.threads ? run->spec.threads : site->threads;
    set_owned(variables, ENV_METRICS_URL, text_format("http://127.0.0.1:%d", site->metrics_port));
    json_set_string(variables, ENV_DATA_DIR, site->data_folder);
    if (site->cache_folder)
        json_set_string(variables, ENV_CACHE_DIR, site->cache_folder);
    else
        set_owned(variables, ENV_CACHE_DIR, layout_cache(site->volume));
    json_set_string(variables, ENV_EXIT_FILE, site->exit_file);
    if (site->exchange_folder)
        json_set_string(variables, ENV_EXCHANGE_DIR, site->exchange_folder);
    else
        set_owned(variables, ENV_EXCHANGE_DIR,
                  layout_exchange(json_string(variables, ENV_RUN_DIR, ""), run->status.attempt));
    if (environment_is_networked(run))
        set_owned(variables, ENV_GANG_NAME, text_format("%s/%d", run->uid, run->status.attempt));
    json_set_string(variables, ENV_GANG_ADDRESSES, site->addresses);
    if (threads)
        set_integer(variables, ENV_THREADS, threads);
    if (run->spec.custom) {
        json_set_string(variables, ENV_TRANSPORT, run->spec.volume.enabled ? run->spec.transport : "tcp");
        set_integer(variables, ENV_TIMEOUT, (int)(run->spec.sync_timeout_ms / 1000));
        add_torch_variables(variables, run, rank, site, threads);
        add_mlflow_variables(variables);
        return variables;
    }
    set_owned(variables, ENV_SPEC, print_worker_spec(run));
    /* Or OpenBLAS starts a thread for each of the node's cores before the worker can say how many it wants.
     */
    set_integer(variables, "OPENBLAS_NUM_THREADS", 1);
    return variables;
}

static ls_status read_integer(const char *name, int low, int high, int *out, struct ls_error *err)
{
    int64_t value;
    if (!text_to_integer(getenv(name), low, high, &value))
        return ls_fail(err, LS_INVALID, "%s must be a whole number from %d to %d", name, low, high);
    *out = (int)value;
    return LS_OK;
}

ls_status identity_read(struct identity *identity, struct ls_error *err)
{
    *identity = (struct identity){
        .run_uid = getenv(ENV_RUN_UID),
        .run_name = getenv(ENV_RUN_NAME),
        .run_folder = getenv(ENV_RUN_DIR),
    };
    if (!identity->run_uid || !identity->run_name || !identity->run_folder)
        return ls_fail(err, LS_INVALID,
                       ENV_RUN_UID ", " ENV_RUN_NAME " or " ENV_RUN_DIR
                                   " is not set: the operator and `lockstep run` start this program");
    ls_status rc = read_integer(ENV_ATTEMPT, 0, INT32_MAX, &identity->attempt, err);
    if (rc == LS_OK)
        rc = read_integer(ENV_WORKERS, 1, RUN_MOST_WORKERS, &identity->workers, err);
    if (rc == LS_OK)
        rc = read_integer(ENV_RANK, 0, identity->workers - 1, &identity->rank, err);
    return rc;
}
