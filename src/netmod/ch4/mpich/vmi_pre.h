/* The netmod's share of MPICH's objects. Every MPICH source includes this file, so the members
 * are opaque: a change to our own types must not rebuild MPICH. */
#ifndef VMI_PRE_H_INCLUDED
#define VMI_PRE_H_INCLUDED

#include <stdint.h>

typedef struct {
    uint64_t storage[30];
} MPIDI_VMI_request_t;

typedef struct {
    struct vmi_ch4_collectives *collectives;
} MPIDI_VMI_comm_t;

typedef struct {
    struct vmi_ch4_window *window;
} MPIDI_VMI_win_t;

typedef struct {
    struct vmi_peer *peer;
} MPIDI_VMI_addr_t;

/* How long one blocking call has found nothing to do. All zeros at its start. */
typedef struct {
    uint64_t storage[2];
} MPIDI_VMI_wait_t;

/* One round of a blocking call: makes progress, and spins or sleeps if there was none.
 * It may release MPICH's global lock. */
int vmi_ch4_wait_step(MPIDI_VMI_wait_t *storage);

/* Counts every request that MPICH releases, which is how a schedule shows that it has moved. */
extern unsigned vmi_ch4_released_requests __attribute__((visibility("hidden")));

typedef struct {
    char unused;
} MPIDI_VMI_am_request_t, MPIDI_VMI_part_t, MPIDI_VMI_dt_t, MPIDI_VMI_op_t;

#endif
