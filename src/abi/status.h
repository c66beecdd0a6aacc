/* Statuses. The library works on a native copy, and only the fields that it sets are stored. */
#ifndef VMI_ABI_STATUS_H
#define VMI_ABI_STATUS_H

#include "abi/values.h"

#include <string.h>

struct vmi_abi_status {
    int source, tag, error;
    /* Apart, or one wide load would copy them, and wait for the two stores that made them. */
    int count_lo, unused[3], count_hi_and_cancelled;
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

void vmi_abi_status_store_fields(const MPI_Status *native, struct vmi_abi_status *status)
    __attribute__((cold));

static inline void vmi_abi_status_store(const MPI_Status *native, struct vmi_abi_status *status)
{
    int source = native->MPI_SOURCE, tag = native->MPI_TAG, error = native->MPI_ERROR;
    status->count_lo = native->count_lo;
    status->count_hi_and_cancelled = native->count_hi_and_cancelled;
    /* The usual cases need no conversion: a message was received, or was sent, without error. */
    if ((source | tag) >= 0) {
        status->source = source;
        status->tag = tag;
    } else if (VMI_UNLIKELY(source != VMI_ABI_UNSET || tag != VMI_ABI_UNSET)) {
        vmi_abi_status_store_fields(native, status);
    }
    if (error == MPI_SUCCESS)
        status->error = MPI_SUCCESS;
    else if (VMI_UNLIKELY(error != VMI_ABI_UNSET))
        vmi_abi_status_store_fields(native, status);
}

/* MPI_Waitall fills in every status, so it need not mark what is unset, which is faster. */
static inline void vmi_abi_statuses_clear(MPI_Status *statuses, MPI_Count count)
{
    if (count > 0)
        memset(statuses, 0, (size_t) count * sizeof *statuses);
}

static inline void vmi_abi_whole_status_store(const MPI_Status *native,
                                              struct vmi_abi_status *status)
{
    int source = native->MPI_SOURCE, tag = native->MPI_TAG, error = native->MPI_ERROR;
    status->count_lo = native->count_lo;
    status->count_hi_and_cancelled = native->count_hi_and_cancelled;
    status->source = source;
    status->tag = tag;
    status->error = error;
    if (VMI_UNLIKELY((source | tag) < 0 || error != MPI_SUCCESS))
        vmi_abi_status_store_fields(native, status);
}

#endif
