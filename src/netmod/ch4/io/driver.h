/* The ROMIO drivers for a file that some ranks forward. Its collective operations are ours at every
 * rank. For the others, a rank whose host has the file uses ROMIO's own. */
#ifndef VMI_NETMOD_CH4_IO_DRIVER_H
#define VMI_NETMOD_CH4_IO_DRIVER_H

#include "netmod/ch4/io/romio.h"

/* file_system is ADIO_UFS or ADIO_NFS. Call it under ROMIO's lock. */
ADIOI_Fns *vmi_file_driver(bool is_direct, int file_system);

#endif
