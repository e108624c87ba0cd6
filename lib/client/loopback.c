#include "client/loopback.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

ls_status loopback_parse(const char *url, struct sockaddr_in *address, struct ls_error *err)
{
    char host[INET_ADDRSTRLEN], digits[8];
    int64_t port;
    int end = 0;
    *address = (struct sockaddr_in){ .sin_family = AF_INET };
    if (sscanf(url, "http://%15[0-9.]:%7[0-9]%n", host, digits, &end) != 2 || url[end] ||
        inet_pton(AF_INET, host, &address->sin_addr) != 1 || !text_to_integer(digits, 1, UINT16_MAX, &port))
        return ls_fail(err, LS_INVALID, "the agent's URL must be like http://127.0.0.1:7570, not \"%.80s\"",
                       url);
    address->sin_port = htons((uint16_t)port);
    return LS_OK;
}

static bool becomes_ready(int fd, short events, int64_t deadline_ms)
{
    int64_t left_ms = deadline_ms - clock_monotonic_ms();
    return left_ms > 0 && poll(&(struct pollfd){ .fd = fd, .events = events }, 1, (int)left_ms) == 1;
}

static bool send_all(int fd, const char *text, int flags, int64_t deadline_ms)
{
    for (size_t left = strlen(text); left > 0;) {
        if (!becomes_ready(fd, POLLOUT, deadline_ms))
            return false;
        ssize_t sent = send(fd, text, left, flags | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return false;
        text += LS_MAX(sent, 0);
        left -= LS_MAX(sent, 0);
    }
    return true;
}

/* Reads until the agent closes, which also spares this side's port the wait after closing first. */
static struct loopback_reply read_reply(int fd, int64_t deadline_ms)
{
    char text[2048];
    size_t length = 0;
    while (length + 1 < sizeof text && becomes_ready(fd, POLLIN, deadline_ms)) {
        ssize_t count = recv(fd, text + length, sizeof text - 1 - length, 0);
        if (count == 0 || (count < 0 && errno != EAGAIN))
            break;
        length += LS_MAX(count, 0);
    }
    text[length] = '\0';
    struct loopback_reply reply = { 0 };
    const char *head_end = strstr(text, "\r\n\r\n");
    if (head_end && text_starts_with(text, "HTTP/1.")) {
        reply.status = (int)strtol(text + strlen("HTTP/1.1"), NULL, 10);
        TEXT_COPY(reply.body, head_end + 4);
    }
    return reply;
}

struct loopback_reply loopback_post(const struct sockaddr_in *address, const char *route, const char *key,
                                    const char *body, int64_t timeout_ms)
{
    char head[512];
    snprintf(head, sizeof head,
             "POST %s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Type: application/json\r\n"
             "Content-Length: %zu%s%s\r\n\r\n",
             route, strlen(body), key ? "\r\nIdempotency-Key: " : "", key ? key : "");
    int64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    struct loopback_reply reply = { 0 };
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return reply;
    if ((connect(fd, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EINPROGRESS) &&
        send_all(fd, head, MSG_MORE, deadline_ms) && send_all(fd, body, 0, deadline_ms))
        reply = read_reply(fd, deadline_ms);
    close(fd);
    return reply;
}
