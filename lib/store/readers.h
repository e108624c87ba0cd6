/* Read-only logins for people and dashboards. The role of the reader NAME is lockstep_reader_NAME. */
#pragma once

#include "store/query.h"

struct store_reader {
    const char *name, *password;
    const char *const *namespaces; /* With none, it sees all. */
    size_t namespace_count;
};

/* LS_INVALID if the reader exists, unless `replace`, which sets its password and namespaces anew. */
LS_MUST_USE ls_status store_put_reader(struct store *store, const struct store_reader *reader, bool replace,
                                       struct ls_error *err);
/* Also ends its sessions. LS_INVALID if there is none. */
LS_MUST_USE ls_status store_delete_reader(struct store *store, const char *name, struct ls_error *err);
LS_MUST_USE ls_status store_list_readers(struct store *store, const struct store_sink *sink,
                                         struct ls_error *err);

/* Like store_run_url. */
LS_MUST_USE ls_status store_reader_url(const char *owner_url, const char *name, const char *password,
                                       char **out, struct ls_error *err);
