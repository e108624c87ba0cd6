/* Time. Deadlines and durations use the monotonic clock; anything stored uses the wall clock. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

int64_t clock_monotonic_ms(void);
double clock_monotonic_seconds(void);
/* Since 1970. */
int64_t clock_wall_ms(void);
int64_t clock_wall_us(void);

/* A signal ends the sleep early. */
void clock_sleep_ms(int64_t duration_ms);

/* Waits on a condition, with `lock` held, until a monotonic deadline. False once the deadline has passed. */
bool clock_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ms);

enum { CLOCK_TEXT_SIZE = 40 };
/* RFC 3339 in UTC, with 0 to 6 fractional digits. Returns `out`. */
char *clock_format(char out[CLOCK_TEXT_SIZE], int64_t wall_ms, int digits);
/* Reads RFC 3339. On false, also for NULL, *wall_ms is untouched. */
bool clock_parse(const char *text, int64_t *wall_ms);
