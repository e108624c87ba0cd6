/* What other processes, alive or dead, leave in the data cache. */
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "worker/data/fetch/beat.h"
#include "worker/data/fetch/draft.h"
#include "worker/data/fetch/entry.h"

static char root[] = FUZZ_SCRATCH;

/* The clock stands still, so nobody can be found dead. */
static bool beat(const char *text, size_t length)
{
    struct beat_watch watch = { 0 };
    fuzz_scratch();
    promise(beat_look(&watch, FUZZ_SCRATCH "/beat", 1000) == BEAT_UNSURE && fuzz_put("beat", text, length));
    bool alive = beat_look(&watch, FUZZ_SCRATCH "/beat", 1000) == BEAT_ALIVE;
    promise(beat_look(&watch, FUZZ_SCRATCH "/beat", 1000) == BEAT_UNSURE);
    return alive;
}

/* The input is a mark and then its draft. A successor takes over all that the mark proves, or nothing. */
static bool mark(const char *text, size_t length)
{
    uint64_t stated[2] = { 0 };
    size_t mark_bytes = LS_MIN(length, sizeof stated), left_bytes = length - mark_bytes;
    memcpy(stated, text, mark_bytes);
    fuzz_scratch();
    promise(fuzz_put("left.mark", text, mark_bytes) && fuzz_put("left", text + mark_bytes, left_bytes));
    struct fetcher fetcher = { .root = root };
    struct beat *claim = beat_start(FUZZ_SCRATCH "/beat", 60000, NULL);
    atomic_bool abandon = false;
    struct draft draft = { .fetcher = &fetcher, .most_bytes = 1 << 20, .beat = claim, .abandon = &abandon };
    struct ls_error err;
    promise(claim && draft_open(&draft, FUZZ_SCRATCH "/draft", &err) == LS_OK &&
            draft_salvage(&draft, FUZZ_SCRATCH "/left", &err) == LS_OK);
    bool proven = stated[0] <= left_bytes && XXH3_64bits(text + mark_bytes, stated[0]) == stated[1];
    promise((uint64_t)draft.length == (proven ? stated[0] : 0));
    draft_close(&draft);
    beat_stop(claim);
    return proven;
}

static bool note(const char *text, size_t length)
{
    struct fetcher fetcher = { .root = root, .patience_ms = 60000, .nonce = "me" };
    if (memmem(text, length, "..", 2))
        return false;
    fuzz_scratch();
    promise(fuzz_put("entries/v/entry.json", text, length) && fuzz_put("entries/v/data/a.csv", "", 0) &&
            fuzz_put("entries/v/readers/another", "", 0));
    promise(entry_bytes(FUZZ_SCRATCH "/entries/v/entry.json") >= 0);
    bool opened = entry_open(&fetcher, "v");
    promise(!opened || text_starts_with(fetcher.leases->path, FUZZ_SCRATCH "/entries/v/data/"));
    entry_close_all(&fetcher);
    promise(!file_exists(FUZZ_SCRATCH "/entries/v/readers/me"));
    return opened;
}

static const struct fuzz_part parts[] = { { 'b', beat }, { 'm', mark }, { 'n', note } };
FUZZ_TARGET(parts)
