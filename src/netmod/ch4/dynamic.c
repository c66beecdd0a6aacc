/* Processes of other jobs: naming them, and the first messages of a connect or accept. */
#include "netmod/ch4/glue.h"

static int unsupported(void)
{
    return vmi_ch4_error(MPI_ERR_OTHER, "connecting to another job is not supported");
}

int MPIDI_VMI_get_local_upids(MPIR_Comm *comm VMI_UNUSED, int **local_upid_size VMI_UNUSED,
                              char **local_upids VMI_UNUSED)
{
    return unsupported();
}

int MPIDI_VMI_upids_to_gpids(int size VMI_UNUSED, int *remote_upid_size VMI_UNUSED,
                             char *remote_upids VMI_UNUSED, uint64_t *remote_gpids VMI_UNUSED)
{
    return unsupported();
}

int MPIDI_VMI_dynamic_send(uint64_t remote_gpid VMI_UNUSED, int tag VMI_UNUSED,
                           const void *buf VMI_UNUSED, int size VMI_UNUSED, int timeout VMI_UNUSED)
{
    return unsupported();
}

int MPIDI_VMI_dynamic_recv(int tag VMI_UNUSED, void *buf VMI_UNUSED, int size VMI_UNUSED,
                           int timeout VMI_UNUSED)
{
    return unsupported();
}

int vmi_ch4_process_id(MPIR_Comm *comm, int rank, uint64_t *id, bool is_remote)
{
    return MPID_Comm_get_lpid(comm, rank, id, is_remote);
}
