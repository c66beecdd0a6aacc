/* Lists of hosts, from options, host files and Slurm, and the order in which ranks fill them. */
#ifndef VMI_LAUNCH_HOSTS_H
#define VMI_LAUNCH_HOSTS_H

#include "util/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { VMI_RANK_LIMIT = 1 << 20 };

struct vmi_host_entry {
    char *name;
    uint32_t slots;
};

/* Starts as all zeros. A host may have several entries. */
struct vmi_hosts {
    struct vmi_host_entry *entries;
    size_t count;
    size_t next;     /* the entry that is being filled */
    uint32_t filled; /* of its slots */
};

void vmi_hosts_add(struct vmi_hosts *hosts, const char *name, uint32_t slots);
/* Adds "A", "A:2" or "A slots=2", separated by commas. */
vmi_status vmi_hosts_parse(struct vmi_hosts *hosts, const char *list, struct vmi_error *error);
/* Adds the same from each line of a file. The error names the file and the line. */
vmi_status vmi_hosts_load(struct vmi_hosts *hosts, const char *path, struct vmi_error *error);
/* Adds Slurm's "n[01-03,7],m" with its counts "2(x4),1", which may be NULL. */
vmi_status vmi_hosts_parse_slurm(struct vmi_hosts *hosts, const char *nodes, const char *counts,
                                 struct vmi_error *error);
void vmi_hosts_free(struct vmi_hosts *hosts);

/* For -ppn: leaves one entry for each host, with this many slots. */
void vmi_hosts_set_slots(struct vmi_hosts *hosts, uint32_t slots);
uint64_t vmi_hosts_slots(const struct vmi_hosts *hosts);
/* The host of the next rank. When all slots are full it starts again. */
const char *vmi_hosts_take(struct vmi_hosts *hosts);

/* Whether the name means the host that this process runs on. It looks nothing up. */
bool vmi_host_is_local(const char *name);
const char *vmi_host_own_name(void);

#endif
