/* Opening and closing a gang, and its memory. */
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "collective/gang.h"
#include "collective/roster.h"

/* Far more than any machine has, and small enough that no size computed from it overflows. */
static const size_t most_bytes = (size_t)1 << 44;

static ls_status meet_over_link(void *context, bool *agreed, struct ls_error *err)
{
    struct collective *c = context;
    bool votes[TREE_MOST_RANKS] = { 0 };
    votes[c->watch.rank] = *agreed;
    ls_status rc = gang_gather(c, votes, sizeof *votes, err);
    for (int i = 0; i < c->node.size; i++)
        *agreed = *agreed && votes[c->node.ranks[i]];
    return rc;
}

static ls_status find_placement(struct collective *c, bool maps, uint64_t host, struct ls_error *err)
{
    int *leaders = memory_new(c->watch.size, sizeof *leaders);
    for (int rank = 0; rank < c->watch.size; rank++)
        leaders[rank] = rank;
    ls_status rc = maps ? probe_leaders(c, host ? host : probe_host(c->folder), leaders, err)
                        : meet_over_link(c, &(bool){ true }, err);
    if (rc == LS_OK)
        placement_build(&c->placement, leaders, c->watch.size);
    free(leaders);
    return rc;
}

static ls_status open_node(struct collective *c, struct ls_error *err)
{
    const struct site *site = &c->placement.sites[c->placement.site_of[c->watch.rank]];
    c->node = (struct node){ &c->watch, c->folder, .size = site->size, .ranks = site->ranks, .file = -1 };
    while (site->ranks[c->node.index] != c->watch.rank)
        c->node.index++;
    if (c->placement.site_count == c->watch.size)
        return LS_OK;
    return node_open(&c->node, &(struct node_meeting){ meet_over_link, c }, err);
}

/* Gives the link its working memory, or drops it if no rank needs it. */
static ls_status settle_link(struct collective *c, struct ls_error *err)
{
    if (c->placement.site_count > 1) {
        c->outgoing = aligned_alloc(sysconf(_SC_PAGESIZE), 2 * c->link_ops->round_bytes);
        if (!c->outgoing)
            return ls_fail(err, LS_IO, "allocate room for the sums between nodes: %m");
        c->incoming = c->outgoing + c->link_ops->round_bytes / sizeof(float);
    } else if (c->link) {
        c->link_ops->close(c->link, true);
        c->link = NULL;
    }
    return LS_OK;
}

static void describe(struct collective *c)
{
    int size = c->watch.size, nodes = c->placement.site_count;
    const char *within = c->node.written_back ? "a mapped file on the volume" : "a mapped file";
    const char *between = c->link_ops->means;
    if (size == 1)
        c->description = memory_string("1 rank");
    else if (nodes == 1)
        c->description = text_format("%d ranks on 1 node, through %s", size, within);
    else if (nodes == size)
        c->description = text_format("%d ranks, through %s", size, between);
    else
        c->description = text_format("%d ranks on %d nodes, through %s within each and %s between", size,
                                     nodes, within, between);
}

static ls_status allocate(struct collective *c, size_t capacity, enum buffer_kind kind,
                          struct collective_buffer **out, struct ls_error *err)
{
    if (capacity > most_bytes / sizeof(float))
        return ls_fail(err, LS_INVALID, "a buffer of %zu floats is too large", capacity);
    size_t page = sysconf(_SC_PAGESIZE) / sizeof(float), padded = (capacity + page - 1) / page * page;
    size_t stride = kind == BUFFER_PER_RANK ? padded : 0;
    void *memory = NULL;
    ls_status rc = node_map(&c->node, (padded + stride * (c->node.size - 1)) * sizeof(float), &memory, err);
    if (rc != LS_OK)
        return rc;
    struct buffer *buffer = memory_new(1, sizeof *buffer);
    *buffer = (struct buffer){ .next = c->buffers, .first = memory, .stride = stride, .kind = kind };
    buffer->public = (struct collective_buffer){ buffer->first + c->node.index * stride, capacity };
    c->buffers = buffer;
    *out = &buffer->public;
    return LS_OK;
}

static ls_status assemble(struct collective *c, const struct collective_config *config, bool maps,
                          uint64_t host, struct ls_error *err)
{
    ls_status rc = config->size > 1 ? c->link_ops->open(config, &c->watch, &c->link, err) : LS_OK;
    if (rc != LS_OK || (rc = find_placement(c, maps, host, err)) != LS_OK ||
        (rc = open_node(c, err)) != LS_OK || (rc = settle_link(c, err)) != LS_OK ||
        (rc = allocate(c, 2 * MAILBOX_FLOATS, BUFFER_PER_RANK, &c->mailboxes, err)) != LS_OK ||
        (rc = allocate(c, SUM_FLOATS, BUFFER_PER_RANK, &c->doubles, err)) != LS_OK)
        return rc;
    describe(c);
    c->watch.timeout_ms = config->timeout_ms;
    return LS_OK;
}

static ls_status check_config(const struct collective_config *config, bool joins, struct ls_error *err)
{
    if (config->size < 1 || config->size > TREE_MOST_RANKS)
        return ls_fail(err, LS_INVALID, "there can be 1 to %d ranks, not %d", TREE_MOST_RANKS, config->size);
    if (config->rank < 0 || config->rank >= config->size)
        return ls_fail(err, LS_INVALID, "rank %d is not one of 0 to %d", config->rank, config->size - 1);
    if (joins && (!config->folder || !*config->folder))
        return ls_fail(err, LS_INVALID, "several ranks need a folder to meet in");
    return LS_OK;
}

ls_status gang_open(const struct collective_config *config, uint64_t host, struct collective **out,
                    struct ls_error *err)
{
    const struct transport *transport = transport_find(config->transport, err);
    bool joins = transport && config->size > 1 && !(transport->dials && config->addresses);
    ls_status rc = transport ? check_config(config, joins, err) : LS_INVALID;
    if (rc != LS_OK || (joins && (rc = roster_join(config->folder, config->rank, err)) != LS_OK))
        return rc;

    struct collective *c = memory_new(1, sizeof *c);
    c->watch =
        (struct watch){ config->rank, config->size, config->open_timeout_ms, .signals = config->signals };
    c->tree.scratch = aligned_alloc(64, TREE_SCRATCH_BYTES);
    c->node.file = -1;
    c->link_ops = transport->link;
    c->round.sends = memory_new(config->size, sizeof *c->round.sends);
    c->round.receives = memory_new(config->size, sizeof *c->round.receives);
    c->add_floats = add_fastest();
    c->folder = memory_string(config->folder ? config->folder : "");
    c->joined = joins;
    c->blamed_rank = -1;
    watch_rest(&c->watch);
    rc = c->tree.scratch ? assemble(c, config, transport->maps, host, err)
                         : ls_fail(err, LS_IO, "allocate room for partial sums: %m");
    if ((rc = gang_finish(c, rc, err)) != LS_OK) {
        collective_close(c);
        return rc;
    }
    *out = c;
    return LS_OK;
}

ls_status collective_open(const struct collective_config *config, struct collective **out,
                          struct ls_error *err)
{
    return gang_open(config, 0, out, err);
}

void collective_close(struct collective *c)
{
    if (!c)
        return;
    if (!c->failed)
        gang_announce(c, (struct standing){ STANDING_LEFT, c->watch.rank });
    if (c->link)
        c->link_ops->close(c->link, false);
    node_close(&c->node);
    if (c->joined)
        roster_leave(c->folder, c->watch.rank);
    for (struct buffer *buffer; (buffer = c->buffers);) {
        c->buffers = buffer->next;
        free(buffer);
    }
    placement_free(&c->placement);
    free(c->tree.scratch);
    free(c->round.sends);
    free(c->round.receives);
    free(c->outgoing);
    free(c->folder);
    free(c->description);
    free(c);
}

ls_status collective_allocate(struct collective *c, size_t capacity, enum buffer_kind kind,
                              struct collective_buffer **out, struct ls_error *err)
{
    return gang_finish(c, allocate(c, capacity, kind, out, err), err);
}

ls_status collective_share(struct collective *c, size_t bytes, void **out, struct ls_error *err)
{
    ls_status rc = bytes > most_bytes ? ls_fail(err, LS_INVALID, "%zu bytes are too many to share", bytes)
                                      : node_map(&c->node, bytes, out, err);
    return gang_finish(c, rc, err);
}

int collective_rank(const struct collective *c)
{
    return c->watch.rank;
}

int collective_size(const struct collective *c)
{
    return c->watch.size;
}

int collective_blamed_rank(const struct collective *c)
{
    return c->blamed_rank;
}

const char *collective_describe(const struct collective *c)
{
    return c->description;
}

struct collective_node collective_node(const struct collective *c)
{
    return (struct collective_node){ c->node.index, c->node.size };
}
