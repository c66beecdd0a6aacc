/* Measures one end of a trunk.
 *
 *   round trip   a PROBE and its ECHO: a few once the trunk is open, and more while it is in use,
 *                soon only one a second
 *   rate         a packet that is sent on the heels of another, or has had to queue, is marked. The
 *                time between their arrivals is then the path's, and not the sender's.
 */
#ifndef VMI_NETMOD_FORWARDER_GAUGE_H
#define VMI_NETMOD_FORWARDER_GAUGE_H

#include "util/job/pulse.h"

#include <stdatomic.h>

/* Starts as all zeros. One thread changes it, and any may read it. */
struct vmi_gauge {
    _Atomic uint64_t round_trip, last_round_trip;
    _Atomic uint64_t probed_at; /* 0 unless an echo is due */
    _Atomic uint64_t bytes, train_bytes, train_time;

    uint64_t next_probe, sent_at, arrived_at;
    unsigned probes;
    bool was_used; /* since the last probe */
};

/* VMI_NEVER if only an echo or a packet can make one due. */
uint64_t vmi_gauge_probe_due(const struct vmi_gauge *gauge);
void vmi_gauge_on_probe(struct vmi_gauge *gauge, uint64_t now);
void vmi_gauge_on_echo(struct vmi_gauge *gauge, uint64_t now);

/* Whether a packet that leaves now is on the heels of the last. */
bool vmi_gauge_is_in_train(const struct vmi_gauge *gauge, size_t size, uint64_t now);
void vmi_gauge_on_sent(struct vmi_gauge *gauge, uint64_t now);
void vmi_gauge_on_arrival(struct vmi_gauge *gauge, size_t size, bool is_in_train, uint64_t now);

/* All but the sites and the resumes. */
struct vmi_trunk_gauge vmi_gauge_read(const struct vmi_gauge *gauge, uint64_t now);

#endif
