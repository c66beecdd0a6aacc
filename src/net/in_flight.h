/* How much of a large message a session may have under way. TCP would send until some buffer on the
 * path is full, at a router or a relay, and a small message would then wait behind it all. So once
 * acknowledgements show a queue that does not drain, the in-flight limit falls to a little more
 * than the path holds without one. */
#ifndef VMI_NET_IN_FLIGHT_H
#define VMI_NET_IN_FLIGHT_H

#include <stdint.h>

/* Times are in nanoseconds, and rates in bytes a nanosecond. */
struct vmi_in_flight_limit {
    uint64_t bytes;
    uint64_t clear_trip; /* a round trip with no queue of our making */
    double peak_rate;    /* of the spells since clear_trip was last raised */

    /* A spell lasts about two round trips of a busy link. */
    uint64_t spell_left; /* bytes to be acknowledged */
    uint64_t spell_trip; /* the shortest */
    double spell_rate;   /* the highest */
};

struct vmi_in_flight_limit vmi_in_flight_limit_start(void);
/* An acknowledgement has covered `acknowledged` more bytes. The last segment of those had joined
 * `in_flight` bytes, its own included, `trip` ago. */
void vmi_in_flight_limit_learn(struct vmi_in_flight_limit *limit, uint64_t trip, uint64_t in_flight,
                               uint64_t acknowledged);

#endif
