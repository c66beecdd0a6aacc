/* Our share of a one-sided window, with which ranks of one host reach each other's memory directly.
 * What cannot go that way travels as active messages. */
#ifndef VMI_NETMOD_CH4_RMA_WINDOW_H
#define VMI_NETMOD_CH4_RMA_WINDOW_H

#include "netmod/ch4/rma/attached.h"
#include "netmod/ch4/rma/far.h"
#include "netmod/ch4/rma/tickets.h"
#include "util/shared/shared_memory.h"

#include <sched.h>
#include <stdatomic.h>

enum { VMI_CH4_KEY_LIMIT = 56 };

/* Memory that the application gave, which a single-copy transfer can reach. */
struct vmi_ch4_exposure {
    uint32_t displacement_unit, key_size;
    uint8_t key[VMI_CH4_KEY_LIMIT];
};

struct vmi_ch4_target_lock {
    _Alignas(2 * VMI_CACHE_LINE) atomic_bool is_updated; /* by an accumulate or atomic */
    struct vmi_ch4_tickets tickets;
};

/* A rank of a window in which every rank has every other's memory mapped. */
struct vmi_ch4_neighbour {
    char *base; /* NULL if it has no memory */
    MPI_Aint displacement_unit;
    struct vmi_vc *vc;   /* NULL until it is used */
    uint64_t last_start; /* the count of starts when it was last in the group of one */
    bool is_locked;      /* by MPI_Win_lock */
};

struct vmi_ch4_window {
    /* One for each rank of the window on this host, or NULL. */
    struct vmi_ch4_exposure *exposures;
    /* A vmi_ch4_target_lock for each rank, if all share memory. */
    struct vmi_shared_memory locks;
    /* Then also, for each rank, the type of the lock that we hold there, or 0. Else NULL. */
    int *held_locks;
    /* One for each rank, if each has every other's part of the window mapped too. Else NULL. */
    struct vmi_ch4_neighbour *neighbours;
    uint64_t starts; /* calls of MPI_Win_start */
    /* For each rank, its calls of MPI_Win_post that no MPI_Win_start has used. NULL at first. */
    unsigned *posts;
    struct vmi_ch4_far *far;       /* NULL unless the window spans sites */
    struct vmi_ch4_claims *claims; /* NULL outside vmi_ch4_lock_all_acquire */
    struct vmi_ch4_attached attached;
};

static inline struct vmi_ch4_window *vmi_ch4_window_of(MPIR_Win *win)
{
    return MPIDI_WIN(win, netmod).vmi.window;
}

/* An update waits for nothing, so its lock is soon free unless the holder has lost its core. */
static inline atomic_bool *vmi_ch4_begin_update(const struct vmi_ch4_window *window, int rank)
{
    enum { LOOKS_PER_YIELD = 256 };
    atomic_bool *lock = &((struct vmi_ch4_target_lock *) window->locks.base)[rank].is_updated;
    while (VMI_UNLIKELY(atomic_exchange(lock, true)))
        for (unsigned looks = 1; atomic_load_explicit(lock, memory_order_relaxed); looks++)
            if (looks % LOOKS_PER_YIELD == 0)
                sched_yield();
    return lock;
}

/* MPICH's flush has nothing to wait for, and on Arm a later put could pass a mere release. */
static inline void vmi_ch4_end_update(atomic_bool *lock)
{
    atomic_store_explicit(lock, false, memory_order_release);
    atomic_thread_fence(memory_order_acq_rel);
}

/* NULL unless the peer is at another site, and the window keeps track of those. */
static inline struct vmi_ch4_far *vmi_ch4_window_far_at(MPIR_Win *win, const struct vmi_peer *peer)
{
    return peer->distance == VMI_LINK_WAN ? vmi_ch4_window_of(win)->far : NULL;
}

/* NULL if there is none with the id that its messages carry. */
MPIR_Win *vmi_ch4_window_named(uint64_t id);
/* NULL unless MPI allocated the window, and the rank is on this host. */
char *vmi_ch4_window_address(MPIR_Win *win, int rank, MPI_Aint displacement);
/* An error if no epoch allows an access to the rank. */
int vmi_ch4_window_check_epoch(int target_rank, MPIR_Win *win);
void vmi_ch4_window_count(MPIR_Win *win, int rank, MPI_Aint count, MPI_Datatype type);
/* For a request-based call that is already over. Returns the error. */
int vmi_ch4_window_finished(int error, MPIR_Request **request);
/* These two are for a window whose locks are in shared memory. */
void vmi_ch4_window_acquire(MPIR_Win *win, int rank, int lock_type);
void vmi_ch4_window_release(MPIR_Win *win, int rank);
/* Takes the place of MPICH's active message for MPI_Win_unlock_all, if it returns true. */
bool vmi_ch4_window_unlock_in_place(int rank, const void *header);
/* Takes MPICH's active message for MPI_Win_post. */
void vmi_ch4_window_on_post(const void *header);

#endif
