/* All accesses are sequentially consistent. So either a waiter sees the release that it waits for,
 * or the releaser sees whom to wake. */
#include "netmod/ch4/rma/tickets.h"

#include "netmod/ch4/rma/messages.h"
#include "util/list.h"

struct waiter {
    struct vmi_list node; /* in `waiters`, until it has the lock */
    struct vmi_ch4_tickets *tickets;
    uint64_t ticket;
    int lock_type;
};

static struct vmi_list waiters = {&waiters, &waiters};
static struct vmi_progress_hook watcher;

static uint64_t unit_of(int lock_type)
{
    return lock_type == MPI_LOCK_SHARED ? UINT64_C(1) << 32 : 1;
}

static _Atomic uint16_t *place_in_line(struct vmi_ch4_tickets *tickets, uint64_t count)
{
    return &tickets->waiters[(count + (count >> 32)) % VMI_CH4_TICKET_WAITERS];
}

/* An exclusive lock waits for all that were asked for before it, and a shared one for the exclusive
 * ones among those. */
static bool is_granted(const struct waiter *waiter)
{
    uint64_t ahead = waiter->ticket - atomic_load(&waiter->tickets->releases);
    return (waiter->lock_type == MPI_LOCK_SHARED ? (uint32_t) ahead : ahead) == 0;
}

static unsigned watch(struct vmi_progress_hook *hook VMI_UNUSED)
{
    unsigned count = 0;
    vmi_list_for_each (node, &waiters)
        if (is_granted(VMI_CONTAINER_OF(node, struct waiter, node))) {
            vmi_list_remove(node);
            count++;
        }
    return count;
}

VMI_NOINLINE static void await_grant(struct waiter *waiter, const MPIR_Comm *comm)
{
    if (!watcher.run) {
        watcher.run = watch;
        vmi_progress_add_hook(vmi_ch4.engine, &watcher);
    }
    atomic_store(place_in_line(waiter->tickets, waiter->ticket), (uint16_t) comm->rank);
    vmi_list_append(&waiters, &waiter->node);
    /* There is no giving a ticket back. */
    for (MPIDI_VMI_wait_t wait = {{0}}; !vmi_list_is_empty(&waiter->node);)
        vmi_ch4_must_succeed(vmi_ch4_wait_step(&wait));
}

/* The place may still hold an earlier waiter, whom a nudge does no harm. */
static void wake_holder_of(struct vmi_ch4_tickets *tickets, uint64_t ticket, MPIR_Comm *comm)
{
    if (atomic_load(&tickets->requests) != ticket)
        vmi_vc_nudge(vmi_ch4_vc(comm, atomic_load(place_in_line(tickets, ticket))));
}

void vmi_ch4_tickets_acquire(struct vmi_ch4_tickets *tickets, int lock_type, MPIR_Comm *comm)
{
    uint64_t unit = unit_of(lock_type);
    struct waiter waiter = {.tickets = tickets,
                            .ticket = atomic_fetch_add(&tickets->requests, unit),
                            .lock_type = lock_type};
    if (!is_granted(&waiter))
        await_grant(&waiter, comm);
    /* A release wakes one waiter, and each that shares the lock wakes the next. */
    if (lock_type == MPI_LOCK_SHARED)
        wake_holder_of(tickets, waiter.ticket + unit, comm);
}

void vmi_ch4_tickets_release(struct vmi_ch4_tickets *tickets, int lock_type, MPIR_Comm *comm)
{
    uint64_t unit = unit_of(lock_type);
    wake_holder_of(tickets, atomic_fetch_add(&tickets->releases, unit) + unit, comm);
}

void vmi_ch4_tickets_stop(void)
{
    watcher.run = NULL;
}
