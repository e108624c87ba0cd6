/* From a manifest's `data` to a plan and a feed for each split, in a run or outside one. */
#pragma once

#include "collective/collective.h"
#include "worker/data/feed.h"
#include "worker/data/prepare/plan.h"
#include "worker/data/table.h"

enum { FINGERPRINT_SIZE = 24 };

enum target {
    TARGET_CLASS,
    TARGET_QUANTITY,
    TARGET_EITHER, /* For looking at data: classes, if the labels can be that. */
    TARGET_NONE,   /* No column is the label, and all targets are 0. */
};

struct preparation_request {
    const struct spec_data *data; /* Its paths are local. It must outlive the preparation. */
    const char *folder;           /* Where relative paths start. */
    uint64_t seed;
    enum target target;
    bool of_ratings; /* The features are the ids of a user and an item. */
    struct ids
        *ids; /* Those of `plan`, or NULL. They must outlive the preparation, and `widens` adds to them. */
    const cJSON *plan; /* A stored one to follow, or NULL. With one, any split may be absent. */
    bool widens;       /* Sparse training rows may add features to the stored plan. */
    int threads;
    struct collective *gang; /* All its ranks make the call together and share the work. May be NULL. */
    /* Where the plan needs no statistics, this rank may keep so many bytes of the rows that it has read, to
     * spare feed_load a second reading. */
    uint64_t keep_bytes;
    atomic_llong *ticks; /* May be NULL. */
};

struct preparation {
    struct plan *plan;
    struct feed *feeds[SPLIT_COUNT];                         /* NULL for a split that is absent. */
    char fingerprints[SPLIT_COUNT][FINGERPRINT_SIZE];        /* And "" here. */
    uint64_t filtered[SPLIT_COUNT], unlabelled[SPLIT_COUNT]; /* The rows of each source that are not used. */
    uint64_t unseen[SPLIT_COUNT];                            /* Rows with an id that training lacks. */
    uint64_t *class_rows; /* Each class's rows in the training source. NULL with a stored plan. */
    struct source *sources[SPLIT_COUNT]; /* Private. */
    struct ids *own_ids;                 /* Likewise. */
};

/* Reads every source once, and training ratings twice. Each feed has at least one row. Close it after a
 * failure too. */
LS_MUST_USE ls_status preparation_open(struct preparation *preparation,
                                       const struct preparation_request *request, struct ls_error *err);
void preparation_close(struct preparation *preparation); /* Accepts a zeroed one. */

/* Sets *out to all the rows, in one copy for each node, which lasts as long as both the gang and the
 * preparation. Its labels are targets. All ranks make the call together. */
LS_MUST_USE ls_status feed_load(struct feed *feed, struct dataset *out, struct ls_error *err);
/* Frees the rows that were kept for a feed_load that will not come. */
void feed_forget(struct feed *feed);

/* Its parts are the feed's. */
const struct table *feed_table(const struct feed *feed);
