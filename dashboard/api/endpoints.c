/* What each path of the API takes and gives. */
#include <string.h>

#include "dashboard/api/request.h"

#define PARTS(...) .part_count = LS_COUNT(((struct part[]){ __VA_ARGS__ })), .parts = { __VA_ARGS__ }

static const struct endpoint endpoints[] = {
    {
        .path = "/api/v1/runs",
        .parameters = "namespace name phase+ label+ uid+ search sort limit offset format",
        .defaults = { { "sort", "-created_at" }, { "limit", "100" } },
        PARTS({ LISTING_RUNS, "runs" }, { LISTING_RUN_TOTAL, NULL }),
    },
    {
        .path = "/api/v1/facets",
        .parameters = "",
        PARTS({ LISTING_FACETS, NULL }),
    },
    {
        .path = "/api/v1/compare",
        .parameters = "run+ format",
        PARTS({ LISTING_COMPARED_RUNS, "runs" }, { LISTING_DIFFERENCES, "differences" }),
    },
    {
        .path = "/api/v1/runs/{uid}",
        .parameters = "",
        PARTS({ LISTING_RUN, NULL }, { LISTING_SERIES, "series" }, { LISTING_CHECKPOINTS, "checkpoints" },
              { LISTING_ARTIFACTS, "artifacts" }, { LISTING_PROVENANCE, "provenance" }),
    },
    {
        .path = "/api/v1/runs/{uid}/scalars",
        .parameters = "name+ points axis from to rank format",
        .defaults = { { "points", "1000" } },
        PARTS({ LISTING_THIN_SCALARS, "scalars" }, { LISTING_OMITTED_NAMES, NULL }),
    },
    {
        .path = "/api/v1/runs/{uid}/resources",
        .parameters = "points from to rank format",
        .defaults = { { "points", "500" } },
        PARTS({ LISTING_RESOURCES, "resources" }),
    },
    {
        .path = "/api/v1/runs/{uid}/events",
        .parameters = "limit offset format",
        .defaults = { { "limit", "1000" } },
        PARTS({ LISTING_EVENTS, "events" }, { LISTING_EVENT_TOTAL, NULL }),
    },
    {
        .path = "/api/v1/runs/{uid}/logs",
        .parameters = "attempt rank format",
        PARTS({ LISTING_LOGS, "logs" }),
    },
};

const struct endpoint endpoint_live = { .path = "/api/v1/live", .parameters = "run+" };

static bool matches(const char *pattern, const char *path)
{
    size_t fixed = strcspn(pattern, "{");
    if (!pattern[fixed])
        return text_equal(pattern, path);
    if (strncmp(pattern, path, fixed) != 0)
        return false;
    size_t uid_length = strcspn(path + fixed, "/");
    return uid_length > 0 && text_equal(strchr(pattern, '}') + 1, path + fixed + uid_length);
}

const struct endpoint *endpoint_find(const char *path)
{
    for (size_t i = 0; i < LS_COUNT(endpoints); i++)
        if (matches(endpoints[i].path, path))
            return &endpoints[i];
    return NULL;
}
