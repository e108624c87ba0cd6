/* Names are kept exactly, so a slip in a text file makes a new entity. These are the slips that show. */
#pragma once

#include "worker/data/number.h"
#include "worker/graph/import/edge_list.h"

enum { DOUBTS_SAMPLE = 4096 };

/* About how many names differ among the first edges. */
struct variety {
    bool seen[DOUBTS_SAMPLE];
    size_t count;
};

/* Of one file. Starts zeroed. Each line is the first of its kind, or 0. */
struct edge_doubts {
    size_t spaced_line, remark_line, word_line;
    uint64_t numbers, words; /* The ends that are all digits, and the others. */
    char word[EXCERPT_SIZE];
    size_t sampled;
    struct variety relations, tails;
};

/* `text` is the start of the edge's line. */
void edge_doubts_weigh(struct edge_doubts *doubts, const struct named_edge *edge, const char *text,
                       size_t line);
void edge_doubts_note(const struct edge_doubts *doubts, const struct edge_list *list, const char *path,
                      cJSON *notes);
