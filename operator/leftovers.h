/* Whether a run's agents have left points on its volume, as pure functions. An attempt counts as delivered
 * only if every one of its agents was heard to say so: a needless drain is cheap, and a missed one is a loss.
 */
#pragma once

#include "operator/cache.h"

/* As status.delivery keeps it. */
struct leftovers {
    int settled_attempts;  /* The pods of attempts below this have ended, and the rest here accounts for them.
                            */
    bool waiting;          /* Points may be on the volume. */
    bool lost;             /* Some were out of any drain's reach. */
    int drains;            /* Drain pods that have had their turn. The next one has the number after. */
    int failures;          /* Of those, in a row. */
    int64_t next_drain_ms; /* Wall clock, or 0. */
    char message[RUN_MESSAGE_SIZE]; /* Why the last drain failed. */
};

void leftovers_read(struct leftovers *leftovers, const cJSON *status);
/* Also says in the condition `Recorded` what that waits for. */
void leftovers_write(const struct leftovers *leftovers, const struct tracked *tracked, cJSON *status);

/* At an operator's first look at the run: allows for the pods that went while nobody watched. */
void leftovers_take_over(const struct leftovers *leftovers, const struct run_status *stored,
                         struct tracked *tracked);

/* Brings `leftovers` up to date with the pods and with the decided status. May add an event to `decision`,
 * and bring its wake time forward. */
void leftovers_decide(struct leftovers *leftovers, const struct tracked *tracked, bool has_claim,
                      int64_t now_ms, struct decision *decision);

/* No agent runs, and none is about to. A drain must not share the spools with one. */
bool leftovers_at_rest(const struct tracked *tracked, const struct run_status *status);
/* Whether a drain pod exists that may still be running. */
bool leftovers_have_pod(const struct tracked *tracked);
/* The caller frees the result: which points are not in Postgres, and where they are, for people. */
char *leftovers_describe(const struct tracked *tracked);
