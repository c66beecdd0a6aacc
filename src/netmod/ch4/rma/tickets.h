/* MPI's shared or exclusive lock on one rank, in memory that all its takers have mapped, so that
 * the target has no part in it. They get it in the order in which they asked. */
#ifndef VMI_NETMOD_CH4_RMA_TICKETS_H
#define VMI_NETMOD_CH4_RMA_TICKETS_H

#include "netmod/ch4/glue.h"

#include <stdatomic.h>

/* With more waiters than this, some are not woken, and sleep until their next look. */
enum { VMI_CH4_TICKET_WAITERS = 512 };

/* Starts as all zeros. Each count has the exclusive locks in its lower half, and the shared ones in
 * its upper. */
struct vmi_ch4_tickets {
    _Alignas(VMI_CACHE_LINE) _Atomic uint64_t requests;
    _Atomic uint64_t releases;
    _Atomic uint16_t waiters[VMI_CH4_TICKET_WAITERS]; /* ranks, by their place in line */
};

/* It waits, and makes progress meanwhile. comm has the takers. */
void vmi_ch4_tickets_acquire(struct vmi_ch4_tickets *tickets, int lock_type, MPIR_Comm *comm);
void vmi_ch4_tickets_release(struct vmi_ch4_tickets *tickets, int lock_type, MPIR_Comm *comm);
void vmi_ch4_tickets_stop(void);

#endif
