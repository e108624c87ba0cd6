/* Leader election by a Lease. No clock but our own is trusted: a holder's time counts from when we saw the
 * Lease change, and ours from when we sent the renewal. All times are monotonic. */
#pragma once

#include "operator/kube/client.h"

enum lease_role {
    LEASE_STANDBY,
    LEASE_LEADER, /* Nobody else has led since we began. It may write only until lease_write_until_ms. */
    LEASE_LOST,   /* For good: what this process knows is out of date. */
};

/* Fill in the first group and zero the rest. It must outlive `kube`. */
struct lease {
    struct kube *kube;
    const char *namespace, *name;
    const char *identity; /* A Lease in this name is taken at once, so no two live processes may share it. */
    int64_t duration_ms;  /* Whole seconds. */

    enum lease_role role;
    int64_t heard_ms; /* When the server last told us how the Lease stands; 0 for never. */

    cJSON *known; /* As last read or written. */
    bool busy, writable, absent, leaving;
    int failures;
    int64_t due_ms, sent_ms, renewed_ms, expires_ms, failed_ms;
};

/* Sends the next request if it is due. Returns when to call again. */
int64_t lease_advance(struct lease *lease);

/* No write may begin after the first time, or last beyond the second. Both are 0 unless we lead. */
int64_t lease_write_until_ms(const struct lease *lease);
int64_t lease_safe_until_ms(const struct lease *lease);

/* Frees the Lease for the next leader if it is ours, and waits a few seconds at most for that. Call it once
 * all writing has ended and `kube` is freed. It also frees what `lease` holds. */
void lease_close(struct lease *lease, struct credentials *credentials);
