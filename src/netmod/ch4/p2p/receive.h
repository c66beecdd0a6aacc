/* What the two ways into a receive share: MPICH's, and the shortcut. */
#ifndef VMI_NETMOD_CH4_P2P_RECEIVE_H
#define VMI_NETMOD_CH4_P2P_RECEIVE_H

#include "netmod/ch4/datatype.h"

int vmi_ch4_receive_error(const struct vmi_receive *receive, MPI_Status *status);
/* The callback of a receive that lies in a request. */
void vmi_ch4_on_received(struct vmi_receive *receive);

static inline void vmi_ch4_fill_status(MPI_Status *status, const struct vmi_arrival *arrival,
                                       size_t size)
{
    if (status == MPI_STATUS_IGNORE)
        return;
    MPI_Count count = (MPI_Count) size;
    status->MPI_SOURCE = vmi_ch4_sender(arrival);
    status->MPI_TAG = (int) ((uint32_t) arrival->bits | (arrival->data & VMI_CH4_MARK_FAILED) >> 1);
    status->count_hi_and_cancelled = 0;
    MPIR_STATUS_SET_COUNT(*status, count);
}

/* For a receive that is over. Returns its error. */
static inline int vmi_ch4_receive_finish(struct vmi_receive *receive, MPI_Status *status)
{
    vmi_ch4_fill_status(status, &receive->arrival,
                        VMI_MIN(receive->arrival.size, receive->data.size));
    bool is_whole = vmi_ch4_data_close(&receive->data);
    return VMI_LIKELY(is_whole && receive->arrival.size <= receive->data.size &&
                      !(receive->arrival.data & VMI_CH4_MARK_LOST))
               ? MPI_SUCCESS
               : vmi_ch4_receive_error(receive, status);
}

#endif
