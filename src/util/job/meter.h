/* The memory in which a rank counts. Its daemon maps it too, and so can report for a rank that
 * computes, hangs or has been killed.
 *
 * The counts lie inside the structs that the rank uses anyway, so that counting costs it no further
 * pointer: the meter holds one owner, and one struct for each rank that the owner has met. */
#ifndef VMI_UTIL_JOB_METER_H
#define VMI_UTIL_JOB_METER_H

#include "util/job/counters.h"
#include "util/job/roster.h"
#include "util/shared/shared_memory.h"

struct vmi_peer_meter {
    struct vmi_traffic traffic;
    uint32_t rank, device;
};

struct vmi_meter_layout {
    uint32_t owner_size, counters_offset;  /* of its struct vmi_counters */
    uint32_t peer_size, peer_meter_offset; /* of its struct vmi_peer_meter */
};

/* The rank's side. */
struct vmi_meter {
    struct vmi_shared_memory memory;
    struct vmi_shared_name name;
    bool is_shared;
};

/* Returns the owner, as zeros. Memory that cannot be shared is private. */
void *vmi_meter_open(struct vmi_meter *meter, const struct vmi_meter_layout *layout,
                     const struct vmi_roster *roster, bool wants_sharing);
/* By value, since the owner may hold it. */
void vmi_meter_close(struct vmi_meter meter);
/* Starts the rank's clock. Unless is_reported, the daemon makes no report from this meter. */
void vmi_meter_start(struct vmi_meter *meter, bool is_reported);
/* Returns zeros. Once at most for each rank of the job. */
void *vmi_meter_add_peer(struct vmi_meter *meter, uint32_t rank);
/* The tally of that call and site. Once there are hundreds, further ones share the last. */
struct vmi_wait_tally *vmi_meter_wait_tally(struct vmi_meter *meter, const char *call,
                                            uint32_t site);
/* Since when the rank has slept in a wait, which it has yet to count; 0 when it wakes. */
void vmi_meter_set_asleep(struct vmi_meter *meter, uint64_t since);

/* For the rank and its daemon. Whatever the memory holds, these read only inside it. */

/* False, with nothing written, if the rank has not started or wants no report. */
bool vmi_meter_write_report(const struct vmi_shared_memory *memory, bool is_final,
                            struct vmi_writer *report);

/* Since the start, summed over some ranks. */
struct vmi_activity {
    uint64_t nanoseconds, wait_nanoseconds;
    struct vmi_tally inside, outside; /* sent within their site, and to others */
};
void vmi_meter_add_activity(const struct vmi_shared_memory *memory, const struct vmi_roster *roster,
                            struct vmi_activity *sum);

#endif
