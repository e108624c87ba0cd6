/* The memory that vectors are trained in. */
#pragma once

#include "worker/graph/files/model.h"

/* Zeroed, aligned, and in huge pages where the system has them, since rows are picked at random. NULL if
 * there is no room. */
float *table_memory_allocate(size_t floats, struct ls_error *err);
void table_memory_free(float *memory, size_t floats); /* Accepts NULL. */

/* Takes graph_table_floats from *memory on. */
struct embeddings table_memory_carve(float **memory, size_t count, size_t dimension);
