#include "worker/data/hdf5/sandbox.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/process.h"

enum { SILENCE_SECONDS = 120, SOCKET_BYTES = 1 << 20, CHILD_SOCKET = 3 };

struct header {
    enum { DATA, ENDED, CRASHED } kind;
    ls_status rc;
    size_t length;
};

/* A message that carries one descriptor. */
struct parcel {
    char byte;
    struct iovec content;
    _Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static void parcel_init(struct parcel *parcel)
{
    *parcel = (struct parcel){ .content = { &parcel->byte, 1 } };
    parcel->message = (struct msghdr){ .msg_iov = &parcel->content,
                                       .msg_iovlen = 1,
                                       .msg_control = parcel->rights,
                                       .msg_controllen = sizeof parcel->rights };
}

static bool send_all(int socket, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t sent =
            TEMP_FAILURE_RETRY(send(socket, (const char *)data + done, length - done, MSG_NOSIGNAL));
        if (sent < 0)
            return false;
        done += (size_t)sent;
    }
    return true;
}

static bool send_message(int socket, struct header header, const void *data)
{
    return send_all(socket, &header, sizeof header) && send_all(socket, data, header.length);
}

/* Without this last word, the child was killed from outside. */
static void report_crash(int number)
{
    (void)number;
    _exit(write(CHILD_SOCKET, &(struct header){ .kind = CRASHED }, sizeof(struct header)) < 0);
}

static void leave_if_abandoned(int number)
{
    (void)number;
    int saved = errno;
    if (poll(&(struct pollfd){ .fd = CHILD_SOCKET }, 1, 0) > 0)
        _exit(0);
    errno = saved;
}

static void run_child(sandbox_job *job, const void *context)
{
    static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP };
    static char spare_stack[64 << 10]; /* Links in a circle overflow the usual one. */
    sigaltstack(&(stack_t){ .ss_sp = spare_stack, .ss_size = sizeof spare_stack }, NULL);
    for (size_t i = 0; i < LS_COUNT(faults); i++)
        sigaction(faults[i], &(struct sigaction){ .sa_handler = report_crash, .sa_flags = SA_ONSTACK }, NULL);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = leave_if_abandoned, .sa_flags = SA_RESTART }, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){ { .tv_sec = 1 }, { .tv_sec = 1 } }, NULL);
    struct ls_error err = { "" };
    ls_status rc = job(context, CHILD_SOCKET, &err);
    _exit(!send_message(CHILD_SOCKET, (struct header){ ENDED, rc, rc == LS_OK ? 0 : sizeof err }, &err));
}

/* Inherited descriptors would keep the parent's files, locks and connections open. */
static void detach(int control)
{
    sigset_t none;
    sigemptyset(&none);
    dup2(control, CHILD_SOCKET);
    closefrom(CHILD_SOCKET + 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
    /* A run that is told to stop may still read rows on the way to its checkpoint. */
    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGINT || number == SIGTERM || number == SIGCHLD ? SIG_IGN : SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void run_forker(sandbox_job *job, const void *context)
{
    for (;;) {
        struct parcel parcel;
        parcel_init(&parcel);
        if (TEMP_FAILURE_RETRY(recvmsg(CHILD_SOCKET, &parcel.message, 0)) <= 0 ||
            !CMSG_FIRSTHDR(&parcel.message))
            _exit(0);
        int socket;
        memcpy(&socket, CMSG_DATA(CMSG_FIRSTHDR(&parcel.message)), sizeof socket);
        if (fork() == 0) {
            dup2(socket, CHILD_SOCKET);
            run_child(job, context);
        }
        close(socket);
    }
}

ls_status sandbox_start(sandbox_job *job, const void *context, struct sandbox *out, struct ls_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return ls_fail(err, LS_IO, "start the HDF5 reader: %m");
    pid_t forker = fork();
    if (forker == 0) {
        close(ends[0]);
        detach(ends[1]);
        run_forker(job, context);
    }
    ls_status rc = forker < 0 ? ls_fail(err, LS_RETRY, "start the HDF5 reader: %m") : LS_OK;
    close(ends[1]);
    if (rc == LS_OK)
        *out = (struct sandbox){ ends[0], forker };
    else
        close(ends[0]);
    return rc;
}

void sandbox_stop(struct sandbox *sandbox)
{
    close(sandbox->control);
    process_stop(sandbox->forker, SIGKILL, 1000);
}

ls_status sandbox_connect(const struct sandbox *sandbox, int *socket, struct ls_error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return ls_fail(err, LS_IO, "start the HDF5 reader: %m");
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){ SOCKET_BYTES }, sizeof(int));
    struct parcel parcel;
    parcel_init(&parcel);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&parcel.message);
    *rights = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(int)),
                                .cmsg_level = SOL_SOCKET,
                                .cmsg_type = SCM_RIGHTS };
    memcpy(CMSG_DATA(rights), &ends[1], sizeof(int));
    bool sent = TEMP_FAILURE_RETRY(sendmsg(sandbox->control, &parcel.message, MSG_NOSIGNAL)) > 0;
    ls_status rc = sent ? LS_OK : ls_fail(err, LS_IO, "start the HDF5 reader: %m");
    close(ends[1]);
    if (rc == LS_OK)
        *socket = ends[0];
    else
        close(ends[0]);
    return rc;
}

ls_status sandbox_send(int socket, const void *data, size_t length, struct ls_error *err)
{
    if (!send_message(socket, (struct header){ .length = length }, data))
        return ls_fail(err, LS_IO, "reach the HDF5 reader: %m");
    return LS_OK;
}

ls_status sandbox_receive(int socket, void *data, size_t length, struct ls_error *err)
{
    for (size_t done = 0; done < length;) {
        struct pollfd wait = { .fd = socket, .events = POLLIN };
        if (TEMP_FAILURE_RETRY(poll(&wait, 1, SILENCE_SECONDS * 1000)) == 0)
            return ls_fail(err, LS_INVALID, "is damaged, or its volume hangs: HDF5 read nothing for %d s",
                           SILENCE_SECONDS);
        ssize_t got = TEMP_FAILURE_RETRY(read(socket, (char *)data + done, length - done));
        if (got <= 0)
            return ls_fail(err, LS_IO, "its reader was killed, probably for lack of memory");
        done += (size_t)got;
    }
    return LS_OK;
}

ls_status sandbox_await(int socket, atomic_llong *ticks, size_t *length, struct ls_error *err)
{
    struct header header = { 0 };
    while (header.kind == DATA && header.length == 0) {
        ls_status rc = sandbox_receive(socket, &header, sizeof header, err);
        if (rc != LS_OK)
            return rc;
        if (ticks)
            atomic_fetch_add(ticks, 1);
    }
    *length = header.kind == DATA ? header.length : 0;
    if (header.kind == DATA || (header.kind == ENDED && header.rc == LS_OK))
        return LS_OK;
    if (header.kind != ENDED || header.rc > LS_PEER)
        return ls_fail(err, LS_INVALID, "is damaged: it made the HDF5 library crash");
    struct ls_error said;
    ls_status rc = sandbox_receive(socket, &said, sizeof said, err);
    if (rc != LS_OK)
        return rc;
    said.text[sizeof said.text - 1] = '\0';
    return ls_fail(err, header.rc, "%s", *said.text ? said.text : "the HDF5 library failed");
}
