/* The memory that is attached to a dynamic window. */
#ifndef VMI_NETMOD_CH4_RMA_ATTACHED_H
#define VMI_NETMOD_CH4_RMA_ATTACHED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as all zeros. Release the regions with free. */
struct vmi_ch4_attached {
    struct vmi_ch4_region *regions; /* in the order of their starts */
    size_t count, capacity;
};

void vmi_ch4_attached_add(struct vmi_ch4_attached *attached, uintptr_t start, size_t size);
void vmi_ch4_attached_remove(struct vmi_ch4_attached *attached, uintptr_t start);
/* The bytes may lie in several regions. */
bool vmi_ch4_attached_has(const struct vmi_ch4_attached *attached, uintptr_t start, size_t size);

#endif
