/* Scalars, checkpoints, params, artifacts and progress. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "client/api/handle.h"

enum { VALUE_BYTES = 32 << 10 };

/* The agent could tell the step and the loss from the scalars, but neither whom this rank waits for, nor that
 * one which reports nothing is at work. */
void handle_write_progress(void *context, FILE *body)
{
    lockstep *ls = context;
    long long ticks = atomic_load(&ls->ticks);
    fprintf(body, "{\"activity\":\"%s\",\"ticks\":%lld,\"awaitedRank\":%d", ticks ? "training" : "starting",
            ticks, atomic_load(&ls->signals.awaited_rank));
    pthread_mutex_lock(&ls->lock);
    fprintf(body, ",\"step\":%" PRId64, ls->step);
    if (ls->has_loss) {
        fputs(",\"loss\":", body);
        sender_write_number(body, ls->loss);
    }
    pthread_mutex_unlock(&ls->lock);
    fputc('}', body);
}

/* `loss` may be NULL. */
static void advance(lockstep *ls, int64_t step, const double *loss)
{
    atomic_fetch_add_explicit(&ls->ticks, 1, memory_order_relaxed);
    pthread_mutex_lock(&ls->lock);
    ls->step = LS_MAX(ls->step, step);
    if (loss && (!ls->has_loss || step >= ls->loss_step)) {
        ls->has_loss = true;
        ls->loss = *loss;
        ls->loss_step = step;
    }
    pthread_mutex_unlock(&ls->lock);
}

static bool is_text(const char *text, size_t most_bytes)
{
    size_t length = text ? strnlen(text, most_bytes + 1) : 0;
    return length > 0 && length <= most_bytes && text_is_utf8(text, length);
}

lockstep_status lockstep_scalar(lockstep *ls, const char *name, int64_t step, double value)
{
    if (!ls)
        return handle_refuse("the handle is NULL");
    if (!is_text(name, SENDER_NAME_BYTES))
        return handle_refuse("a scalar's name must be UTF-8 of 1 to %d bytes", SENDER_NAME_BYTES);
    if (!ls->sender)
        return LOCKSTEP_OK;
    advance(ls, step, text_equal(name, "loss") || text_equal(name, "train/loss") ? &value : NULL);
    sender_scalar(ls->sender, name, step, value);
    return LOCKSTEP_OK;
}

/* Links are not followed, so that a path reads the same before and after its file is removed. */
static bool make_absolute(const char *path, char absolute[PATH_MAX])
{
    char folder[PATH_MAX] = "";
    return (*path == '/' || getcwd(folder, sizeof folder)) &&
           snprintf(absolute, PATH_MAX, "%s%s%s", folder, *path == '/' ? "" : "/", path) < PATH_MAX;
}

/* `about` is NULL for one that was removed. Returns NULL when memory runs out. */
static char *describe_checkpoint(int64_t step, const char *path, const struct stat *about)
{
    char *text = NULL;
    size_t length;
    FILE *body = open_memstream(&text, &length);
    if (!body)
        return NULL;
    fprintf(body, "{\"step\":%" PRId64 ",\"path\":", step);
    sender_write_string(body, path);
    if (!about)
        fputs(",\"removed\":true", body);
    else if (S_ISREG(about->st_mode))
        fprintf(body, ",\"bytes\":%" PRId64, (int64_t)about->st_size);
    fputc('}', body);
    return sender_close_body(body, &text);
}

static lockstep_status report_checkpoint(lockstep *ls, int64_t step, const char *path, bool removed)
{
    char absolute[PATH_MAX];
    struct stat about;
    if (!ls)
        return handle_refuse("the handle is NULL");
    if (step < 0)
        return handle_refuse("a checkpoint's step cannot be negative");
    if (!path || !*path || !make_absolute(path, absolute) || !is_text(absolute, PATH_MAX - 1))
        return handle_refuse("a checkpoint's path must be UTF-8 of 1 to %d bytes", PATH_MAX - 1);
    if (!removed && stat(absolute, &about) != 0)
        return handle_refuse("%s: %m", absolute);
    if (!ls->sender)
        return LOCKSTEP_OK;
    advance(ls, removed ? 0 : step, NULL);
    sender_post(ls->sender, "/v1/checkpoints", describe_checkpoint(step, absolute, removed ? NULL : &about));
    if (!removed)
        sender_flush(ls->sender);
    return LOCKSTEP_OK;
}

lockstep_status lockstep_checkpoint(lockstep *ls, int64_t step, const char *path)
{
    return report_checkpoint(ls, step, path, false);
}

lockstep_status lockstep_checkpoint_removed(lockstep *ls, int64_t step, const char *path)
{
    return report_checkpoint(ls, step, path, true);
}

/* Returns NULL when memory runs out. */
static char *describe_fact(const char *name, const char *value)
{
    char *text = NULL;
    size_t length;
    FILE *body = open_memstream(&text, &length);
    if (!body)
        return NULL;
    fputc('{', body);
    sender_write_string(body, name);
    fputc(':', body);
    sender_write_string(body, value);
    fputc('}', body);
    return sender_close_body(body, &text);
}

static lockstep_status report_fact(lockstep *ls, const char *route, const char *name, const char *value)
{
    if (!ls)
        return handle_refuse("the handle is NULL");
    if (!is_text(name, SENDER_NAME_BYTES))
        return handle_refuse("a name must be UTF-8 of 1 to %d bytes", SENDER_NAME_BYTES);
    if (!value || (*value && !is_text(value, VALUE_BYTES)))
        return handle_refuse("a value must be UTF-8 of at most %d bytes", VALUE_BYTES);
    if (ls->sender)
        sender_post(ls->sender, route, describe_fact(name, value));
    return LOCKSTEP_OK;
}

lockstep_status lockstep_param(lockstep *ls, const char *name, const char *value)
{
    return report_fact(ls, "/v1/params", name, value);
}

lockstep_status lockstep_provenance(lockstep *ls, const char *name, const char *value)
{
    return report_fact(ls, "/v1/provenance", name, value);
}

/* Returns NULL when memory runs out. */
static char *describe_artifact(const char *name, const char *path, const struct stat *about)
{
    char *text = NULL;
    size_t length;
    FILE *body = open_memstream(&text, &length);
    if (!body)
        return NULL;
    fputs("{\"name\":", body);
    sender_write_string(body, name ? name : "");
    fputs(",\"path\":", body);
    sender_write_string(body, path);
    if (S_ISREG(about->st_mode))
        fprintf(body, ",\"bytes\":%" PRId64, (int64_t)about->st_size);
    fputc('}', body);
    return sender_close_body(body, &text);
}

lockstep_status lockstep_artifact(lockstep *ls, const char *name, const char *path)
{
    char absolute[PATH_MAX];
    struct stat about;
    if (!ls)
        return handle_refuse("the handle is NULL");
    if (name && !is_text(name, SENDER_NAME_BYTES))
        return handle_refuse("a name must be UTF-8 of 1 to %d bytes", SENDER_NAME_BYTES);
    if (!path || !*path || !make_absolute(path, absolute) || !is_text(absolute, PATH_MAX - 1))
        return handle_refuse("an artifact's path must be UTF-8 of 1 to %d bytes", PATH_MAX - 1);
    if (stat(absolute, &about) != 0)
        return handle_refuse("%s: %m", absolute);
    if (!ls->sender)
        return LOCKSTEP_OK;
    sender_post(ls->sender, "/v1/artifacts", describe_artifact(name, absolute, &about));
    sender_flush(ls->sender);
    return LOCKSTEP_OK;
}
