/* One layout for all communicators whose ranks are in the same places. A layout grows with its
 * ranks, and a program may hold tens of thousands of communicators. */
#ifndef VMI_COLL_PLAN_LAYOUT_CACHE_H
#define VMI_COLL_PLAN_LAYOUT_CACHE_H

#include "coll/plan/layout.h"

const struct vmi_layout *vmi_layout_share(const struct vmi_place *places, uint32_t size);
void vmi_layout_release(const struct vmi_layout *layout);

#endif
