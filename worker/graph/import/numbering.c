#include "worker/graph/import/numbering.h"

#include <stdlib.h>

#include <xxhash.h>

#include "base/memory.h"
#include "worker/graph/import/key_sort.h"
#include "worker/graph/import/name_table.h"
#include "worker/math/hash.h"

enum { IS_TRAINED = 1, IS_OLD = 2 };
/* A mention is 32 bits of flags, type and length; then the answer if it is old; then the name. */
enum { TYPE_SHIFT = 22, FLAGS_SHIFT = 30 };
/* An answer is 64 bits. The partition is that of an old name. */
enum { PARTITION_SHIFT = 48, UNSEEN_SHIFT = 62, OLD_SHIFT = 63 };
static const uint64_t most_pile_bytes = (uint64_t)64 << 30; /* Keeps a pile's names within 32 bits. */

_Static_assert(GRAPH_MOST_NAME_BYTES < 1 << TYPE_SHIFT, "a length must fit below the type");
_Static_assert(GRAPH_MOST_TYPES <= 256 && GRAPH_MOST_PARTITIONS <= 256, "these take a byte each");

struct mention {
    uint8_t type, flags;
    uint64_t answer;
    struct string name;
};

struct numbering {
    struct workspace *workspace;
    size_t type_count;
    uint64_t seed, salts[GRAPH_MOST_TYPES];
    struct type_tally tallies[GRAPH_MOST_TYPES];
    struct spool_file mention_file, answer_file, name_file;
    struct spool mentions[PILES], answers[PILES], names[GRAPH_MOST_TYPES];
    struct spool_reader answer_readers[PILES];
    struct name_table table;
    char name[GRAPH_MOST_NAME_BYTES];
};

struct numbering *numbering_open(struct workspace *workspace, size_t type_count)
{
    struct numbering *numbering = memory_new(1, sizeof *numbering);
    numbering->workspace = workspace;
    numbering->type_count = type_count;
    numbering->seed = hash_mix(workspace->seed, HASH_WEIGHTS);
    numbering->mention_file.space = numbering->answer_file.space = numbering->name_file.space =
        &workspace->spools;
    for (size_t pile = 0; pile < PILES; pile++) {
        numbering->mentions[pile].file = &numbering->mention_file;
        numbering->answers[pile].file = &numbering->answer_file;
    }
    for (size_t type = 0; type < type_count; type++) {
        numbering->names[type].file = &numbering->name_file;
        numbering->salts[type] = hash_mix(numbering->seed, type);
    }
    return numbering;
}

void numbering_close(struct numbering *numbering)
{
    if (!numbering)
        return;
    for (size_t pile = 0; pile < PILES; pile++) {
        spool_reader_close(&numbering->answer_readers[pile]);
        spool_clear(&numbering->mentions[pile]);
        spool_clear(&numbering->answers[pile]);
    }
    for (size_t type = 0; type < numbering->type_count; type++)
        spool_clear(&numbering->names[type]);
    spool_file_close(&numbering->mention_file);
    spool_file_close(&numbering->answer_file);
    spool_file_close(&numbering->name_file);
    name_table_free(&numbering->table);
    free(numbering);
}

/* Equal text has another hash in each type, so the table keeps the types apart. */
uint64_t numbering_hash(const struct numbering *numbering, size_t type, struct string name)
{
    return XXH3_64bits_withSeed(name.data, name.length, numbering->seed) ^ numbering->salts[type];
}

static inline void write_mention(struct spool *spool, const struct mention *mention)
{
    uint32_t head = (uint32_t)mention->flags << FLAGS_SHIFT | (uint32_t)mention->type << TYPE_SHIFT |
                    (uint32_t)mention->name.length;
    spool_write(spool, &head, sizeof head);
    if (mention->flags & IS_OLD)
        spool_write(spool, &mention->answer, sizeof mention->answer);
    spool_write(spool, mention->name.data, mention->name.length);
}

/* The name lasts until the next read. A returned struct would stall on its copy. */
static inline void read_mention(struct numbering *numbering, struct spool_reader *reader, struct mention *out)
{
    uint32_t head;
    spool_read(reader, &head, sizeof head);
    out->type = (uint8_t)(head >> TYPE_SHIFT);
    out->flags = (uint8_t)(head >> FLAGS_SHIFT);
    out->name.length = head % (1 << TYPE_SHIFT);
    out->answer = 0;
    if (out->flags & IS_OLD)
        spool_read(reader, &out->answer, sizeof out->answer);
    if (reader->at && out->name.length <= (size_t)(reader->end - reader->at)) {
        out->name.data = reader->at;
        reader->at += out->name.length;
    } else {
        out->name.data = numbering->name;
        spool_read(reader, numbering->name, out->name.length);
    }
}

void numbering_keep(struct numbering *numbering, size_t type, struct string name, size_t partition,
                    uint32_t offset)
{
    uint64_t answer = (uint64_t)1 << OLD_SHIFT | (uint64_t)partition << PARTITION_SHIFT | offset;
    write_mention(&numbering->mentions[numbering_hash(numbering, type, name) >> (64 - PILE_BITS)],
                  &(struct mention){ (uint8_t)type, IS_OLD, answer, name });
    numbering->tallies[type].old++;
}

uint8_t numbering_mention(struct numbering *numbering, size_t type, struct string name, uint64_t hash,
                          bool trained)
{
    uint8_t pile = (uint8_t)(hash >> (64 - PILE_BITS));
    write_mention(&numbering->mentions[pile],
                  &(struct mention){ (uint8_t)type, trained ? IS_TRAINED : 0, 0, name });
    return pile;
}

/* Fills the table, and notes each mention's entry in `numbers`. Clears *fits, and stops, at too many names.
 */
static ls_status gather(struct numbering *numbering, struct spool *mentions, struct spool *numbers,
                        bool may_split, bool *fits, struct ls_error *err)
{
    struct name_table *table = &numbering->table;
    uint64_t most_bytes = LS_MIN(numbering->workspace->pile_bytes, most_pile_bytes);
    struct spool_reader reader = spool_reader_open(mentions, false);
    ls_status rc = LS_OK;
    name_table_empty(table);
    for (uint64_t i = 0; rc == LS_OK && *fits && spool_has_more(&reader); i++) {
        struct mention mention;
        read_mention(numbering, &reader, &mention);
        uint64_t hash = numbering_hash(numbering, mention.type, mention.name);
        uint32_t number = (uint32_t)name_table_find(table, hash, mention.name);
        if (number == table->count) {
            *fits = !may_split || table->count == 0 ||
                    name_table_bytes(table) + 2 * table->count * sizeof(struct keyed) <= most_bytes;
            struct name_entry *entry = name_table_add(table, hash, mention.name);
            entry->type = mention.type;
            entry->value = mention.answer;
        }
        table->entries[number].flags |= mention.flags;
        if (!(mention.flags & IS_OLD))
            spool_write(numbers, &number, sizeof number);
        rc = workspace_tick_at(numbering->workspace, i, err);
    }
    spool_reader_close(&reader);
    spool_seal(numbers);
    return rc;
}

static ls_status rank_names(struct numbering *numbering, struct ls_error *err)
{
    struct name_table *table = &numbering->table;
    struct keyed *order = memory_large(2 * table->count, sizeof *order, "ranking names", err);
    if (!order)
        return LS_RETRY;
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++)
        if (!(table->entries[i].flags & IS_OLD))
            order[count++] = (struct keyed){ table->entries[i].hash, .index = (uint32_t)i };
    key_sort(order, order + count, count);
    for (size_t i = 0; i < count; i++) {
        struct name_entry *entry = &table->entries[order[i].index];
        struct type_tally *tally = &numbering->tallies[entry->type];
        uint64_t unseen = !(entry->flags & IS_TRAINED);
        entry->value = unseen << UNSEEN_SHIFT | tally->added++;
        tally->unseen += unseen;
        write_mention(&numbering->names[entry->type],
                      &(struct mention){ .name = name_table_name(table, order[i].index) });
    }
    free(order);
    return LS_OK;
}

static ls_status answer_all(struct numbering *numbering, struct spool *numbers, struct spool *answers,
                            struct ls_error *err)
{
    struct spool_reader reader = spool_reader_open(numbers, true);
    ls_status rc = LS_OK;
    for (uint64_t i = 0; rc == LS_OK && spool_has_more(&reader); i++) {
        uint32_t number;
        spool_read(&reader, &number, sizeof number);
        spool_write(answers, &numbering->table.entries[number].value, sizeof(uint64_t));
        rc = workspace_tick_at(numbering->workspace, i, err);
    }
    spool_reader_close(&reader);
    return rc;
}

/* A pile that was too large, in parts. `route` has each mention's part. */
struct split {
    struct spool_file file;
    struct spool route, mentions[SPLITS], answers[SPLITS];
};

static ls_status deal(struct numbering *numbering, struct spool *mentions, int shift, struct split *split,
                      struct ls_error *err)
{
    struct spool_reader reader = spool_reader_open(mentions, true);
    ls_status rc = LS_OK;
    for (uint64_t i = 0; rc == LS_OK && spool_has_more(&reader); i++) {
        struct mention mention;
        read_mention(numbering, &reader, &mention);
        uint8_t part = numbering_hash(numbering, mention.type, mention.name) >> shift & (SPLITS - 1);
        write_mention(&split->mentions[part], &mention);
        if (!(mention.flags & IS_OLD))
            spool_write(&split->route, &part, sizeof part);
        rc = workspace_tick_at(numbering->workspace, i, err);
    }
    spool_reader_close(&reader);
    spool_seal(&split->route);
    for (size_t part = 0; part < SPLITS; part++)
        spool_seal(&split->mentions[part]);
    return rc;
}

static ls_status collect(struct numbering *numbering, struct split *split, struct spool *answers,
                         struct ls_error *err)
{
    struct spool_reader route = spool_reader_open(&split->route, true), parts[SPLITS];
    for (size_t part = 0; part < SPLITS; part++)
        parts[part] = spool_reader_open(&split->answers[part], true);
    ls_status rc = LS_OK;
    for (uint64_t i = 0; rc == LS_OK && spool_has_more(&route); i++) {
        uint8_t part;
        uint64_t answer;
        spool_read(&route, &part, sizeof part);
        spool_read(&parts[part], &answer, sizeof answer);
        spool_write(answers, &answer, sizeof answer);
        rc = workspace_tick_at(numbering->workspace, i, err);
    }
    spool_reader_close(&route);
    for (size_t part = 0; part < SPLITS; part++)
        spool_reader_close(&parts[part]);
    return rc;
}

static ls_status resolve_pile(struct numbering *numbering, struct spool *mentions, int shift,
                              struct spool *answers, struct ls_error *err);

static ls_status resolve_in_parts(struct numbering *numbering, struct spool *mentions, int shift,
                                  struct spool *answers, struct ls_error *err)
{
    struct split split = { .file = { .space = &numbering->workspace->spools }, .route.file = &split.file };
    for (size_t part = 0; part < SPLITS; part++)
        split.mentions[part].file = split.answers[part].file = &split.file;
    ls_status rc = deal(numbering, mentions, shift, &split, err);
    for (size_t part = 0; rc == LS_OK && part < SPLITS; part++)
        rc = resolve_pile(numbering, &split.mentions[part], shift, &split.answers[part], err);
    if (rc == LS_OK)
        rc = collect(numbering, &split, answers, err);
    spool_clear(&split.route);
    for (size_t part = 0; part < SPLITS; part++) {
        spool_clear(&split.mentions[part]);
        spool_clear(&split.answers[part]);
    }
    spool_file_close(&split.file);
    return rc;
}

/* The names' hashes agree from the bit `shift` up. */
static ls_status resolve_pile(struct numbering *numbering, struct spool *mentions, int shift,
                              struct spool *answers, struct ls_error *err)
{
    struct spool_file file = { .space = &numbering->workspace->spools };
    struct spool numbers = { .file = &file };
    bool fits = true;
    ls_status rc = gather(numbering, mentions, &numbers, shift >= SPLIT_BITS, &fits, err);
    if (rc == LS_OK && fits) {
        spool_clear(mentions);
        if ((rc = rank_names(numbering, err)) == LS_OK)
            rc = answer_all(numbering, &numbers, answers, err);
    }
    spool_clear(&numbers);
    spool_file_close(&file);
    if (rc == LS_OK && !fits)
        rc = resolve_in_parts(numbering, mentions, shift - SPLIT_BITS, answers, err);
    spool_seal(answers);
    return rc;
}

ls_status numbering_resolve(struct numbering *numbering, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (size_t pile = 0; pile < PILES; pile++)
        spool_seal(&numbering->mentions[pile]);
    for (size_t pile = 0; rc == LS_OK && pile < PILES; pile++) {
        rc = resolve_pile(numbering, &numbering->mentions[pile], 64 - PILE_BITS, &numbering->answers[pile],
                          err);
        numbering->answer_readers[pile] = spool_reader_open(&numbering->answers[pile], true);
    }
    for (size_t type = 0; type < numbering->type_count; type++)
        spool_seal(&numbering->names[type]);
    spool_file_close(&numbering->mention_file);
    name_table_free(&numbering->table);
    return rc == LS_OK ? workspace_tick(numbering->workspace, err) : rc;
}

struct type_tally numbering_tally(const struct numbering *numbering, size_t type)
{
    return numbering->tallies[type];
}

struct place numbering_answer(struct numbering *numbering, uint8_t pile)
{
    uint64_t answer;
    spool_read(&numbering->answer_readers[pile], &answer, sizeof answer);
    return (struct place){ .rank = answer % ((uint64_t)1 << PARTITION_SHIFT),
                           .partition = (uint8_t)(answer >> PARTITION_SHIFT),
                           .is_old = answer >> OLD_SHIFT,
                           .unseen = answer >> UNSEEN_SHIFT & 1 };
}

ls_status numbering_visit(struct numbering *numbering, size_t type, ranked_visitor *visit, void *context,
                          struct ls_error *err)
{
    struct spool_reader reader = spool_reader_open(&numbering->names[type], true);
    ls_status rc = LS_OK;
    for (uint64_t rank = 0; rc == LS_OK && spool_has_more(&reader); rank++) {
        struct mention mention;
        read_mention(numbering, &reader, &mention);
        visit(context, rank, mention.name);
        rc = workspace_tick_at(numbering->workspace, rank, err);
    }
    spool_reader_close(&reader);
    return rc == LS_OK ? workspace_tick(numbering->workspace, err) : rc;
}
