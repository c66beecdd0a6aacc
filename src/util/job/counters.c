#include "util/job/counters.h"

#include "util/base.h"

#include <stdio.h>
#include <string.h>

enum { REPORT_VERSION = 2 };

void vmi_wait_tally_write(struct vmi_writer *writer, const struct vmi_wait_tally *tally)
{
    char call[sizeof tally->call] = "";
    memcpy(call, tally->call, sizeof call - 1);
    vmi_write_text(writer, call);
    vmi_write_u32(writer, tally->site);
    vmi_write_u64(writer, tally->nanoseconds);
    vmi_write_u64(writer, tally->count);
}

struct vmi_wait_tally vmi_wait_tally_read(struct vmi_reader *reader)
{
    struct vmi_wait_tally tally = {0};
    snprintf(tally.call, sizeof tally.call, "%s", vmi_read_text(reader));
    tally.site = vmi_read_u32(reader);
    tally.nanoseconds = vmi_read_u64(reader);
    tally.count = vmi_read_u64(reader);
    return tally;
}

void vmi_report_write_head(struct vmi_writer *report, const struct vmi_report_head *head,
                           const struct vmi_wait_tally *waits, size_t wait_count)
{
    vmi_write_u8(report, REPORT_VERSION);
    vmi_write_u32(report, head->rank);
    vmi_write_u8(report, head->is_final);
    vmi_write_u64(report, head->nanoseconds);
    vmi_write_u32(report, VMI_COUNTER_COUNT);
    for (size_t i = 0; i < VMI_COUNTER_COUNT; i++)
        vmi_write_u64(report, vmi_counter_get(&head->counters, i));
    struct vmi_writer tallies = {0};
    for (size_t i = 0; i < wait_count; i++)
        vmi_wait_tally_write(&tallies, &waits[i]);
    vmi_write_blob(report, tallies.bytes, tallies.size);
    vmi_writer_free(&tallies);
}

void vmi_report_write_peer(struct vmi_writer *report, uint32_t peer, enum vmi_device_kind device,
                           const struct vmi_traffic *traffic)
{
    struct vmi_writer cells = {0};
    for (unsigned origin = 0; origin < VMI_ORIGINS; origin++)
        for (unsigned path = 0; path < VMI_PATHS; path++)
            for (unsigned bucket = 0; bucket < VMI_SIZE_BUCKETS; bucket++) {
                const struct vmi_tally *tally =
                    &traffic->sent[vmi_traffic_cell(origin, path, bucket)];
                if (tally->messages == 0)
                    continue;
                const uint8_t cell[] = {(uint8_t) origin, (uint8_t) path, (uint8_t) bucket};
                vmi_write_raw(&cells, cell, sizeof cell);
                vmi_write_u64(&cells, tally->messages);
                vmi_write_u64(&cells, tally->bytes);
            }
    if (cells.size > 0) {
        vmi_write_u32(report, peer);
        vmi_write_u8(report, (uint8_t) device);
        vmi_write_blob(report, cells.bytes, cells.size);
    }
    vmi_writer_free(&cells);
}

bool vmi_report_read_head(struct vmi_report_reader *reader, const void *report, size_t size,
                          struct vmi_report_head *head)
{
    *head = (struct vmi_report_head){0};
    *reader = (struct vmi_report_reader){.entries = vmi_reader_of(report, size)};
    uint8_t version = vmi_read_u8(&reader->entries);
    head->rank = reader->flow.sender = vmi_read_u32(&reader->entries);
    head->is_final = vmi_read_u8(&reader->entries);
    head->nanoseconds = vmi_read_u64(&reader->entries);
    uint32_t count = vmi_read_count(&reader->entries, sizeof(uint64_t));
    for (uint32_t i = 0; i < count; i++) {
        uint64_t value = vmi_read_u64(&reader->entries);
        if (i < VMI_COUNTER_COUNT)
            vmi_counter_set(&head->counters, i, value);
    }
    reader->waits = vmi_read_blob(&reader->entries);
    return version == REPORT_VERSION && !reader->entries.failed;
}

bool vmi_report_read_flow(struct vmi_report_reader *reader)
{
    struct vmi_flow *flow = &reader->flow;
    if (reader->cells.size == 0) {
        if (reader->entries.size == 0)
            return false;
        flow->receiver = vmi_read_u32(&reader->entries);
        flow->device = vmi_read_u8(&reader->entries);
        reader->cells = vmi_read_blob(&reader->entries);
    }
    flow->origin = vmi_read_u8(&reader->cells);
    flow->path = vmi_read_u8(&reader->cells);
    flow->bucket = vmi_read_u8(&reader->cells);
    flow->tally.messages = vmi_read_u64(&reader->cells);
    flow->tally.bytes = vmi_read_u64(&reader->cells);
    if (reader->cells.failed || !vmi_flow_is_valid(flow))
        reader->entries.failed = true;
    return !reader->entries.failed;
}

bool vmi_flow_is_valid(const struct vmi_flow *flow)
{
    return flow->device < VMI_DEVICE_KINDS && flow->origin < VMI_ORIGINS &&
           flow->path < VMI_PATHS && flow->bucket < VMI_SIZE_BUCKETS;
}

#define COUNTER_KIND(name, is_peak, meaning)                                                       \
    {#name, meaning, is_peak, offsetof(struct vmi_counters, name)},
const struct vmi_counter_kind vmi_counter_kinds[] = {VMI_COUNTERS(COUNTER_KIND)};

uint64_t vmi_counter_get(const struct vmi_counters *counters, size_t index)
{
    uint64_t value = 0;
    memcpy(&value, (const char *) counters + vmi_counter_kinds[index].offset, sizeof value);
    return value;
}

void vmi_counter_set(struct vmi_counters *counters, size_t index, uint64_t value)
{
    memcpy((char *) counters + vmi_counter_kinds[index].offset, &value, sizeof value);
}

const char *vmi_path_name(enum vmi_path path)
{
    static const char *const names[VMI_PATHS] = {"short", "eager", "rendezvous"};
    return names[path];
}

const char *vmi_origin_name(enum vmi_origin origin)
{
    static const char *const names[VMI_ORIGINS] = {"application", "collective"};
    return names[origin];
}
