#include "store/endpoint.h"

#include "store/connection.h"

static const char *tls_mode(PGconn *connection, bool has_authority)
{
    if (!PQsslInUse(connection))
        return "disable";
    /* In every mode, libpq checks the server against an authority that it finds. */
    const char *mode = has_authority ? "verify-ca" : "require";
    PQconninfoOption *options = PQconninfo(connection);
    for (const PQconninfoOption *option = options; option && option->keyword; option++)
        if (text_equal(option->keyword, "sslmode") && option->val && text_starts_with(option->val, "verify-"))
            mode = text_equal(option->val, "verify-ca") ? "verify-ca" : "verify-full";
    PQconninfoFree(options);
    return mode;
}

ls_status store_endpoint(struct store *store, bool has_authority, struct store_endpoint *out,
                         struct ls_error *err)
{
    ls_status rc = store_connect(store, err);
    if (rc != LS_OK)
        return rc;
    const char *port = PQport(store->connection);
    TEXT_COPY(out->host, PQhost(store->connection));
    TEXT_COPY(out->port, port && *port ? port : "5432");
    TEXT_COPY(out->database, PQdb(store->connection));
    out->tls = tls_mode(store->connection, has_authority);
    return LS_OK;
}
