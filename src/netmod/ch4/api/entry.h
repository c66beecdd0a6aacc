/* For the MPI functions that we add to MPICH's. */
#ifndef VMI_NETMOD_CH4_API_ENTRY_H
#define VMI_NETMOD_CH4_API_ENTRY_H

#include "netmod/ch4/glue.h"

#include "netmod/ch4/api/mpi5_proto.h"

/* Gives a PMPI_ function its MPI_ name, which a profiling library may take over. */
#define VMI_CH4_PROFILED(name) __typeof__(P##name)(name) __attribute__((weak, alias("P" #name)))

/* Calls the handler of errors that belong to no object. function is the PMPI_ name. */
static inline int vmi_ch4_raise(const char *function, int error_class, const char *text)
{
    vmi_ch4_lock();
    int error =
        MPIR_Err_return_comm(NULL, function + strlen("P"), vmi_ch4_error(error_class, text));
    vmi_ch4_unlock();
    return error;
}

#endif
