/* NVIDIA's driver lets a GPU use the memory of malloc (HMM), but not in a mapping that userfaultfd
 * watches: the GPU's access then fails. */
#ifndef VMI_NETMOD_DEVICE_GPU_H
#define VMI_NETMOD_DEVICE_GPU_H

#include <stdbool.h>

/* Whether this host has that driver, with HMM not turned off. */
bool vmi_gpu_may_use_heap(void);

/* Whether the program, or a library that it has loaded, holds code for a GPU. Keeps in loads_seen,
 * which starts at 0, what makes the call cheap until another library is loaded. */
bool vmi_gpu_code_is_loaded(unsigned long long *loads_seen);

#endif
