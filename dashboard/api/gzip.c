#include "dashboard/api/gzip.h"

#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/memory.h"

enum { FEWEST_BYTES = 1024, GZIP_WINDOW = MAX_WBITS + 16, MEMORY_LEVEL = 8 };

bool gzip_is_accepted(const struct http_exchange *exchange)
{
    char *header = http_exchange_header(exchange, "accept-encoding");
    const char *found = header ? strcasestr(header, "gzip") : NULL;
    const char *weight = found ? found + strcspn(found, ",=") : "";
    bool accepted = found && (*weight != '=' || strtod(weight + 1, NULL) > 0);
    free(header);
    return accepted;
}

bool gzip_compress(const void *data, size_t length, struct text *out)
{
    z_stream stream = { .next_in = data, .avail_in = (uInt)length };
    if (length < FEWEST_BYTES || deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                                              Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    stream.avail_out = (uInt)deflateBound(&stream, length);
    Bytef *packed = stream.next_out = memory_new(stream.avail_out, 1);
    bool done = deflate(&stream, Z_FINISH) == Z_STREAM_END;
    if (done)
        text_append(out, packed, stream.total_out);
    deflateEnd(&stream);
    free(packed);
    return done;
}
