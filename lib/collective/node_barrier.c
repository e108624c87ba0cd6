#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "collective/cores.h"
#include "collective/node_control.h"

enum {
    SPINS_PER_LOOK = 64, /* Between looks at the clock. */
    CROWDED_YIELDS = 16,
    NAP_MS = 50, /* Bounds how late a cancellation is seen. */
};

void node_choose_waiting(struct node *node)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (int i = 0; i < node->size; i++)
        CPU_OR(&cores, &cores, &node->control->members[i].affinity);
    node->crowded = node->size > CPU_COUNT(&cores);
    /* The quota may be this pod's own, or one for all the members. */
    node->spin_seconds = cores_spin_seconds(node->size);
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void wake_all(struct control *control)
{
    syscall(SYS_futex, &control->arrivals, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

/* Counters wrap around. */
static bool reached(uint32_t counter, uint32_t target)
{
    return (int32_t)(counter - target) >= 0;
}

static bool all_arrived(const struct node *node)
{
    return reached(atomic_load(&node->control->arrivals), node->barriers * node->size);
}

static bool shares_core(const struct node *node, int cpu)
{
    for (int i = 0; i < node->size; i++)
        if (i != node->index &&
            atomic_load_explicit(&node->control->members[i].cpu, memory_order_relaxed) == cpu)
            return true;
    return false;
}

static bool leave_core(struct node *node)
{
    if (clock_monotonic_ms() < node->next_move_ms)
        return false;
    cpu_set_t taken;
    CPU_ZERO(&taken);
    for (int i = 0; i < node->size; i++)
        CPU_SET(atomic_load(&node->control->members[i].cpu), &taken);
    /* Until this rank says where it went, the other must not think that it has to move too. */
    atomic_store(&node->control->members[node->index].cpu, -1);
    return cores_leave(&taken, &node->next_move_ms);
}

static bool spin(const struct node *node)
{
    for (double until = 0;;) {
        for (int i = 0; i < SPINS_PER_LOOK; i++) {
            if (all_arrived(node))
                return true;
            relax();
        }
        double now = clock_monotonic_seconds();
        if (until == 0)
            until = now + node->spin_seconds;
        if (now > until)
            return false;
    }
}

static bool yield(const struct node *node)
{
    for (int i = 0; i < CROWDED_YIELDS && !all_arrived(node); i++)
        sched_yield();
    return all_arrived(node);
}

static ls_status check_absentees(struct node *node, int64_t began_ms)
{
    int late = -1;
    for (int i = node->size - 1; i >= 0; i--) {
        struct member *member = &node->control->members[i];
        /* In this order, since a member may arrive and then leave. */
        struct standing standing = atomic_load(&member->standing);
        if (reached(atomic_load(&member->barriers), node->barriers))
            continue;
        if (standing_is_gone(standing))
            return watch_adopt(node->watch, standing);
        late = node->ranks[i];
    }
    return late < 0 ? LS_OK : watch_check(node->watch, late, began_ms);
}

static ls_status sleep_until_all_arrive(struct node *node)
{
    struct control *control = node->control;
    int64_t began_ms = clock_monotonic_ms();
    ls_status rc = LS_OK;
    /* A count, raised before the last look at `arrivals`: the last to arrive sees it, or is seen. */
    atomic_fetch_add(&control->sleepers, 1);
    for (;;) {
        uint32_t seen = atomic_load(&control->arrivals);
        if (reached(seen, node->barriers * node->size) || (rc = check_absentees(node, began_ms)) != LS_OK)
            break;
        struct timespec nap = { .tv_nsec = NAP_MS * 1000000L };
        syscall(SYS_futex, &control->arrivals, FUTEX_WAIT, seen, &nap, NULL, 0);
    }
    atomic_fetch_sub(&control->sleepers, 1);
    watch_rest(node->watch);
    return rc;
}

ls_status node_barrier(struct node *node)
{
    struct control *control = node->control;
    if (!control)
        return LS_OK;
    struct member *self = &control->members[node->index];
    uint32_t arrivals = atomic_fetch_add(&control->arrivals, 1) + 1;
    atomic_store_explicit(&self->barriers, ++node->barriers, memory_order_release);
    int cpu = sched_getcpu();
    if (atomic_load_explicit(&self->cpu, memory_order_relaxed) != cpu)
        atomic_store_explicit(&self->cpu, cpu, memory_order_relaxed);

    if (arrivals == node->barriers * node->size) {
        if (atomic_load(&control->sleepers) > 0)
            wake_all(control);
        return LS_OK;
    }
    /* Spinning would keep a member on the same core from arriving. */
    bool alone = !node->crowded && (!shares_core(node, cpu) || leave_core(node));
    if (alone ? spin(node) : yield(node))
        return LS_OK;
    return sleep_until_all_arrive(node);
}

void node_announce(struct node *node, struct standing standing)
{
    if (!node->control)
        return;
    atomic_store(&node->control->members[node->index].standing, standing);
    wake_all(node->control);
}

bool node_standing(const struct node *node, int rank, struct standing *out)
{
    for (int i = 0; node->control && i < node->size; i++) {
        if (node->ranks[i] == rank) {
            *out = atomic_load(&node->control->members[i].standing);
            return true;
        }
    }
    return false;
}
