#include "base/random.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

void random_bytes(void *out, size_t length)
{
    for (size_t filled = 0; filled < length;) {
        ssize_t count = getrandom((char *)out + filled, length - filled, 0);
        if (count > 0) {
            filled += (size_t)count;
        } else if (errno != EINTR) { /* Going on would make guessable passwords. */
            perror("lockstep: getrandom");
            abort();
        }
    }
}

void random_hex(char *out, size_t size)
{
    random_bytes(out, size);
    for (size_t i = 0; i + 1 < size; i++)
        out[i] = "0123456789abcdef"[out[i] & 15];
    out[size - 1] = '\0';
}

void random_uuid(char out[UUID_SIZE])
{
    random_hex(out, UUID_SIZE);
    out[19] = "89ab"[out[8] & 3];
    out[14] = '4';
    out[8] = out[13] = out[18] = out[23] = '-';
}

int64_t random_backoff_ms(int failures, int64_t first_ms, int64_t most_ms)
{
    int64_t pause_ms = first_ms;
    for (int i = 1; i < failures && pause_ms < most_ms; i++)
        pause_ms *= 2;
    if (pause_ms > most_ms)
        pause_ms = most_ms;
    uint32_t draw = 0;
    random_bytes(&draw, sizeof draw);
    return pause_ms - draw % (pause_ms / 2 + 1);
}
