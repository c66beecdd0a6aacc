/* Processes of other jobs, as MPICH knows them: by an id here, and by a contact between processes.
 * This job depends on a guest, and so ends if that dies, while a communicator holds it. */
#ifndef VMI_NETMOD_CH4_GUESTS_H
#define VMI_NETMOD_CH4_GUESTS_H

#include "netmod/ch4/glue.h"

void vmi_ch4_guests_start(void);
/* Waits until all that was sent to guests has left. */
void vmi_ch4_guests_stop(void);
/* Shortens that wait, since something was sent to a process that may not exist. */
void vmi_ch4_guests_expect_absentee(void);
void vmi_ch4_guests_on_comm_free(const MPIR_Comm *comm);

/* These two return MPI error codes. */
int vmi_ch4_own_contact(struct vmi_writer *contact);
/* A process always gets the same id, and may be one of this job. */
int vmi_ch4_id_of_contact(struct vmi_reader contact, uint64_t *id);

struct vmi_peer *vmi_ch4_peer_of_id(uint64_t id);

/* For MPICH, which writes the two into the port's name, and frees the contact. */
int vmi_ch4_port_open(int *port, char **contact, int *size);
void vmi_ch4_port_close(int port);

#endif
