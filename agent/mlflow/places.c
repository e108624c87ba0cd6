#include "agent/mlflow/places.h"

#include <stdio.h>
#include <string.h>

enum { NAME_SIZE = 128, LONGEST_PARENT_BYTES = 256 };

/* Free if it was never used, or if this run goes on with what an earlier attempt did there. */
static ls_status is_free(struct ledger *ledger, const char *prefix, const char *name, bool *out,
                         struct ls_error *err)
{
    char id[MLFLOW_ID_SIZE];
    struct mlflow_run *run = NULL;
    ledger_id(ledger, ledger->identity->rank, prefix, id);
    ls_status rc = ledger_has(ledger, id) ? ledger_find(ledger, id, &run, err) : LS_OK;
    *out = !run;
    if (run && json_integer(run->document, "attempt", 0) < ledger->identity->attempt)
        *out = text_equal(json_string(run->document, "given_name", ""), name) ||
               (!*prefix && !text_equal(json_string(run->info, "status", ""), "FINISHED"));
    return rc;
}

static void choose_number(struct places *places, const struct ledger *ledger, const char *stem, int first,
                          char prefix[PREFIX_SIZE])
{
    char id[MLFLOW_ID_SIZE];
    if (!text_equal(places->stem, stem))
        places->number = first - 1;
    TEXT_COPY(places->stem, stem);
    do {
        snprintf(prefix, PREFIX_SIZE, "%s-%d]/", stem, ++places->number);
        ledger_id(ledger, ledger->identity->rank, prefix, id);
    } while (ledger_has(ledger, id));
}

ls_status places_choose(struct places *places, struct ledger *ledger, const char *parent_id, const char *name,
                        char prefix[PREFIX_SIZE], struct ls_error *err)
{
    bool found = false;
    struct mlflow_run *parent = NULL;
    ls_status rc = LS_OK;
    prefix[0] = '\0';
    if (parent_id)
        rc = ledger_find(ledger, parent_id, &parent, err);
    else if (!ledger->main_in_use)
        rc = is_free(ledger, "", name, &found, err);
    if (rc != LS_OK || found)
        return rc;

    char short_name[NAME_SIZE], stem[PREFIX_SIZE];
    TEXT_COPY(short_name, *name ? name : "run");
    snprintf(stem, sizeof stem, "%s[%s",
             parent && strlen(parent->prefix) <= LONGEST_PARENT_BYTES ? parent->prefix : "", short_name);
    snprintf(prefix, PREFIX_SIZE, "%s]/", stem);
    if (*name)
        rc = is_free(ledger, prefix, name, &found, err);
    if (rc == LS_OK && !found)
        choose_number(places, ledger, stem, *name ? 2 : 1, prefix);
    return rc;
}
