/* The read-only logins of the dashboard and of Grafana. The chart makes an empty Secret, and this fills it in
 * the cluster, so that no manifest or Helm release holds a password. */
#pragma once

#include <signal.h>

#include "base/options.h"
#include "operator/kube/credentials.h"

struct reader_secret {
    const char *owner_url, *authority; /* The authority is PEM, or NULL. */
    const char *reader;
    struct option_list visible; /* Namespaces. With none, the reader sees all. */
    const char *namespace, *secret;
    const char *random_key; /* If set, one more key with a random value. */
    const char *datasource; /* If set, the key DATASOURCE.yaml takes the place of `password` and `url`. */
    const char *datasource_file; /* If set, gets a copy of that key. */
};

/* Makes or updates the reader, and writes its login into the Secret. Random values that are there already are
 * kept. Waits for Postgres and the API server until *stop. */
LS_MUST_USE ls_status reader_secret_ensure(const struct reader_secret *wanted,
                                           struct credentials *credentials, const volatile sig_atomic_t *stop,
                                           struct ls_error *err);
