#include "util/job/pulse.h"

#include "util/base.h"
#include "util/memory.h"

#include <stdlib.h>

enum { GAUGE_BYTES = 60 };
/* Far more than a job has; it bounds the time that a damaged list takes. */
enum { GAUGE_LIMIT = 1 << 16 };

static void write_gauge(struct vmi_writer *writer, const struct vmi_trunk_gauge *gauge)
{
    vmi_write_u32(writer, gauge->site);
    vmi_write_u32(writer, gauge->far_site);
    vmi_write_u32(writer, gauge->trunks);
    vmi_write_u64(writer, gauge->round_trip);
    vmi_write_u64(writer, gauge->bytes);
    vmi_write_u64(writer, gauge->busy);
    vmi_write_u64(writer, gauge->resumes);
    vmi_write_u64(writer, gauge->last_round_trip);
    vmi_write_u64(writer, gauge->silence);
}

static struct vmi_trunk_gauge read_gauge(struct vmi_reader *reader)
{
    struct vmi_trunk_gauge gauge;
    gauge.site = vmi_read_u32(reader);
    gauge.far_site = vmi_read_u32(reader);
    gauge.trunks = vmi_read_u32(reader);
    gauge.round_trip = vmi_read_u64(reader);
    gauge.bytes = vmi_read_u64(reader);
    gauge.busy = vmi_read_u64(reader);
    gauge.resumes = vmi_read_u64(reader);
    gauge.last_round_trip = vmi_read_u64(reader);
    gauge.silence = vmi_read_u64(reader);
    return gauge;
}

struct vmi_trunk_gauge *vmi_trunk_gauges_find(const struct vmi_trunk_gauges *gauges, uint32_t site,
                                              uint32_t far_site)
{
    for (uint32_t i = 0; i < gauges->count; i++)
        if (gauges->each[i].site == site && gauges->each[i].far_site == far_site)
            return &gauges->each[i];
    return NULL;
}

void vmi_trunk_gauges_add(struct vmi_trunk_gauges *gauges, const struct vmi_trunk_gauge *gauge)
{
    struct vmi_trunk_gauge *sum = vmi_trunk_gauges_find(gauges, gauge->site, gauge->far_site);
    if (!sum) {
        gauges->each = vmi_reallocate(gauges->each, gauges->count + 1, sizeof *gauge);
        gauges->each[gauges->count++] = *gauge;
        return;
    }
    sum->trunks += gauge->trunks;
    if (gauge->round_trip > 0 && (sum->round_trip == 0 || gauge->round_trip < sum->round_trip))
        sum->round_trip = gauge->round_trip;
    sum->bytes += gauge->bytes;
    sum->busy = VMI_MAX(sum->busy, gauge->busy); /* they work at the same time */
    sum->resumes += gauge->resumes;
    sum->last_round_trip = VMI_MAX(sum->last_round_trip, gauge->last_round_trip);
    sum->silence = VMI_MAX(sum->silence, gauge->silence);
}

void vmi_trunk_gauges_write(struct vmi_writer *writer, const struct vmi_trunk_gauges *gauges)
{
    vmi_write_u32(writer, gauges->count);
    for (uint32_t i = 0; i < gauges->count; i++)
        write_gauge(writer, &gauges->each[i]);
}

void vmi_trunk_gauges_read(struct vmi_reader *reader, uint32_t site_count,
                           struct vmi_trunk_gauges *gauges)
{
    uint32_t count = vmi_read_count(reader, GAUGE_BYTES);
    reader->failed |= count > GAUGE_LIMIT;
    for (uint32_t i = 0; i < count && !reader->failed; i++) {
        const struct vmi_trunk_gauge gauge = read_gauge(reader);
        reader->failed |= gauge.site >= site_count || gauge.far_site >= site_count;
        if (!reader->failed)
            vmi_trunk_gauges_add(gauges, &gauge);
    }
}

static void write_tally(struct vmi_writer *writer, struct vmi_tally tally)
{
    vmi_write_u64(writer, tally.messages);
    vmi_write_u64(writer, tally.bytes);
}

static void add_tally(struct vmi_reader *reader, struct vmi_tally *sum)
{
    sum->messages += vmi_read_u64(reader);
    sum->bytes += vmi_read_u64(reader);
}

void vmi_pulse_write(struct vmi_writer *writer, const struct vmi_pulse *pulse)
{
    vmi_write_u32(writer, pulse->running);
    vmi_write_u64(writer, pulse->activity.nanoseconds);
    vmi_write_u64(writer, pulse->activity.wait_nanoseconds);
    write_tally(writer, pulse->activity.inside);
    write_tally(writer, pulse->activity.outside);
    vmi_trunk_gauges_write(writer, &pulse->trunks);
}

void vmi_pulse_add(struct vmi_reader *reader, uint32_t site_count, struct vmi_pulse *sum)
{
    sum->running += vmi_read_u32(reader);
    sum->activity.nanoseconds += vmi_read_u64(reader);
    sum->activity.wait_nanoseconds += vmi_read_u64(reader);
    add_tally(reader, &sum->activity.inside);
    add_tally(reader, &sum->activity.outside);
    vmi_trunk_gauges_read(reader, site_count, &sum->trunks);
}

void vmi_pulse_free(struct vmi_pulse *pulse)
{
    free(pulse->trunks.each);
    *pulse = (struct vmi_pulse){0};
}
