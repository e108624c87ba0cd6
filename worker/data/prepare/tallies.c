/* Tallies across threads and ranks. Counts add in any order, and whether there are too many words does not
 * depend on it either. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/prepare/crew.h"
#include "worker/data/prepare/survey.h"

enum { WINDOW_BYTES = 1 << 20 };

/* Its word follows, padded to 8 bytes. A count of 0 says that the tally has overflowed. */
struct entry {
    uint32_t tally, length;
    uint64_t count;
};

void tally_merge(struct tally *into, const struct tally *more)
{
    if (more->overflowed)
        tally_overflow(into);
    for (size_t i = 0; i < more->words.count; i++) {
        const struct word *word = &more->words.words[i];
        tally_count(into, (struct string){ word->text, word->length }, word->value);
    }
}

static void pack(struct text *out, const struct tally *tallies, size_t count)
{
    for (uint32_t t = 0; t < count; t++) {
        if (tallies[t].overflowed)
            text_append(out, &(struct entry){ .tally = t }, sizeof(struct entry));
        for (size_t i = 0; i < tallies[t].words.count; i++) {
            const struct word *word = &tallies[t].words.words[i];
            text_append(out, &(struct entry){ t, (uint32_t)word->length, word->value }, sizeof(struct entry));
            text_append(out, word->text, word->length);
            text_append(out, (char[8]){ 0 }, -word->length % 8);
        }
    }
}

static void unpack(const char *at, const char *end, struct tally *tallies)
{
    for (struct entry entry; at < end; at += sizeof entry + ((size_t)entry.length + 7) / 8 * 8) {
        memcpy(&entry, at, sizeof entry);
        if (entry.count)
            tally_count(&tallies[entry.tally], (struct string){ at + sizeof entry, entry.length },
                        entry.count);
        else
            tally_overflow(&tallies[entry.tally]);
    }
}

/* Exchanges what the ranks [first, end) have packed. `starts` are their places if all were joined. */
static ls_status pool_window(struct collective *gang, const struct text *own, const uint64_t *starts,
                             size_t first, size_t end, struct tally *tallies, struct ls_error *err)
{
    size_t rank = (size_t)collective_rank(gang), bytes = starts[end] - starts[first];
    char *window = memory_large(bytes + 1, 1, "the categories", err);
    if (!window)
        return LS_IO;
    if (rank >= first && rank < end && own->length)
        memcpy(window + starts[rank] - starts[first], own->data, own->length);
    ls_status rc = crew_pool(gang, window, bytes / 8, err);
    for (size_t other = first; other < end && rc == LS_OK; other++)
        if (other != rank)
            unpack(window + starts[other] - starts[first], window + starts[other + 1] - starts[first],
                   tallies);
    free(window);
    return rc;
}

ls_status tallies_pool(struct collective *gang, struct tally *tallies, size_t count, struct ls_error *err)
{
    if (!gang || collective_size(gang) == 1)
        return LS_OK;
    size_t ranks = (size_t)collective_size(gang);
    struct text own = { 0 };
    uint64_t *starts = memory_new(ranks + 1, sizeof *starts);
    pack(&own, tallies, count);
    starts[collective_rank(gang) + 1] = own.length;
    ls_status rc = crew_pool(gang, starts, ranks + 1, err);
    for (size_t rank = 0; rank < ranks; rank++)
        starts[rank + 1] += starts[rank];
    for (size_t first = 0, end = 1; end <= ranks && rc == LS_OK; end++) {
        if (end < ranks && starts[end] - starts[first] < WINDOW_BYTES)
            continue;
        rc = pool_window(gang, &own, starts, first, end, tallies, err);
        first = end;
    }
    text_free(&own);
    free(starts);
    return rc;
}
