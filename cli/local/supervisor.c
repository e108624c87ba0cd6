#include "cli/local/supervisor.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "cli/local/display.h"
#include "run/layout.h"

enum { LOOK_EVERY_MS = 200, GRACE_MS = 10000 };

struct supervisor {
    struct run *run;
    struct member_setup setup;
    struct journal *journal;
    struct http_client *http;
    struct display display;
    struct member *members;
    size_t member_count;
    char *exchange_folder; /* Of the attempt that was started last. */
};

static sigset_t awaited_signals(void)
{
    static const int numbers[] = { SIGCHLD, SIGINT, SIGTERM, SIGHUP };
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < LS_COUNT(numbers); i++) {
        struct sigaction present;
        sigaction(numbers[i], NULL, &present);
        if (numbers[i] != SIGHUP || present.sa_handler != SIG_IGN) /* As under nohup. */
            sigaddset(&set, numbers[i]);
    }
    return set;
}

void supervisor_claim_signals(void)
{
    sigset_t set = awaited_signals();
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

/* Memory is faster than a disk's write-back, where there is enough: a container often has only 64 MiB. */
static char *choose_exchange_folder(const struct supervisor *s)
{
    const struct run *run = s->run;
    struct statvfs memory;
    bool roomy = statvfs("/dev/shm", &memory) == 0 && memory.f_bavail * memory.f_frsize >= (size_t)2 << 30;
    if (roomy && access("/dev/shm", W_OK) == 0 && text_equal(run->spec.transport, "volume"))
        return text_format("/dev/shm/lockstep-%s-%d", run->uid, run->status.attempt);
    char *run_folder = layout_run(s->setup.volume, run->name, run->uid);
    char *folder = layout_exchange(run_folder, run->status.attempt);
    free(run_folder);
    return folder;
}

static void remove_exchange_folder(struct supervisor *s)
{
    if (s->exchange_folder && folder_remove(s->exchange_folder, &(struct ls_error){ 0 }) != LS_OK)
        display_event(&s->display, &(struct run_event){ .reason = "Leftovers",
                                                        .message = "cannot remove exchange files" });
    free(s->exchange_folder);
    s->exchange_folder = NULL;
}

static void adopt(struct supervisor *s, const struct decision *decision)
{
    cJSON *before = run_status_document(s->run);
    s->run->status = decision->status;
    cJSON *after = run_status_document(s->run);
    if (decision->event_count || !cJSON_Compare(before, after, true))
        journal_add(s->journal, s->run, decision);
    for (size_t i = 0; i < decision->event_count && !status_is_final(&decision->status); i++)
        display_event(&s->display, &decision->events[i]);
    cJSON_Delete(before);
    cJSON_Delete(after);
}

static void abort_run(struct supervisor *s, const char *reason, const char *message)
{
    struct decision decision;
    lifecycle_abort(&s->run->status, reason, message, clock_wall_ms(), &decision);
    adopt(s, &decision);
}

static void start_attempt(struct supervisor *s)
{
    int workers = s->run->spec.workers;
    struct ls_error err;
    remove_exchange_folder(s);
    s->setup.exchange_folder = s->exchange_folder = choose_exchange_folder(s);
    random_hex(s->setup.gang_secret, sizeof s->setup.gang_secret);
    s->setup.threads = LS_MAX((int)cpu_allowance() / workers, 1);
    s->members = memory_resize(s->members, s->member_count + (size_t)workers, sizeof *s->members);
    ls_status rc = folder_make(s->exchange_folder, 0700, &err);
    for (int rank = 0; rank < workers && rc == LS_OK; rank++)
        rc = member_start(&s->members[s->member_count++], &s->setup, rank, &err);
    if (rc != LS_OK)
        abort_run(s, "StartFailed", err.text);
}

static void look_at_members(struct supervisor *s)
{
    size_t kept = 0;
    for (size_t i = 0; i < s->member_count; i++) {
        struct member *member = &s->members[kept];
        *member = s->members[i];
        if (member->view.rank == 0 && !member->view.leaving)
            member_ask_progress(member, s->http);
        member_poll(member);
        if (member->view.rank == 0 && member->worker && !member->view.leaving && member->view.progress)
            display_progress(&s->display, member->view.progress);
        if (member_is_gone(member) && (member->view.leaving || status_is_final(&s->run->status)))
            member_free(member);
        else
            kept++;
    }
    s->member_count = kept;
}

/* True if there is more to decide at once. */
static bool reconcile(struct supervisor *s)
{
    struct worker_view *views = memory_new(s->member_count, sizeof *views);
    for (size_t i = 0; i < s->member_count; i++)
        views[i] = s->members[i].view;
    struct observation seen = { .now_ms = clock_wall_ms(),
                                .workers = views,
                                .worker_count = s->member_count };
    struct decision decision;
    lifecycle_decide(&s->run->spec, &s->run->status, &seen, &decision);
    free(views);
    bool just_ended = status_is_final(&decision.status) && !status_is_final(&s->run->status);
    adopt(s, &decision);
    for (size_t i = 0; i < s->member_count; i++)
        if (lifecycle_evicts(&s->run->status, &s->members[i].view))
            member_stop(&s->members[i], GRACE_MS);
    if (decision.start)
        start_attempt(s);
    return decision.start || just_ended;
}

static void await_signal(struct supervisor *s)
{
    sigset_t set = awaited_signals();
    int number = sigtimedwait(&set, NULL, &(struct timespec){ .tv_nsec = LOOK_EVERY_MS * 1000000L });
    if (number < 0 || number == SIGCHLD)
        return;
    for (size_t i = 0; i < s->member_count && status_is_final(&s->run->status); i++)
        member_stop(&s->members[i], 0); /* A second Ctrl-C does not wait. */
    abort_run(s, "Interrupted", number == SIGINT ? "stopped by Ctrl-C" : "stopped by a signal");
}

void supervisor_run(struct run *run, const struct member_setup *setup, struct journal *journal)
{
    struct supervisor s = { .run = run, .setup = *setup, .journal = journal, .http = http_client_new() };
    for (;;) {
        look_at_members(&s);
        if (status_is_final(&run->status) && s.member_count == 0)
            break;
        if (!reconcile(&s))
            await_signal(&s);
    }
    remove_exchange_folder(&s);
    display_clear(&s.display);
    http_client_free(s.http);
    free(s.members);
}
