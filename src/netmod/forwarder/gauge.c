#include "netmod/forwarder/gauge.h"

#include "util/base.h"
#include "util/clock.h"

/* The shortest trip counts. Hosts are busy while a job starts, and a trunk may be full from its
 * first moment, so it takes many probes to find it empty. */
enum { IDLE_PROBES = 4, FIRST_PROBES = 100 };
#define FIRST_PAUSE (20 * VMI_MILLISECOND)
#define PAUSE VMI_SECOND

/* Packets are on each other's heels from 1.6 Gbit/s. */
enum { TRAIN_NANOSECONDS_PER_BYTE = 5 };
/* Less arrives in a few bursts, which say nothing of the rate. */
#define LEAST_TRAIN_BYTES VMI_MIB

uint64_t vmi_gauge_probe_due(const struct vmi_gauge *gauge)
{
    bool is_wanted = gauge->probes < IDLE_PROBES || gauge->was_used;
    return is_wanted && gauge->probed_at == 0 ? gauge->next_probe : VMI_NEVER;
}

void vmi_gauge_on_probe(struct vmi_gauge *gauge, uint64_t now)
{
    gauge->probes += gauge->probes < FIRST_PROBES;
    gauge->next_probe = now + (gauge->probes < FIRST_PROBES ? FIRST_PAUSE : PAUSE);
    gauge->probed_at = now;
    gauge->was_used = false;
}

void vmi_gauge_on_echo(struct vmi_gauge *gauge, uint64_t now)
{
    if (gauge->probed_at == 0)
        return;
    uint64_t trip = now - gauge->probed_at;
    gauge->probed_at = 0;
    gauge->last_round_trip = trip;
    if (gauge->round_trip == 0 || trip < gauge->round_trip)
        gauge->round_trip = trip;
}

bool vmi_gauge_is_in_train(const struct vmi_gauge *gauge, size_t size, uint64_t now)
{
    return now - gauge->sent_at < size * TRAIN_NANOSECONDS_PER_BYTE;
}

void vmi_gauge_on_sent(struct vmi_gauge *gauge, uint64_t now)
{
    gauge->sent_at = now;
    gauge->was_used = true;
}

void vmi_gauge_on_arrival(struct vmi_gauge *gauge, size_t size, bool is_in_train, uint64_t now)
{
    /* A longer gap is a break, or a process that was stopped. */
    if (is_in_train && now - gauge->arrived_at < VMI_SECOND) {
        gauge->train_time += now - gauge->arrived_at;
        gauge->train_bytes += size;
    }
    gauge->bytes += size;
    gauge->arrived_at = now;
    gauge->was_used = true;
}

struct vmi_trunk_gauge vmi_gauge_read(const struct vmi_gauge *gauge, uint64_t now)
{
    uint64_t probed_at = gauge->probed_at, train_bytes = gauge->train_bytes;
    struct vmi_trunk_gauge read = {.trunks = 1,
                                   .round_trip = gauge->round_trip,
                                   .bytes = gauge->bytes,
                                   .last_round_trip = gauge->last_round_trip,
                                   .silence =
                                       probed_at > 0 && now > probed_at ? now - probed_at : 0};
    if (train_bytes >= LEAST_TRAIN_BYTES)
        read.busy =
            (uint64_t) ((double) gauge->train_time * (double) read.bytes / (double) train_bytes);
    return read;
}
