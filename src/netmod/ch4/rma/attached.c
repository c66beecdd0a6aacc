#include "netmod/ch4/rma/attached.h"

#include "util/base.h"
#include "util/memory.h"

#include <string.h>

struct vmi_ch4_region {
    uintptr_t start, end;
};

/* How many regions start at the address, or below. */
static size_t count_up_to(const struct vmi_ch4_attached *attached, uintptr_t address)
{
    size_t low = 0, high = attached->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (attached->regions[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void vmi_ch4_attached_add(struct vmi_ch4_attached *attached, uintptr_t start, size_t size)
{
    if (attached->count == attached->capacity) {
        attached->capacity = VMI_MAX(2 * attached->capacity, 4);
        attached->regions =
            vmi_reallocate(attached->regions, attached->capacity, sizeof *attached->regions);
    }
    /* Of those with one start the shortest comes last, and so is the first to be removed. */
    size_t index = count_up_to(attached, start);
    struct vmi_ch4_region *regions = attached->regions;
    while (index > 0 && regions[index - 1].start == start && regions[index - 1].end < start + size)
        index--;
    memmove(&regions[index + 1], &regions[index], (attached->count++ - index) * sizeof *regions);
    regions[index] = (struct vmi_ch4_region){start, start + size};
}

void vmi_ch4_attached_remove(struct vmi_ch4_attached *attached, uintptr_t start)
{
    size_t next = count_up_to(attached, start);
    struct vmi_ch4_region *regions = attached->regions;
    if (next > 0 && regions[next - 1].start == start)
        memmove(&regions[next - 1], &regions[next], (attached->count-- - next) * sizeof *regions);
}

bool vmi_ch4_attached_has(const struct vmi_ch4_attached *attached, uintptr_t start, size_t size)
{
    if (size > UINTPTR_MAX - start)
        return false;
    for (uintptr_t address = start; address < start + size;) {
        /* MPICH lets regions overlap, so the nearest may not be the one. */
        size_t next = count_up_to(attached, address);
        while (next > 0 && attached->regions[next - 1].end <= address)
            next--;
        if (next == 0)
            return false;
        address = attached->regions[next - 1].end;
    }
    return true;
}
