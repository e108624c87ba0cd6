#include "collective/between.h"

#include <string.h>

static size_t length_of(struct slice range)
{
    return range.end - range.begin;
}

static const struct site *site_of(const struct collective *c, int rank)
{
    return &c->placement.sites[c->placement.site_of[rank]];
}

/* The other nodes, from 1. Each starts with its neighbour, so that they do not all read one file first. */
static const struct site *other_site(const struct collective *c, int distance)
{
    return &c->placement.sites[(c->placement.site_of[c->watch.rank] + distance) % c->placement.site_count];
}

/* This rank's place for `rank` if it is its courier, else -1. */
static int own_place_for(const struct collective *c, int rank)
{
    const struct site *home = site_of(c, c->watch.rank);
    if (site_of(c, rank) == home)
        return -1;
    struct courier courier = placement_courier(home, rank);
    return courier.rank == c->watch.rank ? courier.place : -1;
}

static struct parcel parcel_of(int peer, int place, size_t room, size_t count, float *values,
                               size_t following)
{
    return (struct parcel){
        peer, place, room * sizeof(float), count * sizeof(float), values, following * sizeof(float)
    };
}

/* Only a rank on its own sends straight from its buffer, which nobody else writes to. */
static size_t ready_after(const struct collective *c, size_t end, size_t last_end)
{
    return c->placement.site_count == c->watch.size ? last_end - end : 0;
}

static size_t ready_after_part(const struct collective *c, const struct window *window, int rank)
{
    return ready_after(c, window_part(c, window, rank).end,
                       collective_slice(window->count, rank, c->watch.size).end);
}

struct slice window_part(const struct collective *c, const struct window *window, int rank)
{
    struct slice slice = collective_slice(window->count, rank, c->watch.size);
    size_t begin = LS_MIN(slice.begin + window->skip, slice.end);
    return (struct slice){ begin, LS_MIN(begin + window->width, slice.end) };
}

void gang_set_terms(struct collective *c, const struct buffer *buffer, size_t begin)
{
    for (int i = 0; i < c->node.size; i++)
        c->tree.terms[c->node.ranks[i]] = (struct term){ buffer->first + i * buffer->stride + begin, 1 };
}

void gang_spread(const struct collective *c, const struct buffer *buffer, struct slice range)
{
    for (int i = 1; buffer->stride > 0 && i < c->node.size; i++) {
        float *target = buffer->first + (c->node.index + i) % c->node.size * buffer->stride;
        memcpy(target + range.begin, buffer->public.values + range.begin, length_of(range) * sizeof(float));
    }
}

/* This node's pieces summed over `range`, one after another: in `room`, unless there is nothing to add. */
static float *sum_pieces(struct collective *c, const struct buffer *buffer, struct slice range, float *room)
{
    if (c->node.size == 1)
        return buffer->public.values + range.begin;
    const struct site *home = site_of(c, c->watch.rank);
    size_t length = length_of(range);
    gang_set_terms(c, buffer, range.begin);
    for (int i = 0; i < home->piece_count; i++) {
        struct piece piece = home->pieces[i];
        float *sums = room + i * length;
        if (piece.span == 1)
            memcpy(sums, c->tree.terms[piece.first].values, length * sizeof(float));
        for (size_t done = 0; piece.span > 1 && done < length; done += TREE_BLOCK)
            tree_sum(&c->tree, piece.first, piece.span, done, LS_MIN(TREE_BLOCK, length - done), sums + done,
                     NULL);
    }
    return room;
}

/* Adds a receive for a node's pieces, each `length` long, and returns the room after them. */
static float *expect_pieces(struct collective *c, struct courier sender, size_t width, size_t length,
                            size_t following, float *room)
{
    const struct site *site = site_of(c, sender.rank);
    c->round.receives[c->round.receive_count++] = parcel_of(
        sender.rank, sender.place, site->piece_count * width, site->piece_count * length, room, following);
    for (int i = 0; i < site->piece_count; i++, room += length)
        c->tree.terms[site->pieces[i].first] = (struct term){ room, site->pieces[i].span };
    return room;
}

static ls_status exchange(struct collective *c, struct ls_error *err)
{
    return c->link_ops->exchange(c->link, &c->round, err);
}

ls_status between_scatter(struct collective *c, const struct window *window, struct ls_error *err)
{
    int pieces = site_of(c, c->watch.rank)->piece_count;
    size_t room = pieces * window->width;
    c->round.send_count = c->round.receive_count = 0;
    for (int rank = 0; rank < c->watch.size; rank++) {
        int place = own_place_for(c, rank);
        if (place < 0)
            continue;
        struct slice part = window_part(c, window, rank);
        float *sums = sum_pieces(c, window->buffer, part, c->outgoing + place * room);
        c->round.sends[c->round.send_count++] =
            parcel_of(rank, place, room, pieces * length_of(part), sums, ready_after_part(c, window, rank));
    }
    size_t length = length_of(window_part(c, window, c->watch.rank));
    float *next = c->incoming;
    for (int i = 1; i < c->placement.site_count; i++)
        next = expect_pieces(c, placement_courier(other_site(c, i), c->watch.rank), window->width, length,
                             ready_after_part(c, window, c->watch.rank), next);
    return exchange(c, err);
}

ls_status between_gather(struct collective *c, const struct window *window, struct ls_error *err)
{
    float *values = window->buffer->public.values;
    struct slice own = window_part(c, window, c->watch.rank);
    c->round.send_count = c->round.receive_count = 0;
    for (int i = 1; i < c->placement.site_count; i++) {
        int courier = placement_courier(other_site(c, i), c->watch.rank).rank;
        c->round.sends[c->round.send_count++] =
            parcel_of(courier, 0, window->width, length_of(own), values + own.begin,
                      ready_after_part(c, window, c->watch.rank));
    }
    for (int i = 1; i < c->watch.size; i++) {
        int rank = (c->watch.rank + i) % c->watch.size;
        if (own_place_for(c, rank) < 0)
            continue;
        struct slice part = window_part(c, window, rank);
        c->round.receives[c->round.receive_count++] = parcel_of(
            rank, 0, window->width, length_of(part), values + part.begin, ready_after_part(c, window, rank));
    }
    ls_status rc = exchange(c, err);
    for (int i = 0; rc == LS_OK && i < c->round.receive_count; i++)
        gang_spread(c, window->buffer, window_part(c, window, c->round.receives[i].peer));
    return rc;
}

ls_status between_swap(struct collective *c, const struct buffer *buffer, struct slice range, size_t count,
                       struct ls_error *err)
{
    c->round.send_count = c->round.receive_count = 0;
    if (c->node.index > 0)
        return exchange(c, err);
    size_t length = length_of(range), total = site_of(c, c->watch.rank)->piece_count * length;
    size_t following = ready_after(c, range.end, count);
    float *sums = sum_pieces(c, buffer, range, c->outgoing), *next = c->incoming;
    for (int i = 1; i < c->placement.site_count; i++) {
        int leader = other_site(c, i)->ranks[0];
        c->round.sends[c->round.send_count++] = parcel_of(leader, 0, total, total, sums, following);
        next = expect_pieces(c, (struct courier){ leader, 0 }, length, length, following, next);
    }
    return exchange(c, err);
}
