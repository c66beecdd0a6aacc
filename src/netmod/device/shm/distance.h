/* Where two cores share no cache, as on different dies or sockets, a large body gets across sooner
 * through memory than from cache to cache. A virtual machine hides where its cores are, and moves
 * them, so the distance is measured now and then. It changes only how bytes are stored. */
#ifndef VMI_NETMOD_DEVICE_SHM_DISTANCE_H
#define VMI_NETMOD_DEVICE_SHM_DISTANCE_H

#include "netmod/device/shm/lane.h"

enum { VMI_DISTANCE_MATTERS_FROM = VMI_LANE_AWAITED_LIMIT + 1 };

/* All zeros at first. */
struct vmi_distance {
    uint8_t bodies_until_probe, far_votes;
    bool is_far;
};

/* Fills the body just reserved in a lane. */
void vmi_distance_copy(struct vmi_distance *distance, struct vmi_lane *lane, const void *body,
                       size_t size);

#endif
