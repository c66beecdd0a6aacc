/* Processes of other jobs, as MPICH knows them: by an id. A guest is held while a communicator has
 * it, and keeps its id while a group names it. When one is lost, the calls that need it return an
 * error. */
#ifndef VMI_NETMOD_CH4_DYNAMIC_GUESTS_H
#define VMI_NETMOD_CH4_DYNAMIC_GUESTS_H

#include "netmod/ch4/glue.h"

void vmi_ch4_guests_start(void);
/* Waits until all that was sent to guests has left. From then on, the loss of one ends nothing. */
void vmi_ch4_guests_leave(void);
/* After the engine has gone. */
void vmi_ch4_guests_stop(void);

/* Gives a peer its id. This thread holds it until it lets go, as MPI_Intercomm_create does at its
 * end. */
uint64_t vmi_ch4_guests_meet(struct vmi_peer *peer);
void vmi_ch4_guests_let_go(void);
struct vmi_peer *vmi_ch4_peer_of_id(uint64_t id);
/* This thread has met it through a port. It then hears first if that job fails, and tells ours. */
void vmi_ch4_guests_mark_root(const struct vmi_peer *peer);

void vmi_ch4_guests_on_comm_free(const MPIR_Comm *comm);
/* What runs on this communicator cannot report a lost guest, so that ends the job. */
void vmi_ch4_guests_are_vital(const MPIR_Comm *comm);

void vmi_ch4_on_guest_ended(struct vmi_peer *peer, const struct vmi_error *why);
/* The error of an operation that has failed. */
int vmi_ch4_guest_error(void);
/* rank may be MPI_ANY_SOURCE, which is lost once any member has failed. */
bool vmi_ch4_guest_is_lost(MPIR_Comm *comm, int rank);
/* For a receive that has just been posted. If true, it is over. */
bool vmi_ch4_guests_fail_if_doomed(struct vmi_receive *receive);

/* MPICH's collectives do not always pass a failure on, and would return wrong results, so the glue
 * marks their messages. These three count a communicator's hidden parts with it. */
bool vmi_ch4_has_guests(const MPIR_Comm *comm);
bool vmi_ch4_guests_are_spoilt(const MPIR_Comm *comm);
/* A marked message has come, or a collective's receive has failed. */
void vmi_ch4_guests_spoil(uint32_t context);

#endif
