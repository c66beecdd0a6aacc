/* Wraps a device, in place, so that it misbehaves in every way that its contract allows: it refuses
 * frames, withholds credits, polls late, finishes puts late and out of order, and fails expose, put
 * and get. The same seed makes the same choices.  */
#ifndef VMI_TEST_FAULTS_H
#define VMI_TEST_FAULTS_H

#include "netmod/device/device.h"

struct vmi_fault_plan {
    uint64_t seed;
    unsigned percent; /* the chance of each fault */
    /* After this many frames and puts, all are lost without a word, and a little later each
     * endpoint fails. 0: never.  */
    unsigned cut_after;
    bool is_remote; /* shared memory plays an adapter, which can only put */
    bool report;    /* at close, print how many faults there were */
};

/* Before the device has any endpoint. */
void vmi_faults_wrap(struct vmi_device *device, const struct vmi_device_setup *setup,
                     struct vmi_fault_plan plan);

#endif
