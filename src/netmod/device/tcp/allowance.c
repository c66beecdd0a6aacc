#include "netmod/device/tcp/allowance.h"

#include "util/base.h"
#include "util/clock.h"

#include <stdbool.h>

#define FIRST_BYTES (4 * VMI_MIB)
#define LEAST_BYTES VMI_MIB
/* For what has arrived and is not yet worth an acknowledgement. */
#define SPARE_BYTES (192 * VMI_KIB)
/* A queue of our own can be cut short at no cost. One that costs this much of the rate is not. */
#define RATE_AMONG_OTHERS 0.85

struct vmi_tcp_allowance vmi_tcp_allowance_start(void)
{
    return (struct vmi_tcp_allowance){.bytes = FIRST_BYTES,
                                      .clear_trip = VMI_SECOND,
                                      .spell_left = 2 * LEAST_BYTES,
                                      .spell_trip = VMI_NEVER};
}

/* Enough to keep the link busy while either end is late. */
static uint64_t tolerated_delay(const struct vmi_tcp_allowance *allowance)
{
    return allowance->clear_trip / 8 + 4 * VMI_MILLISECOND;
}

static uint64_t bytes_to_sustain(const struct vmi_tcp_allowance *allowance, double rate)
{
    double trip = (double) (allowance->clear_trip + tolerated_delay(allowance));
    return VMI_MAX((uint64_t) (rate * trip) + SPARE_BYTES, LEAST_BYTES);
}

static void end_spell(struct vmi_tcp_allowance *allowance)
{
    if (allowance->spell_trip <= allowance->clear_trip + tolerated_delay(allowance)) {
        allowance->peak_rate = 0;
        return;
    }
    if (allowance->spell_rate < RATE_AMONG_OTHERS * allowance->peak_rate) {
        allowance->clear_trip = allowance->spell_trip;
        allowance->bytes =
            VMI_MAX(allowance->bytes, bytes_to_sustain(allowance, allowance->peak_rate));
        allowance->peak_rate = 0;
        return;
    }
    allowance->peak_rate = VMI_MAX(allowance->peak_rate, allowance->spell_rate);
    allowance->bytes = bytes_to_sustain(allowance, allowance->spell_rate);
}

void vmi_tcp_allowance_learn(struct vmi_tcp_allowance *allowance, uint64_t trip, uint64_t under_way,
                             uint64_t acknowledged)
{
    double rate = (double) under_way / (double) (trip + 1);
    allowance->clear_trip = VMI_MIN(allowance->clear_trip, trip);
    /* Much acknowledged at once had been held up by a loss or a late peer, and not in a queue. */
    if (acknowledged >= VMI_MAX(under_way, LEAST_BYTES) / 2)
        trip = allowance->clear_trip;
    bool is_clear = trip <= allowance->clear_trip + tolerated_delay(allowance) / 2;
    uint64_t wanted = is_clear ? 2 * under_way + SPARE_BYTES : bytes_to_sustain(allowance, rate);
    allowance->bytes = VMI_MAX(allowance->bytes, wanted);

    allowance->spell_trip = VMI_MIN(allowance->spell_trip, trip);
    allowance->spell_rate = VMI_MAX(allowance->spell_rate, rate);
    allowance->spell_left -= VMI_MIN(acknowledged, allowance->spell_left);
    if (allowance->spell_left > 0)
        return;
    end_spell(allowance);
    allowance->spell_left = 2 * VMI_MAX(under_way, LEAST_BYTES);
    allowance->spell_trip = VMI_NEVER;
    allowance->spell_rate = 0;
}
