#include "util/job/meter.h"

#include "util/base.h"
#include "util/clock.h"
#include "util/memory.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { TALLY_LIMIT = 512 };

/* The owner follows it, then the peers, then the tallies. */
struct head {
    struct vmi_meter_layout layout;
    uint32_t rank, rank_count;
    /* The rank raises each after it has filled in the new entry. */
    _Atomic uint32_t peer_count, tally_count;
    uint64_t started, asleep_since;
    uint8_t is_reported;
};

/* Where the parts begin. */
struct offsets {
    uint64_t owner, peers, tallies, end;
};

static struct offsets offsets_of(const struct vmi_meter_layout *layout, uint32_t rank_count)
{
    const uint64_t line = VMI_CACHE_LINE;
    struct offsets at = {.owner = VMI_ROUND_UP(sizeof(struct head), line)};
    at.peers = at.owner + VMI_ROUND_UP(layout->owner_size, line);
    at.tallies = at.peers + (uint64_t) rank_count * layout->peer_size;
    at.end = at.tallies + TALLY_LIMIT * sizeof(struct vmi_wait_tally);
    return at;
}

static void *at_offset(const struct vmi_shared_memory *memory, uint64_t offset)
{
    return (char *) memory->base + offset;
}

void *vmi_meter_open(struct vmi_meter *meter, const struct vmi_meter_layout *layout,
                     const struct vmi_roster *roster, bool wants_sharing)
{
    const struct offsets at = offsets_of(layout, roster->size);
    meter->is_shared =
        wants_sharing && vmi_shared_memory_create(at.end, &meter->memory, &meter->name,
                                                  &(struct vmi_error){""}) == VMI_OK;
    if (meter->is_shared)
        madvise(meter->memory.base, at.end, MADV_DODUMP); /* it holds the protocols' state */
    else
        meter->memory = (struct vmi_shared_memory){vmi_allocate_zeroed(1, at.end), at.end, -1, 0};
    *(struct head *) meter->memory.base =
        (struct head){.layout = *layout, .rank = roster->rank, .rank_count = roster->size};
    return at_offset(&meter->memory, at.owner);
}

void vmi_meter_close(struct vmi_meter meter)
{
    if (meter.is_shared)
        vmi_shared_memory_close(&meter.memory);
    else
        free(meter.memory.base);
}

void vmi_meter_start(struct vmi_meter *meter, bool is_reported)
{
    struct head *head = meter->memory.base;
    head->is_reported = is_reported;
    head->started = vmi_clock_now();
}

void *vmi_meter_add_peer(struct vmi_meter *meter, uint32_t rank)
{
    struct head *head = meter->memory.base;
    char *peer =
        at_offset(&meter->memory, offsets_of(&head->layout, head->rank_count).peers +
                                      (uint64_t) head->peer_count * head->layout.peer_size);
    ((struct vmi_peer_meter *) (void *) (peer + head->layout.peer_meter_offset))->rank = rank;
    head->peer_count++;
    return peer;
}

struct vmi_wait_tally *vmi_meter_wait_tally(struct vmi_meter *meter, const char *call,
                                            uint32_t site)
{
    struct head *head = meter->memory.base;
    struct vmi_wait_tally *tallies =
        at_offset(&meter->memory, offsets_of(&head->layout, head->rank_count).tallies);
    uint32_t count = head->tally_count;
    for (struct vmi_wait_tally *tally = tallies; tally < tallies + count; tally++)
        if (tally->site == site && strncmp(tally->call, call, sizeof tally->call - 1) == 0)
            return tally;
    if (count == TALLY_LIMIT)
        return &tallies[count - 1];
    bool is_last = count + 1 == TALLY_LIMIT;
    snprintf(tallies[count].call, sizeof tallies->call, "%s", is_last ? VMI_OTHER_CALL : call);
    tallies[count].site = is_last ? VMI_ANY_SITE : site;
    head->tally_count++;
    return &tallies[count];
}

void vmi_meter_set_asleep(struct vmi_meter *meter, uint64_t since)
{
    ((struct head *) meter->memory.base)->asleep_since = since;
}

/* A head that has been checked, and that a stray write in the rank can no longer change. */
struct reading {
    const struct vmi_shared_memory *memory;
    struct head head;
    struct offsets at;
    struct vmi_counters counters;
    uint64_t now;
};

static bool holds(uint32_t size, uint32_t offset, size_t member_size)
{
    return (size | offset) % sizeof(uint64_t) == 0 && offset + member_size <= size;
}

static bool start_reading(const struct vmi_shared_memory *memory, struct reading *reading)
{
    struct head *head = &reading->head;
    const struct vmi_meter_layout *layout = &head->layout;
    if (memory->size < sizeof *head)
        return false;
    memcpy(head, memory->base, sizeof *head);
    reading->memory = memory;
    reading->at = offsets_of(layout, head->rank_count);
    reading->now = vmi_clock_now();
    if (head->started == 0 || head->started > reading->now || reading->at.end != memory->size ||
        reading->at.tallies < reading->at.peers || reading->at.tallies > reading->at.end ||
        head->peer_count > head->rank_count || head->tally_count > TALLY_LIMIT ||
        !holds(layout->owner_size, layout->counters_offset, sizeof(struct vmi_counters)) ||
        !holds(layout->peer_size, layout->peer_meter_offset, sizeof(struct vmi_peer_meter)))
        return false;
    memcpy(&reading->counters, at_offset(memory, reading->at.owner + layout->counters_offset),
           sizeof reading->counters);
    if (head->asleep_since > 0 && head->asleep_since < reading->now)
        reading->counters.wait_nanoseconds += reading->now - head->asleep_since;
    return true;
}

static const struct vmi_peer_meter *peer_at(const struct reading *reading, uint64_t index)
{
    const struct vmi_meter_layout *layout = &reading->head.layout;
    return at_offset(reading->memory,
                     reading->at.peers + index * layout->peer_size + layout->peer_meter_offset);
}

bool vmi_meter_write_report(const struct vmi_shared_memory *memory, bool is_final,
                            struct vmi_writer *report)
{
    struct reading reading;
    if (!start_reading(memory, &reading) || !reading.head.is_reported)
        return false;
    const struct vmi_report_head head = {reading.head.rank, is_final,
                                         reading.now - reading.head.started, reading.counters};
    vmi_report_write_head(report, &head, at_offset(memory, reading.at.tallies),
                          reading.head.tally_count);
    for (uint32_t i = 0; i < reading.head.peer_count; i++) {
        const struct vmi_peer_meter *peer = peer_at(&reading, i);
        vmi_report_write_peer(report, peer->rank, peer->device, &peer->traffic);
    }
    return true;
}

void vmi_meter_add_activity(const struct vmi_shared_memory *memory, const struct vmi_roster *roster,
                            struct vmi_activity *sum)
{
    struct reading reading;
    if (!start_reading(memory, &reading) || reading.head.rank >= roster->size)
        return;
    sum->nanoseconds += reading.now - reading.head.started;
    sum->wait_nanoseconds += reading.counters.wait_nanoseconds;
    for (uint32_t i = 0; i < reading.head.peer_count; i++) {
        const struct vmi_peer_meter *peer = peer_at(&reading, i);
        uint32_t rank = peer->rank;
        bool is_inside = rank < roster->size && vmi_roster_site(roster, rank) ==
                                                    vmi_roster_site(roster, reading.head.rank);
        for (size_t cell = 0; cell < VMI_COUNT_OF(peer->traffic.sent); cell++)
            vmi_tally_add(is_inside ? &sum->inside : &sum->outside, peer->traffic.sent[cell]);
    }
}
