#include "collective/handover.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"
#include "collective/roster.h"

struct envelope {
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

/* A socket's path has at most 107 bytes, so it names the folder by a descriptor. */
static int open_socket(const char *folder, int rank, bool listens)
{
    int parent = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return -1;
    char *alias = text_format("/proc/self/fd/%d", parent), *path = roster_path(alias, FILE_SOCKET, rank);
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    TEXT_COPY(address.sun_path, path);
    free(path);
    free(alias);
    const struct sockaddr *name = (const struct sockaddr *)&address;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && (listens ? bind(fd, name, sizeof address) : connect(fd, name, sizeof address)) != 0) {
        close(fd);
        fd = -1;
    }
    close(parent);
    return fd;
}

static struct msghdr *prepare(struct envelope *envelope)
{
    *envelope = (struct envelope){ .message = { .msg_control = envelope->control,
                                                .msg_controllen = sizeof envelope->control } };
    return &envelope->message;
}

int handover_listen(const char *folder, int rank)
{
    return open_socket(folder, rank, true);
}

void handover_send(const char *folder, int rank, int fd)
{
    int sender = open_socket(folder, rank, false);
    if (sender < 0)
        return;
    struct envelope envelope;
    struct cmsghdr *header = CMSG_FIRSTHDR(prepare(&envelope));
    *header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof fd),
                                .cmsg_level = SOL_SOCKET,
                                .cmsg_type = SCM_RIGHTS };
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    sendmsg(sender, &envelope.message, MSG_NOSIGNAL);
    close(sender);
}

int handover_take(const char *folder, int rank, int listener)
{
    if (listener < 0)
        return -1;
    struct envelope envelope;
    int fd = -1;
    if (recvmsg(listener, prepare(&envelope), MSG_CMSG_CLOEXEC) >= 0) {
        struct cmsghdr *header = CMSG_FIRSTHDR(&envelope.message);
        if (header && header->cmsg_type == SCM_RIGHTS)
            memcpy(&fd, CMSG_DATA(header), sizeof fd);
    }
    close(listener);
    roster_remove(folder, FILE_SOCKET, rank);
    return fd;
}
