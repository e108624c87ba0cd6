#include "agent/spool/drain.h"

#include "agent/spool/carrier.h"
#include "base/clock.h"
#include "base/random.h"
#include "run/layout.h"

enum { FIRST_PAUSE_MS = 200, LONGEST_PAUSE_MS = 4000 };

/* One spool's trouble does not keep the others back, but once Postgres is away they are only measured. */
static ls_status drain_once(const char *run_folder, struct store *store, int64_t *left_bytes,
                            struct ls_error *err)
{
    glob_t found;
    ls_status rc = folder_find(run_folder, LAYOUT_SPOOL_PATTERN, &found, err);
    *left_bytes = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct carrier carrier = { .store = store, .folder = found.gl_pathv[i] };
        if (!layout_parse_spool(carrier.folder, &carrier.attempt, &carrier.rank))
            continue;
        struct ls_error failure;
        ls_status result = rc == LS_RETRY ? LS_OK : carrier_deliver(&carrier, NULL, &failure);
        if (result != LS_OK && (rc == LS_OK || result != LS_INVALID))
            rc = ls_fail(err, result, "%s", failure.text);
        *left_bytes += segment_total_bytes(carrier.folder);
    }
    globfree(&found);
    if (rc == LS_OK && *left_bytes > 0)
        return ls_fail(err, LS_RETRY, "an agent is still writing to its spool");
    return rc;
}

ls_status drain_run(const char *run_folder, const char *database_url, int64_t timeout_ms, int64_t *left_bytes,
                    struct ls_error *err)
{
    int64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    struct store *store = store_new(database_url);
    ls_status rc;
    for (int failures = 0;; failures = LS_MIN(failures + 1, 16)) {
        rc = drain_once(run_folder, store, left_bytes, err);
        int64_t left_ms = deadline_ms - clock_monotonic_ms();
        if (rc == LS_OK || rc == LS_INVALID || left_ms <= 0)
            break;
        int64_t pause_ms = random_backoff_ms(failures, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
        clock_sleep_ms(LS_MIN(pause_ms, left_ms));
    }
    store_free(store);
    *left_bytes = LS_MAX(*left_bytes, rc != LS_OK);
    return rc;
}
