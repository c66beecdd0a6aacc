#include "net/in_flight.h"

#include "util/base.h"
#include "util/clock.h"

#include <stdbool.h>

#define FIRST_BYTES (4 * VMI_MIB)
#define LEAST_BYTES VMI_MIB
/* For what has arrived and is not yet worth an acknowledgement. */
#define SPARE_BYTES (192 * VMI_KIB)
/* A queue of our own can be cut short at no cost. One that costs this much of the rate is not. */
#define RATE_AMONG_OTHERS 0.85

struct vmi_in_flight_limit vmi_in_flight_limit_start(void)
{
    return (struct vmi_in_flight_limit){.bytes = FIRST_BYTES,
                                        .clear_trip = VMI_SECOND,
                                        .spell_left = 2 * LEAST_BYTES,
                                        .spell_trip = VMI_NEVER};
}

/* Enough to keep the link busy while either end is late. */
static uint64_t tolerated_delay(const struct vmi_in_flight_limit *limit)
{
    return limit->clear_trip / 8 + 4 * VMI_MILLISECOND;
}

static uint64_t bytes_to_sustain(const struct vmi_in_flight_limit *limit, double rate)
{
    double trip = (double) (limit->clear_trip + tolerated_delay(limit));
    return VMI_MAX((uint64_t) (rate * trip) + SPARE_BYTES, LEAST_BYTES);
}

static void end_spell(struct vmi_in_flight_limit *limit)
{
    if (limit->spell_trip <= limit->clear_trip + tolerated_delay(limit)) {
        limit->peak_rate = 0;
        return;
    }
    if (limit->spell_rate < RATE_AMONG_OTHERS * limit->peak_rate) {
        limit->clear_trip = limit->spell_trip;
        limit->bytes = VMI_MAX(limit->bytes, bytes_to_sustain(limit, limit->peak_rate));
        limit->peak_rate = 0;
        return;
    }
    limit->peak_rate = VMI_MAX(limit->peak_rate, limit->spell_rate);
    limit->bytes = bytes_to_sustain(limit, limit->spell_rate);
}

void vmi_in_flight_limit_learn(struct vmi_in_flight_limit *limit, uint64_t trip, uint64_t in_flight,
                               uint64_t acknowledged)
{
    double rate = (double) in_flight / (double) (trip + 1);
    limit->clear_trip = VMI_MIN(limit->clear_trip, trip);
    /* Much acknowledged at once had been held up by a loss or a late peer, and not in a queue. */
    if (acknowledged >= VMI_MAX(in_flight, LEAST_BYTES) / 2)
        trip = limit->clear_trip;
    bool is_clear = trip <= limit->clear_trip + tolerated_delay(limit) / 2;
    uint64_t wanted = is_clear ? 2 * in_flight + SPARE_BYTES : bytes_to_sustain(limit, rate);
    limit->bytes = VMI_MAX(limit->bytes, wanted);

    limit->spell_trip = VMI_MIN(limit->spell_trip, trip);
    limit->spell_rate = VMI_MAX(limit->spell_rate, rate);
    limit->spell_left -= VMI_MIN(acknowledged, limit->spell_left);
    if (limit->spell_left > 0)
        return;
    end_spell(limit);
    limit->spell_left = 2 * VMI_MAX(in_flight, LEAST_BYTES);
    limit->spell_trip = VMI_NEVER;
    limit->spell_rate = 0;
}
