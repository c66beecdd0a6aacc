/* Reads and writes the pieces of a request, on a host that has the file. */
#ifndef VMI_NETMOD_CH4_IO_DISK_H
#define VMI_NETMOD_CH4_IO_DISK_H

#include "netmod/ch4/io/request.h"

/* The caller holds the request's lock. A read stops at the first byte past the end of the file. */
struct vmi_file_reply vmi_disk_access(int descriptor, const struct vmi_file_request *request,
                                      uint8_t *data);

#endif
