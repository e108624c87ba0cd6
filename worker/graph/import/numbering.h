/* Numbers any quantity of entity names in bounded memory. Each type's new names are ranked by a seeded hash,
 * which is a random order that depends on neither the bound nor the order of the input.
 *
 * Mentions of names are dealt into piles by that hash. A pile is numbered by itself, and gives an answer for
 * each mention in their order, so the asker has only to remember which pile it was. */
#pragma once

#include "worker/graph/files/entities.h"
#include "worker/graph/import/workspace.h"

struct numbering;

struct place {
    uint64_t rank; /* Among the type's new names; or for an old one, its offset. */
    size_t partition;
    bool is_old, unseen; /* The latter is new, and in no edge to train on. */
};

struct type_tally {
    uint64_t old, added, unseen;
};

/* Borrows `workspace`. */
struct numbering *numbering_open(struct workspace *workspace, size_t type_count);
void numbering_close(struct numbering *numbering); /* Accepts NULL. */

uint64_t numbering_hash(const struct numbering *numbering, size_t type, struct string name);
/* Before any mention: a name that has its place already. */
void numbering_keep(struct numbering *numbering, size_t type, struct string name, size_t partition,
                    uint32_t offset);
/* Returns its pile. */
uint8_t numbering_mention(struct numbering *numbering, size_t type, struct string name, uint64_t hash,
                          bool trained);

/* After the last mention. The others below come after it. */
LS_MUST_USE ls_status numbering_resolve(struct numbering *numbering, struct ls_error *err);
struct type_tally numbering_tally(const struct numbering *numbering, size_t type);
/* The answer to the pile's next mention. */
struct place numbering_answer(struct numbering *numbering, uint8_t pile);

/* Once for each type: its new names, by rank. */
typedef void ranked_visitor(void *context, uint64_t rank, struct string name);
LS_MUST_USE ls_status numbering_visit(struct numbering *numbering, size_t type, ranked_visitor *visit,
                                      void *context, struct ls_error *err);
