/* How much of a large message a session may have under way. TCP would send until some buffer on the
 * path is full, at a router or a relay, and a small message would then wait behind it all. So once
 * acknowledgements show a queue that does not drain, the allowance falls to a little more than the
 * path holds without one. */
#ifndef VMI_NETMOD_DEVICE_TCP_ALLOWANCE_H
#define VMI_NETMOD_DEVICE_TCP_ALLOWANCE_H

#include <stdint.h>

/* Times are in nanoseconds, and rates in bytes a nanosecond. */
struct vmi_tcp_allowance {
    uint64_t bytes;
    uint64_t clear_trip; /* a round trip with no queue of our making */
    double peak_rate;    /* of the spells since clear_trip was last raised */

    /* A spell lasts about two round trips of a busy link. */
    uint64_t spell_left; /* bytes to be acknowledged */
    uint64_t spell_trip; /* the shortest */
    double spell_rate;   /* the highest */
};

struct vmi_tcp_allowance vmi_tcp_allowance_start(void);
/* An acknowledgement has covered `acknowledged` more bytes. The last segment of those had joined
 * `under_way` bytes, its own included, `trip` ago. */
void vmi_tcp_allowance_learn(struct vmi_tcp_allowance *allowance, uint64_t trip, uint64_t under_way,
                             uint64_t acknowledged);

#endif
