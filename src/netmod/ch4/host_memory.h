/* Memory that all the ranks of a communicator on one host map. */
#ifndef VMI_NETMOD_CH4_HOST_MEMORY_H
#define VMI_NETMOD_CH4_HOST_MEMORY_H

#include "netmod/ch4/glue.h"
#include "util/shared/shared_memory.h"

/* Collective. True at every rank or at none. The memory starts as zeros, and then as rank 0's
 * prepare leaves it, which may be NULL. A rank that cannot map it puts the cause in error. */
bool vmi_ch4_host_memory_open(MPIR_Comm *comm, size_t size, bool is_willing,
                              void (*prepare)(void *base, size_t size),
                              struct vmi_shared_memory *memory, struct vmi_error *error);

#endif
