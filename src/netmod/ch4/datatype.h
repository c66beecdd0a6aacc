/* MPI buffers as the protocols' data. */
#ifndef VMI_NETMOD_CH4_DATATYPE_H
#define VMI_NETMOD_CH4_DATATYPE_H

#include "netmod/ch4/glue.h"

struct vmi_data vmi_ch4_derived_data(const void *buffer, MPI_Aint count, MPI_Datatype datatype);
bool vmi_ch4_packer_close(struct vmi_packer *packer);

static inline size_t vmi_ch4_builtin_size(MPI_Aint count, MPI_Datatype datatype)
{
    return (size_t) count * (size_t) MPIR_Datatype_get_basic_size(datatype);
}

/* Holds the datatype, if it has to, until vmi_ch4_data_close. */
static inline struct vmi_data vmi_ch4_data_open(const void *buffer, MPI_Aint count,
                                                MPI_Datatype datatype)
{
    if (VMI_LIKELY(HANDLE_IS_BUILTIN(datatype)))
        return (struct vmi_data){(uint8_t *) buffer, vmi_ch4_builtin_size(count, datatype), NULL};
    return vmi_ch4_derived_data(buffer, count, datatype);
}

/* False if what was unpacked ended in the middle of an element: the datatypes did not agree. */
static inline bool vmi_ch4_data_close(const struct vmi_data *data)
{
    return VMI_LIKELY(!data->packer) || vmi_ch4_packer_close(data->packer);
}

#endif
