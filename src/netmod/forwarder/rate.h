/* The cap of -wan-rate, which all the trunks of a site share. */
#ifndef VMI_NETMOD_FORWARDER_RATE_H
#define VMI_NETMOD_FORWARDER_RATE_H

#include "util/base.h"
#include "util/clock.h"

#include <stdbool.h>

/* How much unused time is made up for, such as that of a late timer. */
#define VMI_RATE_BURST (10 * VMI_MILLISECOND)

struct vmi_rate {
    uint64_t megabits_per_second; /* 0: there is no cap */
    uint64_t paid_until;
};

static inline uint64_t vmi_rate_duration(const struct vmi_rate *rate, size_t bytes)
{
    enum { NANOSECONDS_PER_BYTE_AT_ONE_MBIT = 8000 };
    return bytes * NANOSECONDS_PER_BYTE_AT_ONE_MBIT / rate->megabits_per_second;
}

/* When the next packet may leave; 0 for at once. A small one need not wait for a large one's
 * time to pass. */
static inline uint64_t vmi_rate_due(const struct vmi_rate *rate, bool is_small)
{
    if (rate->megabits_per_second == 0 || !is_small)
        return rate->paid_until;
    return rate->paid_until - VMI_MIN(rate->paid_until, vmi_rate_duration(rate, 80 * VMI_KIB));
}

static inline void vmi_rate_charge(struct vmi_rate *rate, size_t body_size)
{
    /* Of a frame, a segment and a TLS record; and that of a record for each further 16 KiB. */
    enum { HEADERS = 24 + 32 + 22, RECORD_HEADER = 22, RECORD = 16 * 1024 };
    if (rate->megabits_per_second == 0)
        return;
    uint64_t now = vmi_clock_now();
    rate->paid_until =
        VMI_MAX(rate->paid_until, now - VMI_MIN(now, VMI_RATE_BURST)) +
        vmi_rate_duration(rate, body_size + HEADERS + body_size / RECORD * RECORD_HEADER);
}

#endif
