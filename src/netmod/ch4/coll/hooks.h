/* What the rest of the glue calls in this folder. */
#ifndef VMI_NETMOD_CH4_COLL_HOOKS_H
#define VMI_NETMOD_CH4_COLL_HOOKS_H

#include "netmod/ch4/glue.h"

/* After the engine is made. It adds to the end of the rank's address. */
void vmi_ch4_collectives_start(struct vmi_writer *address);
void vmi_ch4_collectives_stop(void);

#endif
