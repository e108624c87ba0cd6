#include "cli/local/relay.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/process.h"

enum { SAME_MOMENT_NS = 50000000, ANSWER_MS = 2000 };

void relay_claim_signals(struct relay *relay)
{
    static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2 };
    *relay = (struct relay){ 0 };
    sigemptyset(&relay->signals);
    for (size_t i = 0; i < LS_COUNT(numbers); i++) {
        struct sigaction present;
        if (sigaction(numbers[i], NULL, &present) == 0 && present.sa_handler != SIG_IGN)
            sigaddset(&relay->signals, numbers[i]);
    }
    signal(SIGCHLD, SIG_DFL); /* Ignored, it would take the exit status with it. */
    sigaddset(&relay->signals, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &relay->signals, NULL);
}

/* Answers each signal's number with whether it got that one too. It sheds its name and arguments, so that a
 * kill by name does not look like one of the group. */
static void be_witness(int channel, char **argv)
{
    prctl(PR_SET_NAME, "signal-witness");
    memset(program_invocation_name, 0, strlen(program_invocation_name));
    for (; *argv; argv++)
        memset(*argv, 0, strlen(*argv));
    dup2(channel, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    for (char number; read(STDIN_FILENO, &number, 1) == 1;) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        bool seen = sigtimedwait(&one, NULL, &(struct timespec){ .tv_nsec = SAME_MOMENT_NS }) > 0;
        if (write(STDIN_FILENO, &seen, sizeof seen) < 0)
            return;
    }
}

void relay_start(struct relay *relay, char **argv)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    pid_t child = fork();
    if (child == 0) {
        be_witness(ends[1], argv);
        _exit(0);
    }
    close(ends[1]);
    relay->channel = ends[0];
    if (child > 0)
        relay->witness = child;
    else
        close(ends[0]);
}

static bool went_to_group(struct relay *relay, const siginfo_t *info)
{
    char number = (char)info->si_signo;
    bool seen = false;
    if (relay->witness &&
        (write(relay->channel, &number, 1) != 1 ||
         poll(&(struct pollfd){ .fd = relay->channel, .events = POLLIN }, 1, ANSWER_MS) != 1 ||
         read(relay->channel, &seen, sizeof seen) != sizeof seen))
        relay_stop(relay);
    bool typed = info->si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
    return seen || typed;
}

int relay_wait(struct relay *relay, pid_t command, int64_t timeout_ms)
{
    siginfo_t info;
    struct timespec timeout = { .tv_sec = timeout_ms / 1000, .tv_nsec = timeout_ms % 1000 * 1000000 };
    int number = sigtimedwait(&relay->signals, &info, &timeout);
    if (number < 0 || number == SIGCHLD)
        return 0;
    if (command && !(went_to_group(relay, &info) && getpgid(command) == getpgrp()))
        kill(command, number);
    return number;
}

void relay_stop(struct relay *relay)
{
    if (!relay->witness)
        return;
    close(relay->channel);
    process_stop(relay->witness, SIGKILL, 0);
    relay->witness = 0;
}
