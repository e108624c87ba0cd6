#include "worker/decisions.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"

/* A table may have a million columns. Those that are left out have a quota of their own, as they matter most.
 */
enum { MOST_LOGGED = 40, MOST_RECORDED = 250 };

static void report_columns(const struct plan *plan, cJSON *facts)
{
    cJSON *decisions = plan_describe(plan), *decision;
    size_t counts[2] = { 0 }, unlogged = 0;
    cJSON_ArrayForEach(decision, decisions) {
        char name[128], key[160];
        const char *words = json_string(decision, "decision", "");
        size_t before = counts[json_integer(decision, "features", 0) > 0]++;
        TEXT_COPY(name, json_string(decision, "column", ""));
        text_disarm(name);
        snprintf(key, sizeof key, "column/%s", name);
        if (json_member(facts, key))
            snprintf(key, sizeof key, "column/%s (%" PRId64 ")", name, json_integer(decision, "index", 0));
        if (before < MOST_RECORDED)
            cJSON_AddStringToObject(facts, key, words);
        if (before < MOST_LOGGED)
            log_info("column \"%s\": %s", name, words);
        else
            unlogged++;
    }
    if (unlogged)
        log_info("and %zu more columns, which `lockstep data inspect` lists", unlogged);
    cJSON_Delete(decisions);
}

static void report_rows(const struct preparation *p, enum split split, cJSON *facts)
{
    struct text words = { 0 };
    char key[32];
    text_printf(&words, "%" PRIu64, feed_shape(p->feeds[split]).rows);
    if (p->filtered[split])
        text_printf(&words, "; %" PRIu64 " more do not pass the filter", p->filtered[split]);
    if (p->unlabelled[split])
        text_printf(&words, "; %" PRIu64 " more have no label", p->unlabelled[split]);
    if (p->unseen[split])
        text_printf(&words, "; %" PRIu64 " of the rows that are used have an unseen id", p->unseen[split]);
    log_info("%s rows: %s", split_names[split], words.data);
    snprintf(key, sizeof key, "rows/%s", split_names[split]);
    cJSON_AddStringToObject(facts, key, words.data);
    text_free(&words);
}

void decisions_report(const struct preparation *preparation, struct reporter *reporter)
{
    cJSON *facts = cJSON_CreateObject();
    report_columns(preparation->plan, facts);
    for (enum split split = 0; split < SPLIT_COUNT; split++)
        if (preparation->feeds[split])
            report_rows(preparation, split, facts);
    reporter_post(reporter, "/v1/provenance", facts);
}
