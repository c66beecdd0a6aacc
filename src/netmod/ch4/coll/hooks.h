/* What the rest of the glue, and our patches to MPICH, call in this folder. */
#ifndef VMI_NETMOD_CH4_COLL_HOOKS_H
#define VMI_NETMOD_CH4_COLL_HOOKS_H

#include "netmod/ch4/glue.h"

/* After the engine is made. It adds to the end of the rank's card. */
void vmi_ch4_collectives_start(struct vmi_writer *card);
void vmi_ch4_collectives_stop(void);

void vmi_ch4_persistent_start(void *operation, MPIR_Request **request);
void vmi_ch4_persistent_free(void *operation);

/* These do nothing without -progress thread. */
void vmi_ch4_progress_thread_start(void);
void vmi_ch4_progress_thread_stop(void);

#endif
