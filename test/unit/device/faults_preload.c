/* faults.so: preloaded into a job, it wraps every device. FAULT_SEED chooses the faults. */
#include "faults.h"

#include <stdlib.h>

void vmi_wrap_device(struct vmi_device *device, const struct vmi_device_setup *setup)
{
    const char *seed = getenv("FAULT_SEED");
    vmi_faults_wrap(device, setup,
                    (struct vmi_fault_plan){seed ? strtoull(seed, NULL, 10) : 0, .percent = 20,
                                            .report = true});
}
