/* Opening and closing, from the variables of run/environment.h. */
#include "client/api/handle.h"

#include <stdlib.h>

#include "run/environment.h"

enum { DEFAULT_TIMEOUT_SECONDS = 600, MOST_TIMEOUT_SECONDS = 86400 };

struct ls_error *handle_error(void)
{
    static _Thread_local struct ls_error latest;
    return &latest;
}

const char *lockstep_error(void)
{
    return handle_error()->text;
}

const char *lockstep_version(void)
{
    return LOCKSTEP_VERSION;
}

/* A variable that is not set leaves *value alone. */
static ls_status read_setting(const char *name, int64_t low, int64_t high, int *value, struct ls_error *err)
{
    int64_t number = *value;
    const char *text = getenv(name);
    if (text ? !text_to_integer(text, low, high, &number) : number < low)
        return ls_fail(err, LS_INVALID, "%s must be a whole number from %d to %d", name, (int)low, (int)high);
    *value = (int)number;
    return LS_OK;
}

static ls_status read_config(struct collective_config *config, struct ls_error *err)
{
    int seconds = DEFAULT_TIMEOUT_SECONDS;
    const char *transport = getenv(ENV_TRANSPORT);
    ls_status rc = read_setting(ENV_TIMEOUT, 1, MOST_TIMEOUT_SECONDS, &seconds, err);
    *config = (struct collective_config){
        .rank = -1,
        .transport = transport ? transport : "volume",
        .folder = getenv(ENV_EXCHANGE_DIR),
        .open_timeout_ms = seconds * INT64_C(1000),
        .timeout_ms = seconds * INT64_C(1000),
        .addresses = getenv(ENV_GANG_ADDRESSES),
        .secret = getenv(ENV_GANG_SECRET),
        .name = getenv(ENV_GANG_NAME),
    };
    if (rc == LS_OK)
        rc = read_setting(ENV_WORKERS, 1, RUN_MOST_WORKERS, &config->size, err);
    if (rc == LS_OK)
        rc = read_setting(ENV_RANK, 0, config->size - 1, &config->rank, err);
    const char *processes = getenv("LOCAL_WORLD_SIZE");
    if (rc == LS_OK && processes && !text_equal(processes, "1"))
        return ls_fail(err, LS_INVALID,
                       "each worker is one rank here: raise workers, not processesPerWorker");
    return rc;
}

static ls_status join(lockstep *ls, void *unused, struct ls_error *err)
{
    (void)unused;
    struct collective_config config = { .size = 1, .transport = "volume" };
    bool in_run = getenv(ENV_WORKERS) || getenv(ENV_RANK);
    const char *agent_url = in_run ? getenv(ENV_METRICS_URL) : NULL;
    ls_status rc = in_run ? read_config(&config, err) : LS_OK;
    /* First, so that the run's status can say whom this rank waits for. */
    if (rc == LS_OK && agent_url)
        rc = sender_start(agent_url, handle_write_progress, ls, &ls->sender, err);
    ls->rank = config.rank;
    ls->size = config.size;
    config.signals = &ls->signals;
    return rc == LS_OK ? collective_open(&config, &ls->gang, err) : rc;
}

lockstep_status lockstep_open(lockstep **out)
{
    if (!out)
        return handle_refuse("lockstep_open needs a place for the handle");
    *out = NULL;
    lockstep *ls = malloc(sizeof *ls);
    if (!ls) {
        ls_error_set(handle_error(), "out of memory");
        return LOCKSTEP_SYSTEM;
    }
    *ls = (lockstep){ .signals.awaited_rank = -1, .lock = PTHREAD_MUTEX_INITIALIZER };
    struct ls_error err;
    ls_status rc = handle_guard(join, ls, NULL, &err);
    if (rc == LS_OK) {
        atomic_fetch_add(&ls->ticks, 1);
        *out = ls;
        return LOCKSTEP_OK;
    }
    lockstep_close(ls);
    *handle_error() = err;
    return rc == LS_INVALID ? LOCKSTEP_INVALID : rc == LS_PEER ? LOCKSTEP_PEER : LOCKSTEP_SYSTEM;
}

static ls_status leave(lockstep *ls, void *unused, struct ls_error *err)
{
    (void)unused, (void)err;
    collective_close(ls->gang);
    return LS_OK;
}

void lockstep_close(lockstep *ls)
{
    if (!ls)
        return;
    struct ls_error err;
    if (handle_guard(leave, ls, NULL, &err) != LS_OK)
        *handle_error() = err;
    sender_stop(ls->sender);
    free(ls->buffers);
    free(ls->sums);
    free(ls);
}

int lockstep_rank(const lockstep *ls)
{
    return ls ? ls->rank : -1;
}

int lockstep_size(const lockstep *ls)
{
    return ls ? ls->size : 0;
}
