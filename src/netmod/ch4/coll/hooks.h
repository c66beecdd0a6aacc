/* What the rest of the glue calls in this folder. */
#ifndef VMI_NETMOD_CH4_COLL_HOOKS_H
#define VMI_NETMOD_CH4_COLL_HOOKS_H

#include "netmod/ch4/glue.h"

/* After the engine is made. */
void vmi_ch4_collectives_start(void);
void vmi_ch4_collectives_stop(void);

#endif
