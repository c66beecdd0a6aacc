/* The board of coll/board.h, for a communicator whose ranks share a host. */
#ifndef VMI_NETMOD_CH4_COLL_SHARED_BOARD_H
#define VMI_NETMOD_CH4_COLL_SHARED_BOARD_H

#include "netmod/ch4/coll/communicator.h"

#include "coll/board.h"

/* A board costs as much as many calls, and most communicators see few. Each call counts as one use,
 * and as one more for each VMI_CH4_BYTES_PER_USE. */
enum { VMI_CH4_USE_BEFORE_BOARD = 16, VMI_CH4_BYTES_PER_USE = 16384 };

void vmi_ch4_boards_start(void);
/* Collective. NULL, at every rank, if any cannot or should not have one. */
struct vmi_board *vmi_ch4_board_open(MPIR_Comm *comm);
void vmi_ch4_board_close(struct vmi_board *board);

/* For a blocking call that could use a board. Every rank gets the same answer. */
static inline struct vmi_board *vmi_ch4_board_for(MPIR_Comm *comm, uint64_t size)
{
    struct vmi_ch4_collectives *collectives = vmi_ch4_collectives_of(comm);
    if (collectives->use_before_board > 0) {
        uint64_t use = 1 + size / VMI_CH4_BYTES_PER_USE;
        collectives->use_before_board -= VMI_MIN(use, collectives->use_before_board);
        if (collectives->use_before_board == 0)
            collectives->board = vmi_ch4_board_open(comm);
    }
    return collectives->board;
}

#endif
