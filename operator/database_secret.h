/* The bundled Postgres's password is made in the cluster, so that no manifest or Helm release holds one. */
#pragma once

#include "operator/kube/credentials.h"

/* Makes the Secret, with the keys `password` and `url`, unless it exists. */
LS_MUST_USE ls_status database_secret_ensure(struct credentials *credentials, const char *namespace,
                                             const char *name, const char *host, struct ls_error *err);
