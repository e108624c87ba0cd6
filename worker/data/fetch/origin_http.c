/* One file at an http:// or https:// URL. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/url.h"
#include "worker/data/fetch/web.h"

enum { MOST_NAME_BYTES = 200 };

/* The URL's last part, for the sake of its ending and of errors. */
static char *file_name(const struct origin *o)
{
    const char *slash = strrchr(o->shown + url_scheme_length(o->shown) + 3, '/');
    char *name = memory_string(slash ? slash + 1 : "");
    url_decode(name);
    text_disarm(name);
    size_t length = strlen(name);
    if (length > 0 && length <= MOST_NAME_BYTES && *name != '.' && !strchr(name, '/') &&
        text_is_utf8(name, length))
        return name;
    free(name);
    return memory_string("download");
}

static ls_status open_url(struct origin *o, struct ls_error *err)
{
    (void)err;
    /* With a checksum, a mirror or a URL that was signed anew is the same source. */
    o->identity = o->checksum ? file_name(o) : memory_string(o->address);
    return LS_OK;
}

static ls_status list_url(struct origin *o, struct http_client *client, struct listing *out,
                          struct ls_error *err)
{
    struct web_request request = { .origin = o, .client = client, .url = o->address, .follow = true };
    struct web_reply reply;
    ls_status rc = web_describe(&request, &reply, err);
    if (rc != LS_OK)
        return rc;
    out->path = file_name(o);
    return listing_add(out, &(struct object){ out->path, out->path, reply.bytes, reply.tag, reply.date },
                       err);
}

static ls_status read_url(struct origin *o, struct http_client *client, const struct object *object,
                          struct draft *draft, struct ls_error *err)
{
    struct web_request request = { .origin = o, .client = client, .url = o->address, .follow = true };
    return web_read(&request, object, draft, err);
}

const struct origin_kind origin_http = { .open = open_url, .list = list_url, .read = read_url };
