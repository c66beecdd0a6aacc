#include "abi/status.h"

void vmi_abi_status_store_fields(const MPI_Status *native, struct vmi_abi_status *status)
{
    if (native->MPI_SOURCE != VMI_ABI_UNSET)
        status->source = vmi_abi_rank_out(native->MPI_SOURCE);
    if (native->MPI_TAG != VMI_ABI_UNSET)
        status->tag = vmi_abi_tag_out(native->MPI_TAG);
    if (native->MPI_ERROR != VMI_ABI_UNSET)
        status->error = vmi_abi_error_out(native->MPI_ERROR);
}
