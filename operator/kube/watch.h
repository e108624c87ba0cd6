/* Follows one collection: a paged list, then a watch, and a new list whenever the watch's history is lost. */
#pragma once

#include "operator/kube/client.h"

enum { KUBE_VERSION_SIZE = 48 };

/* Fill in the first group and zero the rest. It must outlive `kube`. The callbacks must send nothing. */
struct watch {
    struct kube *kube;
    const char *path;
    const char *selector; /* A label selector, or NULL. */
    /* The object is borrowed and may be changed. A list can bring one that is older than our own write. */
    void (*on_object)(void *context, cJSON *object, bool deleted);
    /* A list is complete: whatever was last heard of before `began_ms` (monotonic) is gone. */
    void (*on_listed)(void *context, int64_t began_ms);
    void *context;

    bool listed; /* The owner has seen the whole collection. False again while it is listed anew. */

    bool busy;
    int failures;
    int64_t due_ms, began_ms;
    char version[KUBE_VERSION_SIZE];
    char *next_page;
};

/* Sends the next request if it is due. Returns when to call again (monotonic). */
int64_t watch_advance(struct watch *watch);
void watch_close(struct watch *watch);
