/* Statuses. The library works on a native copy, and only the fields that it sets are stored. */
#ifndef VMI_ABI_STATUS_H
#define VMI_ABI_STATUS_H

#include "abi/values.h"

#include <stddef.h>
#include <string.h>

struct vmi_abi_status {
    int source, tag, error;
    int count_lo, count_hi_and_cancelled, unused[3];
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
    /* Atomic, or one wide load would copy both, and wait for the two stores that made them. */
    status->count_lo = __atomic_load_n(&native->count_lo, __ATOMIC_RELAXED);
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
    const uint64_t signs = UINT64_C(0x8000000080000000);
    uint64_t source_and_tag;
    memcpy(&source_and_tag, (const char *) native + offsetof(MPI_Status, MPI_SOURCE),
           sizeof source_and_tag);
    uint32_t error = (uint32_t) native->MPI_ERROR;
    memcpy((char *) status + offsetof(struct vmi_abi_status, count_lo), native, 2 * sizeof(int));
    memcpy(status, &source_and_tag, sizeof source_and_tag);
    status->error = (int) error;
    if (VMI_UNLIKELY((source_and_tag & signs) | error))
        vmi_abi_status_store_fields(native, status);
}

#endif
