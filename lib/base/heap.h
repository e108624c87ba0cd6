/* Keeps the resident size of a program that runs for months near what it uses. Left alone, glibc keeps the
 * most that each thread ever had. */
#pragma once

/* Call this before starting threads, which then share one heap. */
void heap_keep_small(void);

/* Gives free pages back to the system, at most every few seconds. For the main loop. */
void heap_tidy(void);
