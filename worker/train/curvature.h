/* L-BFGS's memory of recent steps. Each rank keeps one slice of every vector. The two-loop recursion runs on
 * their dot products, so a direction costs one exchange and not one for each remembered step. */
#pragma once

#include "collective/collective.h"
#include "worker/train/state.h"

enum { CURVATURE_MOST_PAIRS = 64 };

struct curvature {
    size_t length, capacity, count;
    /* Oldest first. The entry at `count` is room for the next pair. */
    float *moves[CURVATURE_MOST_PAIRS + 1];   /* s: a change of the parameters. */
    float *changes[CURVATURE_MOST_PAIRS + 1]; /* y: the change of the gradient that came with it. */
    bool offered;                             /* That room is filled. */
    float *scaling;                           /* D: a guess at the inverse Hessian's diagonal. */
    double move_change[CURVATURE_MOST_PAIRS + 1][CURVATURE_MOST_PAIRS + 1];   /* s_i . y_j, for i <= j */
    double change_change[CURVATURE_MOST_PAIRS + 1][CURVATURE_MOST_PAIRS + 1]; /* y_i . D y_j */
    float *memory;
};

/* `length` is the slice's. The caller then fills in `scaling`. */
LS_MUST_USE ls_status curvature_init(struct curvature *c, size_t length, size_t capacity,
                                     struct ls_error *err);
void curvature_free(struct curvature *c);

/* Takes in the offered pair unless it shows no positive curvature, then sets direction = -H * gradient. */
LS_MUST_USE ls_status curvature_direction(struct curvature *c, struct collective *gang, const float *gradient,
                                          float *direction, struct ls_error *err);

/* For checkpoints. `count` is the length of a whole vector. */
void curvature_list_state(struct curvature *c, size_t count, struct trainer_state *state);
void curvature_save_numbers(const struct curvature *c, cJSON *numbers);
void curvature_restore(struct curvature *c, const cJSON *numbers);
