#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

static char **build_environment(const cJSON *changes)
{
    size_t inherited = 0, count = 0;
    while (environ[inherited])
        inherited++;
    char **entries = memory_new(inherited + (size_t)cJSON_GetArraySize(changes) + 1, sizeof *entries);
    for (size_t i = 0; i < inherited; i++) {
        char *name = text_format("%.*s", (int)strcspn(environ[i], "="), environ[i]);
        if (!json_member(changes, name))
            entries[count++] = memory_string(environ[i]);
        free(name);
    }
    const cJSON *change;
    cJSON_ArrayForEach(change, changes)
        if (cJSON_IsString(change))
            entries[count++] = text_format("%s=%s", change->string, change->valuestring);
    return entries;
}

static bool redirect(int source, int target)
{
    if (source == PROCESS_NULL)
        source = open("/dev/null", O_RDWR | O_CLOEXEC);
    return source == 0 || dup2(source, target) >= 0;
}

/* Between fork and exec only async-signal-safe calls are allowed. Returns only on failure. */
static void become_child(const struct process_options *o, char **environment, pid_t parent)
{
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        if (signal(number, SIG_DFL) == SIG_IGN && o->keep_ignored && number != SIGPIPE)
            signal(number, SIG_IGN);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (!redirect(o->input, 0) || !redirect(o->output, 1) || !redirect(o->errors, 2))
        return;
    if ((o->own_session && setsid() < 0) || (o->folder && chdir(o->folder) != 0))
        return;
    if (o->change_user && (setgroups(0, NULL) != 0 || setgid(o->gid) != 0 || setuid(o->uid) != 0))
        return;
    /* After setuid, which clears it. */
    if (o->orphan_signal && (prctl(PR_SET_PDEATHSIG, o->orphan_signal) != 0 || getppid() != parent))
        return;
    environ = environment; /* So that its own PATH is the one that is searched. */
    execvp(o->argv[0], (char *const *)o->argv);
}

ls_status process_start(const struct process_options *options, pid_t *pid, struct ls_error *err)
{
    int report[2], failure = 0;
    if (pipe2(report, O_CLOEXEC) != 0)
        return ls_fail(err, LS_IO, "start %s: %m", options->argv[0]);
    char **environment = build_environment(options->environment);
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        become_child(options, environment, parent);
        failure = errno;
        _exit(write(report[1], &failure, sizeof failure) < 0 ? 126 : 127);
    }
    ls_status rc = child < 0 ? ls_fail(err, LS_RETRY, "start %s: %m", options->argv[0]) : LS_OK;
    close(report[1]);
    if (child > 0 && TEMP_FAILURE_RETRY(read(report[0], &failure, sizeof failure)) > 0) {
        waitpid(child, NULL, 0);
        rc = ls_fail(err, LS_INVALID, "start %s: %s", options->argv[0], strerror(failure));
    }
    close(report[0]);
    for (char **entry = environment; *entry; entry++)
        free(*entry);
    free(environment);
    if (rc == LS_OK)
        *pid = child;
    return rc;
}

bool process_wait(pid_t pid, int64_t timeout_ms, int *code)
{
    int64_t started_ms = clock_monotonic_ms();
    for (int64_t pause_ms = 1;; pause_ms = LS_MIN(pause_ms + 1, 20)) {
        int status = 0;
        pid_t ended = waitpid(pid, &status, WNOHANG);
        if (ended != 0) {
            *code = ended < 0 ? 127 : WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
            return true;
        }
        if (clock_monotonic_ms() - started_ms >= timeout_ms)
            return false;
        clock_sleep_ms(pause_ms);
    }
}

int process_stop(pid_t pid, int signal, int64_t grace_ms)
{
    int code = 128 + SIGKILL;
    kill(pid, signal);
    if (!process_wait(pid, grace_ms, &code)) {
        kill(pid, SIGKILL);
        process_wait(pid, 10000, &code);
    }
    return code;
}

char *process_sibling(const char *name)
{
    char self[PATH_MAX] = "";
    const char *slash = readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? strrchr(self, '/') : NULL;
    return slash ? text_format("%.*s/%s", (int)(slash - self), self, name) : memory_string(name);
}
