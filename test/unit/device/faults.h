/* Wraps a device, in place, so that it misbehaves in every way that its contract allows: it refuses
 * frames, withholds credits, polls late, finishes puts late and out of order, and fails expose, put
 * and get. The same seed makes the same choices. TCP, whose rails have ops of their own, is only
 * polled late. */
#ifndef VMI_TEST_FAULTS_H
#define VMI_TEST_FAULTS_H

#include "netmod/device/device.h"

struct vmi_fault_plan {
    uint64_t seed;
    unsigned percent; /* the chance of each fault */
    /* After this many frames and puts, all are lost without a word, and a little later each rail
     * fails. 0: never. Only for a device with offer and join. */
    unsigned cut_after;
    bool report; /* at close, print how many faults there were */
};

/* Before the device has any rail. */
void vmi_faults_wrap(struct vmi_device *device, const struct vmi_device_setup *setup,
                     struct vmi_fault_plan plan);

#endif
