/* The objective of a world's batch by its definition: pair by pair, in double precision, with no gradients.
 * It shares only the draws of negatives and the places of parameters with the learner. */
#pragma once

#include "tests/unit/learn/world.h"

struct objective {
    double loss, penalty;
};

struct objective objective_at(const struct world *world, const double *values);
