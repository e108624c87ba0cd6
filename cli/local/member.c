#include "cli/local/member.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/process.h"
#include "run/layout.h"

enum { AGENT_START_MS = 30000, AGENT_END_MS = 15000, STATUS_MS = 250, TAIL_BYTES = 2048 };

/* The caller frees it. */
static char *file_of(const struct member *m, const char *role, const char *ending)
{
    return text_format("%s/%s-%d.%s", m->folder, role, m->view.rank, ending);
}

/* Its errors, and any output that is not redirected, go to its log. */
static ls_status start_program(const struct member *m, const char *role, const char *argument,
                               struct process_options options, pid_t *pid, struct ls_error *err)
{
    char *name = text_format("lockstep-%s", role), *program = process_sibling(name),
         *log = file_of(m, role, "log");
    options.argv = (const char *const[]){ program, argument, NULL };
    options.own_session = true;
    options.errors = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (!options.output)
        options.output = options.errors;
    ls_status rc =
        options.errors < 0 ? ls_fail(err, LS_IO, "%s: %m", log) : process_start(&options, pid, err);
    if (options.errors >= 0)
        close(options.errors);
    free(log);
    free(program);
    free(name);
    return rc;
}

static ls_status read_ports(struct member *m, int fd, int *metrics_port, struct ls_error *err)
{
    char line[32] = "", *rest;
    if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, AGENT_START_MS) != 1 ||
        read(fd, line, sizeof line - 1) <= 0)
        return ls_fail(err, LS_IO, "the agent did not start; see %s/agent-%d.log", m->folder, m->view.rank);
    *metrics_port = (int)strtol(line, &rest, 10);
    m->status_port = (int)strtol(rest, NULL, 10);
    return LS_OK;
}

static ls_status start_agent(struct member *m, const struct member_setup *setup, int *metrics_port,
                             struct ls_error *err)
{
    int input[2], output[2];
    if (pipe2(input, O_CLOEXEC) != 0)
        return ls_fail(err, LS_IO, "make a pipe: %m");
    m->agent_input = input[1];
    if (pipe2(output, O_CLOEXEC) != 0) {
        close(input[0]);
        return ls_fail(err, LS_IO, "make a pipe: %m");
    }
    cJSON *variables = environment_for_agent(setup->run, m->view.rank, setup->volume);
    json_set_string(variables, ENV_DATABASE_URL, setup->database_url);
    struct process_options options = { .environment = variables, .input = input[0], .output = output[1] };
    ls_status rc = start_program(m, "agent", "--local", options, &m->agent, err);
    close(input[0]);
    close(output[1]);
    if (rc == LS_OK)
        rc = read_ports(m, output[0], metrics_port, err);
    close(output[0]);
    cJSON_Delete(variables);
    return rc;
}

static ls_status start_worker(struct member *m, const struct member_setup *setup, int metrics_port,
                              struct ls_error *err)
{
    char *exit_file = file_of(m, "worker", "exit.json");
    struct worker_site site = {
        .volume = setup->volume,
        .data_folder = setup->data_folder,
        .exit_file = exit_file,
        .exchange_folder = setup->exchange_folder,
        .metrics_port = metrics_port,
        .threads = setup->threads,
    };
    cJSON *variables = environment_for_worker(setup->run, m->view.rank, &site);
    json_set(variables, ENV_DATABASE_URL, cJSON_CreateNull());
    json_set(variables, ENV_GANG_ADDRESSES, cJSON_CreateNull());
    json_set_string(variables, ENV_GANG_SECRET, setup->gang_secret);
    struct process_options options = { .environment = variables,
                                       .input = PROCESS_NULL,
                                       .orphan_signal = SIGKILL };
    ls_status rc = start_program(m, "worker", NULL, options, &m->worker, err);
    if (rc == LS_OK)
        dprintf(m->agent_input, "%d\n", (int)m->worker);
    cJSON_Delete(variables);
    free(exit_file);
    return rc;
}

ls_status member_start(struct member *member, const struct member_setup *setup, int rank,
                       struct ls_error *err)
{
    const struct run *run = setup->run;
    char *run_folder = layout_run(setup->volume, run->name, run->uid);
    *member = (struct member){
        .view = { .attempt = run->status.attempt, .rank = rank },
        .agent_input = -1,
        .folder = layout_attempt(run_folder, run->status.attempt),
    };
    free(run_folder);
    int metrics_port = 0;
    ls_status rc = folder_make(member->folder, 0775, err);
    if (rc == LS_OK)
        rc = start_agent(member, setup, &metrics_port, err);
    if (rc == LS_OK)
        rc = start_worker(member, setup, metrics_port, err);
    if (rc == LS_OK)
        member->view.state = WORKER_RUNNING;
    return rc;
}

/* As the kubelet does: the exit record, or else the end of the output. */
static char *read_last_words(const struct member *m)
{
    char *record = file_of(m, "worker", "exit.json"), *log = file_of(m, "worker", "log");
    struct text words = { 0 };
    if (file_read(record, 4096, &words, &(struct ls_error){ 0 }) != LS_OK || words.length == 0) {
        char tail[TAIL_BYTES];
        int fd = open(log, O_RDONLY | O_CLOEXEC);
        off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
        ssize_t count = size > 0 ? pread(fd, tail, sizeof tail, LS_MAX(size - TAIL_BYTES, 0)) : 0;
        text_append(&words, tail, (size_t)LS_MAX(count, 0));
        if (fd >= 0)
            close(fd);
    }
    free(log);
    free(record);
    return text_release(&words);
}

static void release_agent(struct member *m)
{
    if (m->agent_input < 0)
        return;
    close(m->agent_input);
    m->agent_input = -1;
    m->kill_at_ms = clock_monotonic_ms() + AGENT_END_MS;
}

void member_poll(struct member *member)
{
    int code;
    if (member->worker && process_wait(member->worker, 0, &code)) {
        kill(-member->worker, SIGKILL); /* Whatever it started and left. */
        member->worker = 0;
        member->exit_text = read_last_words(member);
        member->view.state = WORKER_EXITED;
        member->view.exit_code = code;
        member->view.exited_ms = clock_wall_ms();
        member->view.exit_text = member->exit_text;
    }
    if (!member->worker)
        release_agent(member);
    if (member->agent && process_wait(member->agent, 0, &code))
        member->agent = 0;
    pid_t lingering = member->worker ? member->worker : member->agent;
    if (lingering && member->kill_at_ms && clock_monotonic_ms() >= member->kill_at_ms)
        kill(-lingering, SIGKILL);
    member->view.progress = *member->progress.activity ? &member->progress : NULL;
}

void member_ask_progress(struct member *member, struct http_client *http)
{
    char url[64];
    snprintf(url, sizeof url, "http://127.0.0.1:%d/status", member->status_port);
    struct http_call call = { .url = url, .timeout_ms = STATUS_MS, .direct = true };
    struct http_reply reply;
    struct ls_error ignored;
    cJSON *document = NULL;
    if (!member->worker || http_client_call(http, &call, &reply, &ignored) != LS_OK)
        return;
    if (json_parse(reply.body.data, reply.body.length, &document, &ignored) == LS_OK)
        progress_read(&member->progress, document);
    cJSON_Delete(document);
    text_free(&reply.body);
}

void member_stop(struct member *member, int64_t grace_ms)
{
    member->view.leaving = true;
    if (!member->worker)
        return;
    member->kill_at_ms = clock_monotonic_ms() + grace_ms;
    kill(-member->worker, SIGTERM);
    kill(-member->worker, SIGCONT);
}

bool member_is_gone(const struct member *member)
{
    return !member->worker && !member->agent;
}

void member_free(struct member *member)
{
    release_agent(member);
    free(member->folder);
    free(member->exit_text);
}
