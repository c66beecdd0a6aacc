/* Lists of hosts, from options and host files, and the order in which ranks fill them. */
#ifndef VMI_LAUNCH_HOSTS_H
#define VMI_LAUNCH_HOSTS_H

#include "util/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { VMI_RANK_LIMIT = 1 << 20, VMI_HOST_NAME_LIMIT = 255 };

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
/* The same for two words that a user wrote. It may change name. */
vmi_status vmi_hosts_add_checked(struct vmi_hosts *hosts, char *name, const char *slots,
                                 struct vmi_error *error);
/* Adds "A", "A:2" or "A slots=2", separated by commas. */
vmi_status vmi_hosts_parse(struct vmi_hosts *hosts, const char *list, struct vmi_error *error);
/* Adds the same from each line of a file. The error names the file and the line. */
vmi_status vmi_hosts_load(struct vmi_hosts *hosts, const char *path, struct vmi_error *error);
void vmi_hosts_free(struct vmi_hosts *hosts);

/* Leaves one entry for each host, with all its slots. */
void vmi_hosts_merge(struct vmi_hosts *hosts);
/* Leaves one entry for each host, with this many slots. */
void vmi_hosts_set_slots(struct vmi_hosts *hosts, uint32_t slots);
/* Has the entries take turns, until each is full. Entry i takes turns[i] > 0 ranks at a time. */
void vmi_hosts_deal(struct vmi_hosts *hosts, const uint32_t *turns);
void vmi_hosts_drop_local(struct vmi_hosts *hosts);
uint64_t vmi_hosts_slots(const struct vmi_hosts *hosts);
/* The host of the next rank. When all slots are full it starts again. */
const char *vmi_hosts_take(struct vmi_hosts *hosts);

bool vmi_host_name_is_valid(const char *name);
/* Whether the name means the host that this process runs on. It looks nothing up. */
bool vmi_host_is_local(const char *name);
const char *vmi_host_own_name(void);

#endif
