/* An armed device behaves well, which spares us waking the sleeper for a fault of our own. */
#include "faults.h"

#include "util/base.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LATE_PUT_LIMIT = 64, LONGEST_STALL = 32, CALLS_UNTIL_CUT_IS_SEEN = 20 };

struct late_put {
    struct vmi_endpoint *endpoint;
    struct vmi_chunk *chunk;
};

struct faults {
    struct vmi_device_ops ops;
    const struct vmi_device_ops *real;
    struct vmi_device_owner owner;
    struct vmi_fault_plan plan;
    /* Shared memory's send may overlap the other calls. */
    _Atomic uint64_t random, refusals, delays, failures, carried;
    _Atomic bool armed;
    unsigned stall, calls_since_cut;
    struct late_put late_puts[LATE_PUT_LIMIT];
    unsigned late_put_count;
    enum vmi_device_kind kind;
    uint32_t peer_count;
    struct vmi_endpoint *endpoints[];
};

static struct faults *faults_of(const struct vmi_device_ops *ops)
{
    return VMI_CONTAINER_OF(ops, struct faults, ops);
}

static unsigned random_below(struct faults *faults, unsigned limit)
{
    const uint64_t step = 0x9e3779b97f4a7c15U;
    uint64_t bits = atomic_fetch_add(&faults->random, step) + step;
    bits = (bits ^ bits >> 31) * 0xd6e8feb86659fd93U;
    return (unsigned) (bits >> 33) % limit;
}

static bool strikes(struct faults *faults, _Atomic uint64_t *tally)
{
    bool struck = !faults->armed && random_below(faults, 100) < faults->plan.percent;
    *tally += struck;
    return struck;
}

static bool is_cut(const struct faults *faults)
{
    return faults->plan.cut_after > 0 && faults->carried > faults->plan.cut_after;
}

static void notice_cut(struct faults *faults)
{
    if (!is_cut(faults) || (++faults->calls_since_cut < CALLS_UNTIL_CUT_IS_SEEN && !faults->armed))
        return;
    for (uint32_t peer = 0; peer < faults->peer_count; peer++) {
        struct vmi_endpoint *endpoint = faults->endpoints[peer];
        faults->endpoints[peer] = NULL;
        if (endpoint) {
            faults->owner.ended(faults->owner.context, peer, VMI_FAILED,
                                &(struct vmi_error){"it was cut"});
        }
    }
}

static enum vmi_sent send_frame(struct vmi_endpoint *endpoint, struct vmi_head head,
                                const void *body, size_t size, unsigned flags)
{
    struct faults *faults = faults_of(endpoint->ops);
    if (strikes(faults, &faults->refusals))
        return VMI_SENT_NOTHING;
    if (strikes(faults, &faults->refusals))
        flags &= ~(unsigned) VMI_SEND_SHORT;
    faults->carried++;
    return is_cut(faults) ? VMI_SENT_EAGER : faults->real->send(endpoint, head, body, size, flags);
}

static vmi_status put_now(struct faults *faults, struct vmi_endpoint *endpoint,
                          struct vmi_chunk *chunk)
{
    if (is_cut(faults) || !endpoint)
        return VMI_FAILED;
    if (!faults->ops.recall)
        return strikes(faults, &faults->failures) ? VMI_FAILED : faults->real->put(endpoint, chunk);
    /* Only a put that has begun may fail; a recalled one must be refused. */
    vmi_status status = faults->real->put(endpoint, chunk);
    return status == VMI_OK && strikes(faults, &faults->failures) ? VMI_FAILED : status;
}

static vmi_status put_chunk(struct vmi_endpoint *endpoint, struct vmi_chunk *chunk)
{
    struct faults *faults = faults_of(endpoint->ops);
    if (strikes(faults, &faults->refusals))
        return VMI_BUSY;
    faults->carried++;
    /* A put that is pending cannot be recalled, so a device that recalls has none. */
    if (faults->ops.recall || faults->late_put_count == LATE_PUT_LIMIT ||
        !strikes(faults, &faults->delays))
        return put_now(faults, endpoint, chunk);
    faults->late_puts[faults->late_put_count++] = (struct late_put){endpoint, chunk};
    return VMI_PENDING;
}

static unsigned start_late_put(struct faults *faults)
{
    if (faults->late_put_count == 0 || (!faults->armed && random_below(faults, 4) > 0))
        return 0;
    struct late_put *chosen = &faults->late_puts[random_below(faults, faults->late_put_count)];
    struct late_put put = *chosen;
    *chosen = faults->late_puts[--faults->late_put_count];
    vmi_status status = put_now(faults, put.endpoint, put.chunk);
    if (status != VMI_PENDING)
        put.chunk->done(put.chunk, status == VMI_OK ? VMI_OK : VMI_FAILED);
    return 1;
}

static unsigned poll_device(struct vmi_device *device)
{
    struct faults *faults = faults_of(device->ops);
    notice_cut(faults);
    if (faults->stall > 0 && !faults->armed) {
        faults->stall--;
        return 0;
    }
    unsigned events = start_late_put(faults) + faults->real->poll(device);
    if (events > 0 && strikes(faults, &faults->delays))
        faults->stall = random_below(faults, LONGEST_STALL);
    return events;
}

static vmi_status expose(struct vmi_endpoint *endpoint, void *memory, size_t size, bool writable,
                         struct vmi_region *region)
{
    struct faults *faults = faults_of(endpoint->ops);
    return strikes(faults, &faults->failures)
               ? VMI_FAILED
               : faults->real->expose(endpoint, memory, size, writable, region);
}

/* A copy that fails may have left anything behind. */
static vmi_status get_chunk(struct vmi_endpoint *endpoint, struct vmi_chunk *chunk)
{
    struct faults *faults = faults_of(endpoint->ops);
    if (!strikes(faults, &faults->failures))
        return faults->real->get(endpoint, chunk);
    memset(chunk->local, 0xee, chunk->size);
    return VMI_FAILED;
}

static size_t copy_together(struct vmi_endpoint *endpoint, const struct vmi_chunk *chunks,
                            size_t count, bool puts)
{
    struct faults *faults = faults_of(endpoint->ops);
    if (strikes(faults, &faults->refusals))
        count = random_below(faults, (unsigned) count);
    return faults->real->copy_together(endpoint, chunks, count, puts);
}

static void adopt(struct faults *faults, uint32_t peer, struct vmi_endpoint *endpoint)
{
    endpoint->ops = &faults->ops;
    if (faults->plan.is_remote)
        endpoint->limits.local_piece = 0;
    if (peer < faults->peer_count)
        faults->endpoints[peer] = endpoint;
}

static void disconnect(struct vmi_endpoint *endpoint)
{
    struct faults *faults = faults_of(endpoint->ops);
    for (uint32_t peer = 0; peer < faults->peer_count; peer++)
        if (faults->endpoints[peer] == endpoint)
            faults->endpoints[peer] = NULL;
    for (unsigned i = 0; i < faults->late_put_count; i++)
        if (faults->late_puts[i].endpoint == endpoint)
            faults->late_puts[i].endpoint = NULL;
    faults->real->disconnect(endpoint);
}

static vmi_status connect_endpoint(struct vmi_device *device, const struct vmi_peer *peer,
                                   struct vmi_reader *address, struct vmi_pairing *pairing,
                                   struct vmi_endpoint **endpoint, struct vmi_error *error)
{
    struct faults *faults = faults_of(device->ops);
    vmi_status status = faults->real->connect(device, peer, address, pairing, endpoint, error);
    if (status == VMI_OK)
        adopt(faults, peer->id, *endpoint);
    return status;
}

static vmi_status offer_endpoint(struct vmi_device *device, uint32_t peer, struct vmi_writer *offer,
                                 struct vmi_endpoint **endpoint, struct vmi_error *error)
{
    struct faults *faults = faults_of(device->ops);
    vmi_status status = faults->real->offer(device, peer, offer, endpoint, error);
    if (status == VMI_OK)
        adopt(faults, peer, *endpoint);
    return status;
}

static int arm(struct vmi_device *device)
{
    struct faults *faults = faults_of(device->ops);
    faults->armed = true;
    return faults->real->arm(device);
}

static void disarm(struct vmi_device *device)
{
    struct faults *faults = faults_of(device->ops);
    faults->armed = false;
    faults->real->disarm(device);
}

static void close_device(struct vmi_device *device)
{
    struct faults *faults = faults_of(device->ops);
    if (faults->plan.report)
        (void) fprintf(stderr, "faults in %s: %lu refusals, %lu delays, %lu failures\n",
                       vmi_device_kind_name(faults->kind), (unsigned long) faults->refusals,
                       (unsigned long) faults->delays, (unsigned long) faults->failures);
    for (unsigned i = 0; i < faults->late_put_count; i++)
        faults->late_puts[i].chunk->done(faults->late_puts[i].chunk, VMI_FAILED);
    faults->real->close(device);
    free(faults);
}

void vmi_faults_wrap(struct vmi_device *device, const struct vmi_device_setup *setup,
                     struct vmi_fault_plan plan)
{
    uint32_t peer_count = setup->context.roster->size + 1; /* and a guest */
    struct faults *faults = calloc(1, sizeof *faults + peer_count * sizeof(void *));
    if (!faults)
        abort();
    const struct vmi_device_ops *real = device->ops;
    faults->real = real;
    faults->owner = setup->owner;
    faults->plan = plan;
    faults->random = plan.seed << 20 ^ setup->context.roster->rank;
    faults->peer_count = peer_count;
    faults->kind = setup->device->kind;
    faults->ops = *real;
    faults->ops.close = close_device;
    faults->ops.connect = real->connect ? connect_endpoint : NULL;
    faults->ops.offer = real->offer ? offer_endpoint : NULL;
    faults->ops.send = send_frame;
    faults->ops.poll = poll_device;
    faults->ops.arm = arm;
    faults->ops.disarm = disarm;
    faults->ops.expose = real->expose ? expose : NULL;
    faults->ops.put = real->put ? put_chunk : NULL;
    faults->ops.get = real->get ? get_chunk : NULL;
    faults->ops.copy_together = real->copy_together ? copy_together : NULL;
    faults->ops.disconnect = disconnect;
    if (plan.is_remote) {
        faults->ops.get = NULL;
        faults->ops.recall = NULL;
        faults->ops.copy_together = NULL;
    }
    device->ops = &faults->ops;
}
