/* Serves the requests of other ranks, at the rank 0 of a forwarded file. It runs in every round of
 * progress, and holds the progress thread while a file is open. */
#ifndef VMI_NETMOD_CH4_IO_SERVER_H
#define VMI_NETMOD_CH4_IO_SERVER_H

#include <stdint.h>

struct vmi_served_file;

/* Under the global lock, before a name or a file is offered. */
void vmi_file_server_start(void);

/* These two return 0 or an errno, and take the global lock themselves. flags are open's. */
int vmi_file_server_open(const char *path, int flags, struct vmi_served_file **result,
                         uint64_t *key);
int vmi_file_server_close(struct vmi_served_file *file);

/* Once no rank can ask any more, and before the engine goes. */
void vmi_file_server_stop(void);

#endif
