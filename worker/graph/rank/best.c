#include "worker/graph/rank/best.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/math/kernels.h"

enum { LOCKS = 64 };

/* While it lasts, an inquiry's candidates are a heap with the worst on top. */
struct search {
    struct inquiry **distinct;
    _Atomic float *floors; /* For each: what a candidate needs at least. */
    size_t top;
    pthread_mutex_t locks[LOCKS];
};

static bool is_better(struct candidate a, struct candidate b)
{
    return a.score != b.score ? a.score > b.score : a.entity < b.entity;
}

static int compare_candidates(const void *a, const void *b)
{
    const struct candidate *first = a, *second = b;
    return is_better(*second, *first) - is_better(*first, *second);
}

static void offer(struct inquiry *inquiry, size_t top, struct candidate candidate)
{
    struct candidate *heap = inquiry->best;
    size_t at = 0;
    if (inquiry->found < top) {
        for (at = inquiry->found++; at > 0 && is_better(heap[(at - 1) / 2], candidate); at = (at - 1) / 2)
            heap[at] = heap[(at - 1) / 2];
        heap[at] = candidate;
        return;
    }
    if (!is_better(candidate, heap[0]))
        return;
    for (size_t child; (child = 2 * at + 1) < top; at = child) {
        child += child + 1 < top && is_better(heap[child], heap[child + 1]);
        if (!is_better(candidate, heap[child]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = candidate;
}

static void take_best(void *context, const struct scored *scored)
{
    struct search *search = context;
    struct inquiry *inquiry = search->distinct[scored->query];
    float least = search->floors[scored->query];
    if (kernels_best()->chained->count_not_below(scored->scores, scored->count, least) == 0)
        return;
    uint64_t self = inquiry->question == ASK_NEIGHBOURS ? inquiry->query.anchor : ENTITY_NONE;
    pthread_mutex_lock(&search->locks[scored->query % LOCKS]);
    for (size_t i = 0, known = 0; i < scored->count; i++)
        if (known < scored->known_count && scored->known[known] == i)
            known++;
        else if (scored->scores[i] >= least && scored->first + i != self)
            offer(inquiry, search->top, (struct candidate){ scored->first + i, scored->scores[i] });
    if (inquiry->found == search->top)
        search->floors[scored->query] = inquiry->best[0].score;
    pthread_mutex_unlock(&search->locks[scored->query % LOCKS]);
}

static int compare_inquiries(const void *a, const void *b)
{
    const struct inquiry *first = *(struct inquiry *const *)a, *second = *(struct inquiry *const *)b;
    return first->question != second->question ? entity_compare(first->question, second->question)
                                               : query_compare(&first->query, &second->query);
}

/* They are sorted, and have one question. */
static ls_status answer(struct sweep *sweep, struct search *search, struct inquiry **sorted, size_t count,
                        struct ls_error *err)
{
    struct query *queries = memory_new(count, sizeof *queries);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        if (i == 0 || compare_inquiries(&sorted[i - 1], &sorted[i]) != 0) {
            search->floors[distinct] = -INFINITY;
            search->distinct[distinct] = sorted[i];
            queries[distinct++] = sorted[i]->query;
        }
    ls_status rc = sweep_ask(sweep, sorted[0]->question, queries, distinct, err);
    if (rc == LS_OK)
        rc = sweep_run(sweep, take_best, search, err);
    for (size_t i = 0; rc == LS_OK && i < count; i++)
        if (i == 0 || compare_inquiries(&sorted[i - 1], &sorted[i]) != 0) {
            qsort(sorted[i]->best, sorted[i]->found, sizeof(struct candidate), compare_candidates);
        } else {
            sorted[i]->found = sorted[i - 1]->found;
            memcpy(sorted[i]->best, sorted[i - 1]->best, sorted[i]->found * sizeof(struct candidate));
        }
    free(queries);
    return rc;
}

ls_status best_find(struct sweep *sweep, struct inquiry *inquiries, size_t count, size_t top,
                    struct ls_error *err)
{
    struct inquiry **sorted = memory_new(count + 1, sizeof(struct inquiry *));
    struct search search = { .distinct = memory_new(count + 1, sizeof(struct inquiry *)),
                             .floors = memory_new(count + 1, sizeof *search.floors),
                             .top = top };
    for (size_t i = 0; i < LOCKS; i++)
        search.locks[i] = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (size_t i = 0; i < count; i++) {
        sorted[i] = &inquiries[i];
        inquiries[i].found = 0;
    }
    qsort(sorted, count, sizeof(struct inquiry *), compare_inquiries);
    ls_status rc = LS_OK;
    for (size_t begin = 0, end = 0; rc == LS_OK && begin < count; begin = end) {
        while (end < count && sorted[end]->question == sorted[begin]->question)
            end++;
        rc = answer(sweep, &search, sorted + begin, end - begin, err);
    }
    free(sorted);
    free(search.distinct);
    free((void *)search.floors);
    return rc;
}
