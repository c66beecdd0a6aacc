/* The board of coll/board.h, for a communicator whose ranks share a host. */
#ifndef VMI_NETMOD_CH4_COLL_SHARED_BOARD_H
#define VMI_NETMOD_CH4_COLL_SHARED_BOARD_H

#include "netmod/ch4/coll/communicator.h"

#include "coll/board_calls.h"

/* A board costs as much as many calls, and most communicators see few. */
enum { VMI_CH4_USE_BEFORE_BOARD = 16 };

void vmi_ch4_boards_start(void);
/* Collective, for a call that a board would serve. With enough use, the communicator gets one,
 * unless any of its ranks cannot or should not have it. */
void vmi_ch4_board_note_use(MPIR_Comm *comm, const struct vmi_coll_call *call);
/* Returns an MPI error code. */
int vmi_ch4_board_end_call(struct vmi_board *board);
void vmi_ch4_board_close(struct vmi_board *board);

#endif
