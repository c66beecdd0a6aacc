/* The hosts and slots of an allocation from Slurm, PBS, LSF or Grid Engine. */
#ifndef VMI_LAUNCH_BATCH_H
#define VMI_LAUNCH_BATCH_H

#include "launch/hosts.h"

/* Fills an empty list from the environment. Outside an allocation it stays empty. VMI_NOT_FOUND:
 * the file of hosts cannot be opened. */
vmi_status vmi_batch_read_hosts(struct vmi_hosts *hosts, struct vmi_error *error);

/* Adds Slurm's "n[01-03,7],m" with its counts "2(x4),1", which may be NULL. */
vmi_status vmi_hosts_parse_slurm(struct vmi_hosts *hosts, const char *nodes, const char *counts,
                                 struct vmi_error *error);

#endif
