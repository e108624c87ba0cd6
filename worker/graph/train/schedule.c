/* The order is greedy. A worker has room for three partitions, so each one that it loads can meet two others:
 * it walks a strip of triangles, and loads about half as often as with a pair at a time. */
#include "worker/graph/train/schedule.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/math/hash.h"

enum { NOBODY = -1, MOST_STRETCHES = 2, REMEMBERED = 3 };

struct partition {
    int holder;
    int stretches; /* Those that are out and need it. */
    int open;      /* Its buckets that have batches left in this epoch. */
    size_t island; /* The same for all that edges connect. */
    bool trained;
};

struct bucket {
    uint64_t batches, done;
    bool out;
};

struct trainer {
    struct stretch stretches[MOST_STRETCHES];
    size_t stretch_count;
    /* What it probably has in memory, the latest first. Unlike what it holds, this does not depend on when
     * its writes finish, so a lone rank's order is repeatable. */
    size_t recent[REMEMBERED], recent_count;
};

struct schedule {
    size_t grid[SIDE_COUNT], bucket_count, partition_count;
    size_t width; /* The sides that are partitioned. */
    struct bucket *buckets;
    struct partition partitions[GRAPH_MOST_PARTITIONS];
    struct trainer *trainers;
    int ranks;
    uint64_t seed, epoch_batches;
    int64_t step, given; /* `given` also counts the stretches that are out. */
    bool aligned;
};

/* The distinct partitions that a bucket needs. */
struct needs {
    size_t partitions[SIDE_COUNT], count;
};

static struct needs needs_of(const struct schedule *s, struct bucket_id id)
{
    struct needs needs = { 0 };
    for (int side = 0; side < SIDE_COUNT; side++)
        if (s->grid[side] > 1 && !(needs.count && needs.partitions[0] == id.sides[side]))
            needs.partitions[needs.count++] = id.sides[side];
    return needs;
}

static size_t number_of(const struct schedule *s, struct bucket_id id)
{
    return id.sides[SIDE_LHS] * s->grid[SIDE_RHS] + id.sides[SIDE_RHS];
}

static struct bucket_id id_of(const struct schedule *s, size_t number)
{
    return (struct bucket_id){ { number / s->grid[SIDE_RHS], number % s->grid[SIDE_RHS] } };
}

static bool is_open(const struct schedule *s, struct bucket_id id)
{
    if (id.sides[SIDE_LHS] >= s->grid[SIDE_LHS] || id.sides[SIDE_RHS] >= s->grid[SIDE_RHS])
        return false;
    const struct bucket *bucket = &s->buckets[number_of(s, id)];
    return bucket->done < bucket->batches && !bucket->out;
}

static int64_t epoch_of(const struct schedule *s)
{
    return s->epoch_batches ? s->step / (int64_t)s->epoch_batches : 0;
}

static void find_islands(struct schedule *s)
{
    for (size_t p = 0; p < s->partition_count; p++)
        s->partitions[p].island = p;
    for (size_t number = 0; number < s->bucket_count; number++) {
        struct needs needs = needs_of(s, id_of(s, number));
        if (needs.count < 2 || !s->buckets[number].batches)
            continue;
        size_t kept = s->partitions[needs.partitions[0]].island;
        size_t merged = s->partitions[needs.partitions[1]].island;
        for (size_t p = 0; kept != merged && p < s->partition_count; p++)
            if (s->partitions[p].island == merged)
                s->partitions[p].island = kept;
    }
}

/* Derives the partitions' state from the buckets', while no stretch is out. */
static void take_stock(struct schedule *s)
{
    for (size_t p = 0; p < s->partition_count; p++) {
        s->partitions[p].open = 0;
        /* A side that is not partitioned ties all buckets together. */
        s->partitions[p].trained = s->aligned || s->width < 2 || epoch_of(s) > 0;
    }
    for (size_t number = 0; number < s->bucket_count; number++) {
        struct needs needs = needs_of(s, id_of(s, number));
        for (size_t i = 0; i < needs.count; i++) {
            s->partitions[needs.partitions[i]].open += is_open(s, id_of(s, number));
            s->partitions[needs.partitions[i]].trained |= s->buckets[number].done > 0;
        }
    }
}

struct schedule *schedule_new(const size_t grid[SIDE_COUNT], const uint64_t *batches, int ranks,
                              uint64_t seed, bool aligned)
{
    struct schedule *s = memory_new(1, sizeof *s);
    memcpy(s->grid, grid, sizeof s->grid);
    s->bucket_count = grid[SIDE_LHS] * grid[SIDE_RHS];
    s->width = (size_t)(grid[SIDE_LHS] > 1) + (grid[SIDE_RHS] > 1);
    s->partition_count = s->width ? LS_MAX(grid[SIDE_LHS], grid[SIDE_RHS]) : 0;
    s->buckets = memory_new(s->bucket_count, sizeof *s->buckets);
    s->trainers = memory_new((size_t)ranks, sizeof *s->trainers);
    s->ranks = ranks;
    s->seed = hash_mix(seed, HASH_ORDER);
    s->aligned = aligned;
    for (size_t number = 0; number < s->bucket_count; number++)
        s->epoch_batches += s->buckets[number].batches = batches[number];
    for (size_t p = 0; p < s->partition_count; p++)
        s->partitions[p].holder = NOBODY;
    find_islands(s);
    take_stock(s);
    return s;
}

void schedule_free(struct schedule *schedule)
{
    if (!schedule)
        return;
    free(schedule->buckets);
    free(schedule->trainers);
    free(schedule);
}

/* How a bucket suits a rank. The first criterion that differs decides, and more is better. */
enum { BY_LOADS, BY_BEGUN, BY_KEPT, BY_MEETINGS, BY_BACKLOG, BY_CHANCE, CRITERIA };

struct search {
    const struct schedule *schedule;
    int rank;
    bool island_begun[GRAPH_MOST_PARTITIONS];
    size_t in_use; /* By the rank's stretch. */
    size_t room;   /* How many partitions its stretches may use together. */
    bool may_claim;

    bool found;
    struct bucket_id best;
    int64_t merit[CRITERIA];
};

static size_t count_in_use(const struct schedule *s, int rank)
{
    size_t count = 0;
    for (size_t p = 0; p < s->partition_count; p++)
        count += s->partitions[p].holder == rank && s->partitions[p].stretches;
    return count;
}

/* A rank that asks ahead gets only what is left when each of the others has enough for a bucket, and nothing
 * new while one of them has no work. */
static void limit_asking_ahead(struct search *search)
{
    const struct schedule *s = search->schedule;
    size_t reserved = 0;
    for (int rank = 0; rank < s->ranks; rank++) {
        if (rank == search->rank)
            continue;
        search->may_claim &= s->trainers[rank].stretch_count > 0;
        reserved += LS_MAX(s->width, count_in_use(s, rank));
    }
    search->in_use = count_in_use(s, search->rank);
    search->room = s->width;
    if (search->may_claim && s->partition_count > reserved + s->width)
        search->room = s->partition_count - reserved;
}

/* One that is in a stretch will be trained before anyone can take it for another. */
static bool is_anchor(const struct partition *partition)
{
    return partition->trained || partition->stretches;
}

static bool is_allowed(const struct search *search, struct needs needs)
{
    size_t in_use = search->in_use;
    bool anchored = needs.count == 0;
    for (size_t i = 0; i < needs.count; i++) {
        const struct partition *partition = &search->schedule->partitions[needs.partitions[i]];
        if (partition->holder != search->rank && (partition->holder != NOBODY || !search->may_claim))
            return false;
        in_use += !partition->stretches;
        anchored |= is_anchor(partition) || !search->island_begun[partition->island];
    }
    return anchored && in_use <= search->room;
}

/* recent_count if it is not among them. */
static size_t age_of(const struct trainer *trainer, size_t partition)
{
    size_t age = 0;
    while (age < trainer->recent_count && trainer->recent[age] != partition)
        age++;
    return age;
}

/* The open buckets between a partition and those that would stay in memory beside it. */
static int count_meetings(const struct schedule *s, const struct trainer *trainer, size_t partition)
{
    int meetings = 0;
    for (size_t age = 0; age < LS_MIN(trainer->recent_count, REMEMBERED - 1); age++)
        meetings += is_open(s, (struct bucket_id){ { partition, trainer->recent[age] } }) +
                    is_open(s, (struct bucket_id){ { trainer->recent[age], partition } });
    return meetings;
}

static void judge(const struct search *search, struct bucket_id id, int64_t merit[CRITERIA])
{
    const struct schedule *s = search->schedule;
    const struct trainer *trainer = &s->trainers[search->rank];
    struct needs needs = needs_of(s, id);
    for (size_t i = 0; i < needs.count; i++) {
        size_t partition = needs.partitions[i], age = age_of(trainer, partition);
        if (age < trainer->recent_count) {
            merit[BY_KEPT] -= age == REMEMBERED - 1; /* Its slot is the one to load the next into. */
            continue;
        }
        merit[BY_LOADS]--;
        merit[BY_MEETINGS] += count_meetings(s, trainer, partition);
        /* Or the epoch would end with one partition's buckets, which only one rank can train. */
        merit[BY_BACKLOG] += s->partitions[partition].open;
    }
    merit[BY_BEGUN] = s->buckets[number_of(s, id)].done > 0;
    merit[BY_CHANCE] = (int64_t)(hash_mix(hash_mix(s->seed, (uint64_t)epoch_of(s)), number_of(s, id)) >> 1);
}

static void consider(struct search *search, struct bucket_id id)
{
    if (!is_open(search->schedule, id) || !is_allowed(search, needs_of(search->schedule, id)))
        return;
    int64_t merit[CRITERIA] = { 0 };
    judge(search, id, merit);
    size_t decisive = 0;
    while (decisive < BY_CHANCE && merit[decisive] == search->merit[decisive])
        decisive++;
    if (search->found && merit[decisive] <= search->merit[decisive])
        return;
    search->found = true;
    search->best = id;
    memcpy(search->merit, merit, sizeof merit);
}

static bool choose(const struct schedule *s, int rank, struct bucket_id *out)
{
    const struct trainer *trainer = &s->trainers[rank];
    struct search search = { .schedule = s, .rank = rank, .room = SIDE_COUNT, .may_claim = true };
    if (trainer->stretch_count)
        limit_asking_ahead(&search);
    for (size_t p = 0; p < s->partition_count; p++)
        search.island_begun[s->partitions[p].island] |= is_anchor(&s->partitions[p]);
    /* The whole grid is searched only when nothing in memory is of use. */
    for (size_t age = 0; age < trainer->recent_count; age++)
        for (size_t other = 0; other < s->partition_count && s->width == SIDE_COUNT; other++) {
            consider(&search, (struct bucket_id){ { trainer->recent[age], other } });
            consider(&search, (struct bucket_id){ { other, trainer->recent[age] } });
        }
    for (size_t number = search.found ? s->bucket_count : 0; number < s->bucket_count; number++)
        consider(&search, id_of(s, number));
    *out = search.best;
    return search.found;
}

static void forget(struct trainer *trainer, size_t partition)
{
    size_t age = age_of(trainer, partition);
    if (age < trainer->recent_count)
        memmove(trainer->recent + age, trainer->recent + age + 1,
                (--trainer->recent_count - age) * sizeof *trainer->recent);
}

static void remember(struct trainer *trainer, size_t partition)
{
    forget(trainer, partition);
    trainer->recent_count = LS_MIN(trainer->recent_count + 1, REMEMBERED);
    memmove(trainer->recent + 1, trainer->recent, (trainer->recent_count - 1) * sizeof *trainer->recent);
    trainer->recent[0] = partition;
}

static void claim(struct schedule *s, int rank, struct needs needs)
{
    struct trainer *trainer = &s->trainers[rank];
    /* All go before any comes, so that the first does not push the second out. */
    for (size_t i = 0; i < needs.count; i++)
        for (int other = 0; other < s->ranks; other++)
            forget(&s->trainers[other], needs.partitions[i]);
    for (size_t i = 0; i < needs.count; i++) {
        struct partition *partition = &s->partitions[needs.partitions[i]];
        partition->holder = rank;
        partition->stretches++;
        partition->open--;
        remember(trainer, needs.partitions[i]);
    }
}

enum schedule_answer schedule_take(struct schedule *s, int rank, int64_t horizon, struct stretch *out)
{
    struct trainer *trainer = &s->trainers[rank];
    struct bucket_id id;
    if (s->given >= horizon || !s->epoch_batches)
        return SCHEDULE_SPENT;
    if (trainer->stretch_count == MOST_STRETCHES || !choose(s, rank, &id))
        return SCHEDULE_BLOCKED;
    struct bucket *bucket = &s->buckets[number_of(s, id)];
    *out = (struct stretch){ .bucket = id, .epoch = epoch_of(s), .first = bucket->done };
    out->count = LS_MIN(bucket->batches - bucket->done, (uint64_t)(horizon - s->given));
    bucket->out = true;
    s->given += (int64_t)out->count;
    trainer->stretches[trainer->stretch_count++] = *out;
    claim(s, rank, needs_of(s, id));
    return SCHEDULE_GIVEN;
}

void schedule_finish(struct schedule *s, int rank, uint64_t done)
{
    struct trainer *trainer = &s->trainers[rank];
    if (!trainer->stretch_count)
        return;
    struct stretch stretch = trainer->stretches[0];
    memmove(trainer->stretches, trainer->stretches + 1, --trainer->stretch_count * sizeof stretch);
    done = LS_MIN(done, stretch.count);
    struct bucket *bucket = &s->buckets[number_of(s, stretch.bucket)];
    bucket->out = false;
    bucket->done += done;
    s->step += (int64_t)done;
    s->given -= (int64_t)(stretch.count - done);
    struct needs needs = needs_of(s, stretch.bucket);
    for (size_t i = 0; i < needs.count; i++) {
        struct partition *partition = &s->partitions[needs.partitions[i]];
        partition->stretches--;
        partition->open += bucket->done < bucket->batches;
        partition->trained |= done > 0;
    }
    if (epoch_of(s) == stretch.epoch)
        return;
    for (size_t number = 0; number < s->bucket_count; number++)
        s->buckets[number].done = 0;
    take_stock(s);
}

void schedule_release(struct schedule *s, int rank, size_t partition)
{
    /* The rank may have been given it again while the word of its release was under way. */
    if (partition < s->partition_count && s->partitions[partition].holder == rank &&
        !s->partitions[partition].stretches)
        s->partitions[partition].holder = NOBODY;
}

int64_t schedule_step(const struct schedule *schedule)
{
    return schedule->step;
}

cJSON *schedule_save(const struct schedule *s)
{
    cJSON *state = cJSON_CreateObject();
    json_set_number(state, "step", (double)s->step);
    cJSON *done = json_set(state, "done", cJSON_CreateArray());
    for (size_t number = 0; number < s->bucket_count; number++)
        cJSON_AddItemToArray(done, cJSON_CreateNumber((double)s->buckets[number].done));
    /* With it, a lone rank goes on as if it had never stopped. */
    cJSON *recent = json_set(state, "recent", cJSON_CreateArray());
    for (size_t age = s->trainers[0].recent_count; age-- > 0;)
        cJSON_AddItemToArray(recent, cJSON_CreateNumber((double)s->trainers[0].recent[age]));
    return state;
}

static bool is_at_most(const cJSON *item, uint64_t most)
{
    return cJSON_IsNumber(item) && item->valuedouble >= 0 && item->valuedouble <= (double)most;
}

static bool fits(const struct schedule *s, const cJSON *done, int64_t step)
{
    if (step < 0 || !s->epoch_batches || (size_t)cJSON_GetArraySize(done) != s->bucket_count)
        return false;
    uint64_t sum = 0;
    const struct bucket *bucket = s->buckets;
    for (const cJSON *item = done->child; item; item = item->next, bucket++) {
        if (!is_at_most(item, bucket->batches))
            return false;
        sum += (uint64_t)item->valuedouble;
    }
    return sum == (uint64_t)step % s->epoch_batches;
}

ls_status schedule_restore(struct schedule *s, const cJSON *state, struct ls_error *err)
{
    const cJSON *done = json_get(state, "done"), *recent = json_get(state, "recent"), *item;
    int64_t step = json_integer(state, "step", -1);
    if (!fits(s, done, step))
        return ls_fail(err, LS_INVALID, "the saved schedule does not fit %zu buckets with %llu batches",
                       s->bucket_count, (unsigned long long)s->epoch_batches);
    s->step = s->given = step;
    struct bucket *bucket = s->buckets;
    for (item = done->child; item; item = item->next)
        (bucket++)->done = (uint64_t)item->valuedouble;
    cJSON_ArrayForEach(item, recent)
        if (s->partition_count && is_at_most(item, s->partition_count - 1))
            remember(&s->trainers[0], (size_t)item->valuedouble);
    take_stock(s);
    return LS_OK;
}
