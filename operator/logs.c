#include "operator/logs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
    TAIL_LINES = 200,
    READ_TIMEOUT_MS = 5000,
    RETRY_MS = 250,
    MOST_READS = 48,
    MOST_FOLLOWED = 32,           /* These last, and must leave room for the others. */
    MOST_LINE_BYTES = 1 << 20,    /* A progress bar redraws one line for hours. */
    MOST_STREAM_BYTES = 64 << 20, /* A pod that floods must not keep the loop busy. */
};

struct log_read {
    struct controller *controller;
    struct tracked *tracked;
    char pod[OBJECT_NAME_SIZE];
    int attempt, rank;
    enum log_stage outcome;
    struct text tail;
};

void logs_add_line(struct text *tail, const char *line, size_t length)
{
    size_t kept = LS_MIN(length, (size_t)LOG_MOST_BYTES - 1), start = tail->length;
    text_append(tail, line + length - kept, kept);
    text_add(tail, "\n");
    for (size_t i = start; i < tail->length; i++)
        if (!tail->data[i])
            tail->data[i] = '?';
    if (tail->length <= LOG_MOST_BYTES)
        return;
    const char *end = strchr(tail->data + tail->length - LOG_MOST_BYTES - 1, '\n');
    text_consume(tail, (size_t)(end + 1 - tail->data));
}

/* Timestamps keep empty lines from being skipped, and tell the output from the kubelet's own remarks. */
static bool on_line(void *context, const char *line, size_t length)
{
    const char *space = memchr(line, ' ', length);
    if (space && isdigit((unsigned char)*line))
        logs_add_line(&((struct log_read *)context)->tail, space + 1, length - (size_t)(space + 1 - line));
    return true;
}

static void on_end(void *context, const struct http_outcome *outcome)
{
    struct log_read *read = context;
    struct controller *controller = read->controller;
    on_line(read, outcome->body->data, outcome->body->length); /* It may lack its line end. */
    if (read->tail.length && controller->recorder)
        read->tracked->logs_dropped |= !recorder_put_log(controller->recorder, read->tracked->uid,
                                                         read->attempt, read->rank, read->tail.data);
    struct pod_state *pod = tracked_find_pod(read->tracked, read->pod);
    bool throttled = kube_heed(controller->kube, outcome);
    if (pod) {
        pod->log = throttled ? pod->log : LS_MAX(pod->log, read->outcome);
        pod->log_reading = false;
    }
    controller->log_reads--;
    read->tracked->log_reads--;
    cache_wake(&controller->cache, read->tracked, 0);
    text_free(&read->tail);
    free(read);
}

/* Not through kube_send: a kubelet that hangs must not use up the slots of the calls that decisions wait for.
 */
static void start_read(struct pass *pass, struct pod_state *pod, bool follow)
{
    struct controller *controller = pass->controller;
    const struct credentials *credentials = controller->credentials;
    struct log_read *read = memory_new(1, sizeof *read);
    *read =
        (struct log_read){ .controller = controller,
                           .tracked = pass->tracked,
                           .attempt = pod->worker.attempt,
                           .rank = pod->worker.rank,
                           .outcome = follow || pod->worker.state == WORKER_EXITED ? LOG_WHOLE : LOG_PART };
    TEXT_COPY(read->pod, pod->name);
    char *path = kube_path(pass->run.namespace, "pods", pod->name);
    char *url =
        text_format("%s%s/log?container=worker&timestamps=true&tailLines=%d&limitBytes=%d%s",
                    credentials->server, path, TAIL_LINES, MOST_STREAM_BYTES, follow ? "&follow=true" : "");
    char *bearer = credentials->token ? text_format("Authorization: Bearer %s", credentials->token) : NULL;
    const char *headers[] = { bearer, NULL };
    int64_t timeout_ms = READ_TIMEOUT_MS + (follow ? pass->run.spec.grace_ms : 0);
    http_loop_start(
        kube_loop(controller->kube),
        &(struct http_request){ .call = { .url = url, .headers = headers, .timeout_ms = timeout_ms },
                                .tls = &credentials->tls,
                                .proxy = credentials->proxy,
                                .most_bytes = MOST_LINE_BYTES,
                                .on_line = on_line,
                                .on_done = on_end,
                                .context = read });
    pod->log_reading = true;
    controller->log_reads++;
    pass->tracked->log_reads++;
    free(bearer);
    free(url);
    free(path);
}

void logs_catch_up(struct tracked *tracked)
{
    for (struct pod_state *pod = tracked->pods; pod && tracked->logs_dropped; pod = pod->next) {
        pod->log = pod->departed ? LOG_WHOLE : LOG_UNREAD;
        pod->log_due_ms = 0;
    }
    tracked->logs_dropped = false;
}

bool logs_keep(struct pass *pass, struct pod_state *pod, bool doomed)
{
    const struct worker_view *worker = &pod->worker;
    bool exited = worker->state == WORKER_EXITED;
    if (pod->log == LOG_WHOLE || worker->state == WORKER_STARTING || worker->unreachable ||
        !(exited || doomed || worker->leaving))
        return true;
    int64_t now_ms = clock_monotonic_ms();
    if (!pod->log_due_ms)
        pod->log_due_ms = now_ms + READ_TIMEOUT_MS;
    /* What there is so far is taken first: an operator that is killed loses what it was following. */
    bool unkept = pod->log == LOG_UNREAD || exited;
    bool follow = !exited && (!unkept || worker->leaving) && pass->controller->log_reads < MOST_FOLLOWED;
    bool may_read = !pod->log_reading && !kube_is_paused(pass->controller->kube);
    if (may_read && (follow || (unkept && pass->controller->log_reads < MOST_READS)))
        start_read(pass, pod, follow);
    if (!unkept || now_ms >= pod->log_due_ms)
        return true;
    cache_wake(&pass->controller->cache, pass->tracked, RETRY_MS);
    return false;
}
