#include "operator/datasource.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_CONNECTIONS = 10 }; /* Half of a reader's, so that an old Grafana and a new one both fit. */

/* Grafana takes a single $ for the start of an environment variable. */
static char *double_dollars(const char *file)
{
    struct text out = { 0 };
    for (; *file; file++)
        text_append(&out, *file == '$' ? "$$" : file, *file == '$' ? 2 : 1);
    return text_release(&out);
}

static void set_server(cJSON *source, const struct store_endpoint *endpoint, const char *authority)
{
    char *address =
        text_format(strchr(endpoint->host, ':') ? "[%s]:%s" : "%s:%s", endpoint->host, endpoint->port);
    json_set_string(source, "url", address);
    free(address);
    json_set_string(source, "jsonData.database", endpoint->database);
    json_set_string(source, "jsonData.sslmode", endpoint->tls);
    if (authority && text_starts_with(endpoint->tls, "verify-")) {
        json_set_string(source, "jsonData.tlsConfigurationMethod", "file-content");
        json_set_string(source, "secureJsonData.tlsCACert", authority);
    }
}

char *datasource_print(const char *name, const struct store_endpoint *endpoint,
                       const struct store_reader *reader, const char *authority)
{
    cJSON *file = cJSON_CreateObject();
    json_set_number(file, "apiVersion", 1);
    cJSON *source = json_append_object(json_set(file, "datasources", cJSON_CreateArray()));
    json_set_string(source, "name", name);
    json_set_string(source, "uid", name);
    json_set_string(source, "type", "grafana-postgresql-datasource");
    json_set_string(source, "access", "proxy");
    set_server(source, endpoint, authority);
    char *role = text_format("lockstep_reader_%s", reader->name);
    json_set_string(source, "user", role);
    free(role);
    json_set_string(source, "secureJsonData.password", reader->password);
    json_set_number(source, "jsonData.postgresVersion", 1500);
    json_set_number(source, "jsonData.maxOpenConns", MOST_CONNECTIONS);
    json_set_number(source, "jsonData.maxIdleConns", 2);
    json_set_string(source, "jsonData.timeInterval", "1s");
    char *plain = json_print(file), *escaped = double_dollars(plain);
    free(plain);
    cJSON_Delete(file);
    return escaped;
}

char *datasource_password(const char *file)
{
    cJSON *parsed = NULL;
    struct ls_error ignored;
    if (!file || json_parse(file, strlen(file), &parsed, &ignored) != LS_OK)
        return NULL;
    const cJSON *source = cJSON_GetArrayItem(json_get(parsed, "datasources"), 0);
    const char *password = json_string(source, "secureJsonData.password", "");
    char *copy = *password ? text_format("%s", password) : NULL;
    cJSON_Delete(parsed);
    return copy;
}
