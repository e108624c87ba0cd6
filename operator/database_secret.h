/* The bundled Postgres's password is made in the cluster, so that no manifest or Helm release holds one. */
#pragma once

#include "operator/kube/client.h"

/* Makes the Secret, with the keys `password` and `url`, unless it exists. */
LS_MUST_USE ls_status database_secret_ensure(struct credentials *credentials, const char *namespace,
                                             const char *name, const char *host, struct ls_error *err);

/* Makes one call about a Secret and waits for it. A POST of one that exists is fine; any failure is LS_RETRY.
 * `reply` may be NULL; else the caller deletes *reply. */
LS_MUST_USE ls_status secret_call(struct kube *kube, const char *method, const char *path, const cJSON *body,
                                  cJSON **reply, struct ls_error *err);
