/* A collective read or write, through the gatherers of a team. */
#ifndef VMI_NETMOD_CH4_IO_GATHER_H
#define VMI_NETMOD_CH4_IO_GATHER_H

#include "netmod/ch4/io/team.h"

/* Collective over the team. starts is its plan, which this uses up. Only the gatherer that met the
 * error of a write returns it. */
struct vmi_file_reply vmi_file_gather(ADIO_File romio, enum vmi_file_operation operation,
                                      struct vmi_file_access *access, uint64_t *starts);

#endif
