#include "cli/results.h"

#include "cli/database.h"

ls_status results_print(results_query *query, const void *request, enum printer_format format,
                        struct ls_error *err)
{
    struct database *database;
    ls_status rc = database_open(&database, err);
    if (rc != LS_OK)
        return rc;
    struct printer *printer = printer_new(format);
    struct store_sink sink = printer_sink(printer);
    rc = query(database_store(database), request, &sink, err);
    printer_finish(printer);
    database_close(database);
    return rc;
}
