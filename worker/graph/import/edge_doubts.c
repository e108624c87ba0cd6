#include "worker/graph/import/edge_doubts.h"

#include <inttypes.h>

#include <xxhash.h>

#include "worker/graph/import/edge_columns.h"
#include "worker/graph/import/edge_line.h"

enum { NUMBERS_FOR_A_WORD = 4, RELATIONS_FOR_A_TAIL = 4, MANY_RELATIONS = 32 };

static bool has_outer_space(struct string name)
{
    return name.data && name.length && (name.data[0] == ' ' || name.data[name.length - 1] == ' ');
}

static bool is_all_digits(struct string name)
{
    for (size_t i = 0; i < name.length; i++)
        if (name.data[i] < '0' || name.data[i] > '9')
            return false;
    return true;
}

static void vary(struct variety *variety, struct string name)
{
    bool *seen = &variety->seen[XXH3_64bits(name.data, name.length) % DOUBTS_SAMPLE];
    variety->count += !*seen;
    *seen = true;
}

void edge_doubts_weigh(struct edge_doubts *doubts, const struct named_edge *edge, const char *text,
                       size_t line)
{
    if (doubts->sampled < DOUBTS_SAMPLE && edge->relation.data && edge->ends[ROLE_TAIL].length) {
        doubts->sampled++;
        vary(&doubts->relations, edge->relation);
        vary(&doubts->tails, edge->ends[ROLE_TAIL]);
    }
    if (!doubts->remark_line && edge_line_is_remark(text))
        doubts->remark_line = line;
    if (!doubts->spaced_line && (has_outer_space(edge->ends[ROLE_HEAD]) ||
                                 has_outer_space(edge->ends[ROLE_TAIL]) || has_outer_space(edge->relation)))
        doubts->spaced_line = line;
    for (const struct string *end = edge->ends; end < edge->ends + SIDE_COUNT; end++) {
        if (is_all_digits(*end)) {
            doubts->numbers += end->length > 0;
        } else if (doubts->words++ == 0) {
            doubts->word_line = line;
            excerpt(doubts->word, end->data, end->length);
        }
    }
}

void edge_doubts_note(const struct edge_doubts *doubts, const struct edge_list *list, const char *path,
                      cJSON *notes)
{
    if (!list->columns &&
        doubts->relations.count >= LS_MAX(RELATIONS_FOR_A_TAIL * doubts->tails.count, (size_t)MANY_RELATIONS))
        edge_note(notes,
                  "%s: has far more relations than tails; if its columns are not head, relation and tail, "
                  "give --columns or --weight (data.features, data.weight)",
                  path);
    if (doubts->remark_line)
        edge_note(notes, "%s: line %zu is taken for an edge; if it is a comment, remove it", path,
                  doubts->remark_line);
    if (doubts->spaced_line)
        edge_note(notes, "%s: line %zu: a name begins or ends with a space, which is part of it", path,
                  doubts->spaced_line);
    /* pandas writes 7.0 throughout a column that had a gap, and 7 in the other. */
    bool from_floats = text_ends_with(doubts->word, ".0") && doubts->numbers;
    if (doubts->words && (from_floats || doubts->words * NUMBERS_FOR_A_WORD <= doubts->numbers))
        edge_note(notes,
                  "%s: line %zu: \"%s\" is an entity of its own, among %" PRIu64
                  " ends in plain digits; names are kept as they are written",
                  path, doubts->word_line, doubts->word, doubts->numbers);
}
