#include "worker/data/fetch/fetcher.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <openssl/sha.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"

void fetcher_tick(struct fetcher *f)
{
    atomic_store_explicit(&f->active_ms, clock_monotonic_ms(), memory_order_relaxed);
    if (f->settings.ticks)
        atomic_fetch_add_explicit(f->settings.ticks, 1, memory_order_relaxed);
}

void fetcher_warn(const struct fetcher *f, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (f->settings.warn)
        f->settings.warn(f->settings.context, message);
    else
        log_warning("%s", message);
}

ls_status fetcher_check(const struct fetcher *f, struct ls_error *err)
{
    if (f->settings.cancelled && atomic_load(f->settings.cancelled))
        return ls_fail(err, LS_PEER, "told to stop");
    return LS_OK;
}

ls_status fetcher_pause(const struct fetcher *f, int64_t duration_ms, struct ls_error *err)
{
    int64_t deadline_ms = clock_monotonic_ms() + duration_ms;
    ls_status rc = LS_OK;
    for (int64_t left = duration_ms; left > 0 && rc == LS_OK; left = deadline_ms - clock_monotonic_ms()) {
        clock_sleep_ms(LS_MIN(left, 100));
        rc = fetcher_check(f, err);
    }
    return rc;
}

ls_status fetcher_back_off(struct fetcher *f, int failures, int64_t asked_ms, struct ls_error *err)
{
    int64_t own_ms = random_backoff_ms(failures, f->patience_ms / 40, f->patience_ms / 2);
    fetcher_tick(f);
    return fetcher_pause(f, LS_MAX(own_ms, LS_MIN(asked_ms, 3 * f->patience_ms)), err);
}

void fetcher_digest(const void *bytes, size_t length, char out[FETCH_VERSION_SIZE])
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256(bytes, length, digest);
    for (size_t i = 0; i < FETCH_VERSION_SIZE / 2; i++)
        snprintf(out + 2 * i, 3, "%02x", digest[i]);
}

bool fetcher_is_digest(const char *text)
{
    return strspn(text, "0123456789abcdef") == FETCH_VERSION_SIZE - 1 && !text[FETCH_VERSION_SIZE - 1];
}

char *fetcher_size_text(char out[TEXT_NUMBER_SIZE], int64_t bytes)
{
    static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB" };
    size_t unit = 0;
    double value = (double)bytes;
    for (; value >= 1024 && unit + 1 < LS_COUNT(units); unit++)
        value /= 1024;
    snprintf(out, TEXT_NUMBER_SIZE, "%.*f %s", unit > 0, value, units[unit]);
    return out;
}
