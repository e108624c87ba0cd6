/* Finite numbers in the fewest decimal digits that read back as the same number, laid out as Python does:
 * 1.0, 0.001, 1e-05, 1e+16. Each returns the length, and writes no NUL. */
#pragma once

#include <stddef.h>

enum { SHORTEST_SIZE = 32 };

size_t shortest_double(char out[SHORTEST_SIZE], double value);
size_t shortest_float(char out[SHORTEST_SIZE], float value);
