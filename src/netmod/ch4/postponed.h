/* A delivery may drop the last reference to a datatype whose attributes have delete functions.
 * Those are the user's, and may call MPI, so they wait until the delivery is over. */
#ifndef VMI_NETMOD_CH4_POSTPONED_H
#define VMI_NETMOD_CH4_POSTPONED_H

#include "netmod/ch4/glue.h"

/* For MPICH. If true, we have taken a reference. */
bool vmi_ch4_postpone_type_free(MPI_Datatype datatype);
/* Before the engine goes. */
void vmi_ch4_postponed_stop(void);

#endif
