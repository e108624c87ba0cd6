#include "worker/sync/sharded/numbering.h"

#include <stdlib.h>
#include <string.h>

#include "worker/sync/sharded/room.h"

ls_status numbering_reset(struct numbering *numbering, size_t most_keys, struct ls_error *err)
{
    numbering->bits = 4;
    while ((size_t)1 << numbering->bits < 2 * most_keys)
        numbering->bits++;
    size_t count = (size_t)1 << numbering->bits;
    numbering->cells = room_for(numbering->cells, &numbering->capacity, count, sizeof *numbering->cells, err);
    if (!numbering->cells)
        return LS_RETRY;
    memset(numbering->cells, 0, count * sizeof *numbering->cells);
    return LS_OK;
}

void numbering_free(struct numbering *numbering)
{
    free(numbering->cells);
}
