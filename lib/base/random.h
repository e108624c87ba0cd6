/* Unpredictable values from the kernel. Nothing that affects a run's result may use them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void random_bytes(void *out, size_t length);
/* Fills `out` with size - 1 hex digits and a NUL. */
void random_hex(char *out, size_t size);

enum { UUID_SIZE = 37 };
void random_uuid(char out[UUID_SIZE]);

/* The pause after `failures` failures in a row: first_ms doubled each time up to most_ms, then cut by up
 * to half, so that many clients do not come back together. */
int64_t random_backoff_ms(int failures, int64_t first_ms, int64_t most_ms);
