/* Where the ranges of a text file begin. */
#pragma once

#include "worker/data/text/ranges.h"

/* A quoted cell with line breaks is sure to be noticed at a cut only up to this length. The range before a
 * mistaken cut ends within quotes, which is an error. */
enum { CUTS_REACH = 256 << 10 };

/* The offset of the first record of range `index`, or the file's size for the range after the last. */
LS_MUST_USE ls_status cuts_find(const struct ranges *file, size_t index, uint64_t *out, struct ls_error *err);

/* For cuts.c: the lines of [start, stop) of a plain file, with every byte in its place. */
LS_MUST_USE ls_status range_open_raw(const struct ranges *file, uint64_t start, uint64_t stop,
                                     struct range *out, struct ls_error *err);
