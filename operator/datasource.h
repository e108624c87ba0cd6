/* The file from which Grafana provisions a Postgres data source. It is JSON, which Grafana reads as YAML. */
#pragma once

#include "store/endpoint.h"
#include "store/readers.h"

/* `name` is also the data source's UID. `authority` is PEM, or NULL. The caller frees the result. */
char *datasource_print(const char *name, const struct store_endpoint *endpoint,
                       const struct store_reader *reader, const char *authority);

/* The password in such a file, or NULL. Accepts NULL. The caller frees the result. */
char *datasource_password(const char *file);
