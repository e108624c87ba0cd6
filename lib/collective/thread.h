#pragma once

#include <pthread.h>
#include <stdbool.h>

/* Starts a thread that takes none of the program's signals. On false, errno says why. */
bool thread_start_quiet(pthread_t *thread, void *(*run)(void *), void *context);
