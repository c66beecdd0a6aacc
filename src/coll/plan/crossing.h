/* How one segment crosses between sites. Each site has one carrier for it, at the top of that
 * site's tree. The segment starts or ends at its home site; it may go by way of a relay site, which
 * takes load off the home site's link at the price of one more latency. */
#ifndef VMI_COLL_PLAN_CROSSING_H
#define VMI_COLL_PLAN_CROSSING_H

#include "coll/plan/tree.h"

struct vmi_crossing {
    uint32_t home, home_carrier;
    uint32_t relay; /* a site; home itself where there is no relay */
};

uint32_t vmi_carrier(const struct vmi_draft *draft, uint32_t site);

/* A crossing for a segment that starts or ends at one rank. On turn 0 that rank is its site's
 * carrier. */
struct vmi_crossing vmi_crossing_at(const struct vmi_draft *draft, uint32_t position, bool relayed);

/* The planning rank's place in the tree of its site. */
void vmi_crossing_tree(const struct vmi_draft *draft, const struct vmi_crossing *crossing,
                       struct vmi_tree *tree);

/* For carriers. Reduces their values towards the home carrier, where the result is the total. */
struct vmi_value vmi_crossing_fold(const struct vmi_draft *draft,
                                   const struct vmi_crossing *crossing, struct vmi_value own);

/* For carriers. Receives every other carrier's value and reduces them all, in site order. */
struct vmi_value vmi_crossing_collect(const struct vmi_draft *draft, struct vmi_value own);

/* Brings a segment from the rank at origin, in the home site, to every rank. The origin already
 * has it; the others receive it with _take. All of them then hand it to _pass_on. */
struct vmi_value vmi_crossing_take(const struct vmi_draft *draft,
                                   const struct vmi_crossing *crossing, const struct vmi_tree *tree,
                                   uint32_t origin, uint64_t length);
void vmi_crossing_pass_on(const struct vmi_draft *draft, const struct vmi_crossing *crossing,
                          const struct vmi_tree *tree, uint32_t origin, struct vmi_value value);

#endif
