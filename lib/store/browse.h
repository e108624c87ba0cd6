/* The queries of the read API. They need no more than a reader's rights. */
#pragma once

#include "base/options.h"
#include "store/query.h"

enum { STORE_MOST_NAMES = OPTION_LIST_SIZE };

/* What a listing is narrowed to. Numbers and times are text, too. NULL, like an empty list, matches all. */
struct store_selection {
    const char *run_uid;
    const char *namespace, *name, *search;
    struct option_list uids, phases, labels, names; /* A label is KEY=VALUE. */
    const char *sort;                               /* One for which store_can_sort holds. */
    const char *limit, *offset, *attempt, *rank, *points, *from, *to;
    bool by_time; /* Whether `from` and `to` are times, for scalars. */
    int64_t timeout_ms;
};

enum store_listing {
    LISTING_RUNS,
    LISTING_RUN_TOTAL,
    LISTING_FACETS,
    /* These are of `uids`, in that order. */
    LISTING_UNKNOWN_UIDS,
    LISTING_COMPARED_RUNS,
    LISTING_DIFFERENCES,
    /* The rest are of `run_uid`. */
    LISTING_RUN,
    LISTING_SERIES,
    LISTING_CHECKPOINTS,
    LISTING_ARTIFACTS,
    LISTING_PROVENANCE,
    LISTING_THIN_SCALARS, /* Without `names`, the first STORE_MOST_NAMES. */
    LISTING_OMITTED_NAMES,
    LISTING_ALL_SCALARS,
    LISTING_RESOURCES,
    LISTING_EVENTS,
    LISTING_EVENT_TOTAL,
    LISTING_LOGS,
};

/* `sort` is [-]COLUMN or [-]metric:NAME. Runs without a value come last either way. */
bool store_can_sort(const char *sort);
/* Appends the columns, with commas. */
void store_describe_sorts(struct text *out);

LS_MUST_USE ls_status store_browse(struct store *store, enum store_listing listing,
                                   const struct store_selection *selection, const struct store_sink *sink,
                                   struct ls_error *err);
