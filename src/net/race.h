/* The schedule on which the ways to a listener are tried: one after another, a little apart, and
 * the next at once when all before it have failed. */
#ifndef VMI_NET_RACE_H
#define VMI_NET_RACE_H

#include "net/address.h"

struct vmi_race {
    unsigned count;
    struct vmi_race_entrant {
        uint64_t due;   /* VMI_NEVER while it is being tried, and when it is out */
        uint64_t pause; /* 0 until it has been tried */
        bool keeps_its_turn, is_out;
    } entrants[VMI_IP_ADDRESS_LIMIT + 1];
};

/* With keeps_its_turn, the others' failures do not bring it forward. */
void vmi_race_enter(struct vmi_race *race, uint64_t due, bool keeps_its_turn);
/* An entrant whose time has come, and which now counts as being tried; or -1. */
int vmi_race_take_due(struct vmi_race *race, uint64_t now);
uint64_t vmi_race_next_due(const struct vmi_race *race);
/* One that may retry does so after a pause, which grows. */
void vmi_race_missed(struct vmi_race *race, unsigned index, bool may_retry, uint64_t now);
void vmi_race_postpone_untried(struct vmi_race *race, uint64_t nanoseconds);

#endif
