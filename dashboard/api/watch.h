/* What is known of the runs that have live viewers, and the messages that tell what has changed. */
#pragma once

#include "store/changes.h"

struct watch {
    char *uid;
    size_t viewers;
    bool started; /* Its first poll only fixes the starting point. */
    char *row;    /* The message for its row of `runs`; NULL while there is no such run. */
    char *samples;
    int64_t points;
    struct store_series_list series;
};

struct watch_listener {
    void (*tell)(void *context, const struct watch *watch, const char *message);
    void *context;
};

struct watch *watch_new(const char *uid);
void watch_free(struct watch *watch);

/* After a failure, the next poll tells whatever this one has not. */
LS_MUST_USE ls_status watch_poll(struct store *store, struct watch *const *watches, size_t count,
                                 const struct watch_listener *listener, struct ls_error *err);

/* A message of that type with the run's UID. The caller frees it. */
char *watch_notice(const struct watch *watch, const char *type);
