/* Plays the name server for names under .localhost, through the linker's --wrap. */
#include <netdb.h>

#include "ranks.h"

bool stale_names;

__typeof__(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;

int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                       struct addrinfo **out)
{
    if (!text_ends_with(host, ".localhost"))
        return __real_getaddrinfo(host, port, hints, out);
    if (hints->ai_flags & AI_NUMERICHOST || (stale_names && !text_equal(host, "first.localhost")))
        return EAI_NONAME;
    return __real_getaddrinfo("127.0.0.1", port, hints, out);
}
