/* The origin's side of the operations in messages.h. It keeps MPICH's counts of unfinished
 * operations, so MPICH's calls that flush or end an epoch wait for these too. */
#ifndef VMI_NETMOD_CH4_RMA_ORIGIN_H
#define VMI_NETMOD_CH4_RMA_ORIGIN_H

#include "netmod/ch4/rma/arithmetic.h"

/* Contiguous bytes of a target, at least one, that the current epoch may reach. */
struct vmi_ch4_place {
    MPIR_Win *win;
    int rank;
    MPI_Aint displacement, offset;
    size_t size;
};

/* `request` is NULL for a call that gives none. The first two close the data. */
int vmi_ch4_origin_put(const struct vmi_ch4_place *place, struct vmi_data data,
                       MPIR_Request **request);
int vmi_ch4_origin_get(const struct vmi_ch4_place *place, struct vmi_data data,
                       MPIR_Request **request);
/* operands is NULL for MPI_NO_OP, and result unless the update fetches. */
int vmi_ch4_origin_update(const struct vmi_ch4_place *place,
                          const struct vmi_ch4_arithmetic *arithmetic, const void *operands,
                          void *result, MPIR_Request **request);
int vmi_ch4_origin_swap(const struct vmi_ch4_place *place, const void *replacement,
                        const void *compared, void *result);

struct vmi_active_sink *vmi_ch4_origin_take_answer(const struct vmi_peer *sender,
                                                   struct vmi_reader header, const void *data,
                                                   size_t size);
void vmi_ch4_origin_take_tally(const struct vmi_peer *sender, struct vmi_reader header,
                               size_t size);
void vmi_ch4_origin_stop(void);

#endif
