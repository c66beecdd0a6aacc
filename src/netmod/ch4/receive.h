/* What the two ways into a receive share: MPICH's, and the shortcut. */
#ifndef VMI_NETMOD_CH4_RECEIVE_H
#define VMI_NETMOD_CH4_RECEIVE_H

#include "netmod/ch4/datatype.h"

int vmi_ch4_receive_error(const struct vmi_receive *receive);
/* The callbacks of a receive that lies in a request, and of one that a call waits for. The second
 * sets receive->done to NULL. */
void vmi_ch4_on_received(struct vmi_receive *receive);
void vmi_ch4_on_blocking_received(struct vmi_receive *receive);

static inline void vmi_ch4_fill_status(MPI_Status *status, const struct vmi_arrival *arrival,
                                       size_t size)
{
    if (status == MPI_STATUS_IGNORE)
        return;
    MPI_Count count = (MPI_Count) size;
    status->MPI_SOURCE = arrival->envelope.source;
    status->MPI_TAG = arrival->envelope.tag | (int) (arrival->marks << VMI_CH4_MARKS_SHIFT);
    status->count_hi_and_cancelled = 0;
    MPIR_STATUS_SET_COUNT(*status, count);
}

/* For a receive that is over. Returns its error. */
static inline int vmi_ch4_receive_finish(struct vmi_receive *receive, MPI_Status *status)
{
    vmi_ch4_fill_status(status, &receive->arrival,
                        VMI_MIN(receive->arrival.size, receive->data.size));
    bool is_whole = vmi_ch4_data_close(&receive->data);
    return VMI_LIKELY(is_whole && receive->arrival.size <= receive->data.size)
               ? MPI_SUCCESS
               : vmi_ch4_receive_error(receive);
}

#endif
