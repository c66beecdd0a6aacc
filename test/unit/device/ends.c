#include "ends.h"

#include "../unit.h"
#include "pattern.h"

#include "netmod/process/own_process.h"
#include "util/clock.h"
#include "util/config/tunables.h"

#include <poll.h>
#include <string.h>

struct ends ends;
static uint64_t deadline;

void ends_start(enum vmi_device_kind kind, vmi_device_opener *open)
{
    ends = (struct ends){.link = &ends.config.links[VMI_LINK_SITE], .open = open};
    vmi_tunables_reset(&ends.config);
    ends.link->devices[0].kind = kind;
    ends.link->devices[1].kind = VMI_DEVICE_TCP;
    ends.link->device_count = 2;
    deadline = vmi_clock_now() + 120 * VMI_SECOND;
}

void ends_close(void)
{
    for (struct end *end = ends.all; end < ends.all + RANKS; end++) {
        if (end->device)
            end->device->ops->close(end->device);
        *end = (struct end){0};
    }
}

static void deliver(void *end, VMI_UNUSED struct vmi_head head, VMI_UNUSED const void *body,
                    VMI_UNUSED size_t size)
{
    ((struct end *) end)->delivered++;
}

static void ended(void *context, VMI_UNUSED uint32_t peer, VMI_UNUSED vmi_status how,
                  const struct vmi_error *why)
{
    struct end *end = context;
    end->failures++;
    end->why = *why;
}

static void advance_soon(VMI_UNUSED void *context)
{
}

vmi_status end_try_open(uint32_t rank)
{
    static const uint32_t hosts[RANKS] = {[RANKS_ON_A_HOST] = 1, 1, 1, 1, 1, 1, 1, 1}, sites[2];
    static const char *const names[] = {"first", "second"};
    struct end *end = &ends.all[rank];
    end->roster =
        (struct vmi_roster){7, rank, RANKS, 2, 1, hosts, sites, names, .site_names = names};
    const struct vmi_device_setup setup = {
        {&ends.config, &end->roster, &vmi_own_process_hooks, .counters = &end->counters},
        ends.link,
        ends.link->devices,
        {end, .deliver = deliver, .ended = ended, .advance_soon = advance_soon},
    };
    return ends.open(&setup, 0, NULL, &end->device, &end->why);
}

struct end *end_open(uint32_t rank)
{
    if (end_try_open(rank) != VMI_OK)
        fail_msg("%s", ends.all[rank].why.text);
    return &ends.all[rank];
}

vmi_status ends_join(struct end *one, struct end *other)
{
    struct end *pair[] = {one, other};
    struct vmi_writer offers[2] = {0};
    vmi_status status = VMI_OK;
    for (int i = 0; i < 2 && status == VMI_OK; i++)
        status = pair[i]->device->ops->offer(pair[i]->device, pair[!i]->roster.rank, &offers[i],
                                             &pair[i]->endpoint, &one->why);
    for (int i = 0; i < 2 && status == VMI_OK; i++) {
        struct vmi_reader offer = vmi_reader_of(offers[!i].bytes, offers[!i].size);
        pair[i]->endpoint->receiver = pair[i];
        status = pair[i]->device->ops->join(pair[i]->endpoint, &offer, &one->why);
    }
    vmi_writer_free(&offers[0]);
    vmi_writer_free(&offers[1]);
    return status;
}

vmi_status ends_probe(struct end *one, struct end *other)
{
    struct end *pair[] = {one, other};
    vmi_status statuses[] = {VMI_PENDING, VMI_PENDING};
    assert_non_null(one->device->ops->probe);
    for (int i = 0; statuses[0] != VMI_OK || statuses[1] != VMI_OK; i = !i) {
        assert_true(vmi_clock_now() < deadline);
        if (statuses[i] == VMI_PENDING)
            statuses[i] = pair[i]->device->ops->probe(pair[i]->endpoint, &one->why);
        if (statuses[i] != VMI_OK && statuses[i] != VMI_PENDING)
            return statuses[i];
    }
    return VMI_OK;
}

enum vmi_sent end_send(struct end *end, unsigned flags)
{
    return end->device->ops->send(end->endpoint, (struct vmi_head){1, 2}, "a frame", 8, flags);
}

unsigned end_poll(struct end *end)
{
    assert_true(vmi_clock_now() < deadline);
    return end->device->ops->poll(end->device);
}

static void poll_both(struct end *one, struct end *other)
{
    end_poll(one);
    end_poll(other);
    if (one->failures + other->failures > 0)
        fail_msg("%s%s", one->why.text, other->why.text);
}

void ends_exchange(struct end *one, struct end *other)
{
    one->delivered = other->delivered = 0;
    assert_int_not_equal(end_send(one, VMI_SEND_SHORT), VMI_SENT_NOTHING);
    assert_int_not_equal(end_send(other, 0), VMI_SENT_NOTHING);
    while (one->delivered == 0 || other->delivered == 0)
        poll_both(one, other);
}

static void put_done(struct vmi_chunk *chunk, vmi_status status)
{
    assert_int_equal(status, VMI_OK);
    chunk->done = NULL;
}

void ends_put(struct end *source, struct end *target)
{
    static uint8_t sent[256 * VMI_KIB], received[sizeof sent];
    const struct vmi_device_ops *ops = source->device->ops;
    pattern_fill(sent, sizeof sent, 1);
    memset(received, 0, sizeof received);
    struct vmi_region region;
    assert_int_equal(ops->expose(target->endpoint, received, sizeof received, true, &region),
                     VMI_OK);
    struct vmi_chunk chunk = {sent, sizeof sent, 0, region.key, region.key_size, put_done};
    assert_int_equal(ops->put(source->endpoint, &chunk), VMI_PENDING);
    while (chunk.done)
        poll_both(source, target);
    ops->withdraw(target->endpoint, &region);
    assert_memory_equal(sent, received, sizeof sent);
}

int end_arm(struct end *end)
{
    for (;;) {
        int descriptor = end->device->ops->arm(end->device);
        if (end_poll(end) == 0)
            return descriptor;
        end->device->ops->disarm(end->device);
    }
}

bool wakes_within(int descriptor, int milliseconds)
{
    return poll(&(struct pollfd){descriptor, .events = POLLIN}, 1, milliseconds) > 0;
}

void assert_says(const struct end *end, const char *text)
{
    if (!strstr(end->why.text, text))
        fail_msg("\"%s\" lacks \"%s\"", end->why.text, text);
}
