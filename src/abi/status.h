/* Statuses. The library works on a native copy, and only the fields that it sets are stored. */
#ifndef VMI_ABI_STATUS_H
#define VMI_ABI_STATUS_H

#include "abi/values.h"

struct vmi_abi_status {
    int source, tag, error;
    int count_lo, count_hi_and_cancelled;
    int unused[3];
};

/* For the calls that only read a status. They hand its public fields back as they are. */
static inline MPI_Status vmi_abi_status_in(struct vmi_abi_status status)
{
    return (MPI_Status){status.count_lo, status.count_hi_and_cancelled, status.source, status.tag,
                        status.error};
}

static inline MPI_Status vmi_abi_status_blank(const struct vmi_abi_status *status)
{
    return (MPI_Status){status->count_lo, status->count_hi_and_cancelled, VMI_ABI_UNSET,
                        VMI_ABI_UNSET, VMI_ABI_UNSET};
}

static inline void vmi_abi_status_store(const MPI_Status *native, struct vmi_abi_status *status)
{
    status->count_lo = native->count_lo;
    status->count_hi_and_cancelled = native->count_hi_and_cancelled;
    if (native->MPI_SOURCE != VMI_ABI_UNSET)
        status->source = vmi_abi_rank_out(native->MPI_SOURCE);
    if (native->MPI_TAG != VMI_ABI_UNSET)
        status->tag = vmi_abi_tag_out(native->MPI_TAG);
    if (native->MPI_ERROR != VMI_ABI_UNSET)
        status->error = vmi_abi_error_out(native->MPI_ERROR);
}

#endif
