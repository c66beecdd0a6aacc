/* Nonblocking reads and writes of forwarded files. They go on while the application computes, since
 * the server holds memory for each reply until it is taken. */
#ifndef VMI_NETMOD_CH4_IO_BACKGROUND_H
#define VMI_NETMOD_CH4_IO_BACKGROUND_H

#include "netmod/ch4/glue.h"
#include "netmod/ch4/io/request.h"

struct vmi_file_access;

/* Of a contiguous access. Returns an MPI error code. */
int vmi_file_background_start(MPI_File romio, enum vmi_file_operation operation,
                              const struct vmi_file_access *access, MPI_Request *request);
/* Waits for this file's, or with NULL for all. */
void vmi_file_background_wait(MPI_File romio);
/* After the last round of progress. */
void vmi_file_background_stop(void);

#endif
