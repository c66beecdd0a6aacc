/* The data path of every relay: pairs of sockets, each of which gets what the other receives.
 * An orderly close and a reset are passed on as what they are, since mpirun tells a site that has
 * gone from a link that has broken by that. */
#ifndef VMI_GRID_SPLICE_H
#define VMI_GRID_SPLICE_H

#include "util/list.h"

#include <stdint.h>

struct event_base;

struct vmi_splices {
    struct event_base *base;
    /* The relay is a process of its own, so its death is a broken link and not a site's end. */
    bool standing;
    struct vmi_list all;
};

struct vmi_splice_end {
    int descriptor;
    bool inside; /* its peer is near, so it needs no long queue */
};

void vmi_splices_init(struct vmi_splices *splices, struct event_base *base, bool standing);
/* Takes over both sockets, until they have closed. */
void vmi_splice(struct vmi_splices *splices, struct vmi_splice_end first,
                struct vmi_splice_end second);
void vmi_splices_close(struct vmi_splices *splices);

#endif
