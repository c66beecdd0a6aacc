/* ROMIO's independent operations, at a rank whose host does not have the file. */
#ifndef VMI_NETMOD_CH4_IO_REMOTE_H
#define VMI_NETMOD_CH4_IO_REMOTE_H

#include "netmod/ch4/io/romio.h"

/* Those that are collective are left NULL. */
extern const ADIOI_Fns vmi_file_remote_operations;

#endif
