/* An armed device behaves well, which spares us waking the sleeper for a fault of our own. */
#include "faults.h"

#include "util/base.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LATE_PUT_LIMIT = 64, LONGEST_STALL = 32, CALLS_UNTIL_CUT_IS_SEEN = 20 };

struct late_put {
    struct vmi_rail *rail;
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
    uint32_t peer_count;
    struct vmi_rail *rails[];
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
        struct vmi_rail *rail = faults->rails[peer];
        faults->rails[peer] = NULL;
        if (rail) {
            faults->real->drop(rail);
            faults->owner.failed(faults->owner.context, peer, &(struct vmi_error){"it was cut"});
        }
    }
}

static enum vmi_sent send_frame(struct vmi_rail *rail, struct vmi_head head, const void *body,
                                size_t size, unsigned flags)
{
    struct faults *faults = faults_of(rail->ops);
    if (strikes(faults, &faults->refusals))
        return VMI_SENT_NOTHING;
    if (strikes(faults, &faults->refusals))
        flags &= ~(unsigned) VMI_SEND_SHORT;
    faults->carried++;
    return is_cut(faults) ? VMI_SENT_EAGER : faults->real->send(rail, head, body, size, flags);
}

static vmi_status put_now(struct faults *faults, struct vmi_rail *rail, struct vmi_chunk *chunk)
{
    if (is_cut(faults))
        return VMI_FAILED;
    if (!faults->real->recall)
        return strikes(faults, &faults->failures) ? VMI_FAILED : faults->real->put(rail, chunk);
    /* Only a put that has begun may fail; a recalled one must be refused. */
    vmi_status status = faults->real->put(rail, chunk);
    return status == VMI_OK && strikes(faults, &faults->failures) ? VMI_FAILED : status;
}

static vmi_status put_chunk(struct vmi_rail *rail, struct vmi_chunk *chunk)
{
    struct faults *faults = faults_of(rail->ops);
    if (strikes(faults, &faults->refusals))
        return VMI_BUSY;
    faults->carried++;
    /* A put that is pending cannot be recalled, so a device that recalls has none. */
    if (faults->real->recall || faults->late_put_count == LATE_PUT_LIMIT ||
        !strikes(faults, &faults->delays))
        return put_now(faults, rail, chunk);
    faults->late_puts[faults->late_put_count++] = (struct late_put){rail, chunk};
    return VMI_PENDING;
}

static unsigned start_late_put(struct faults *faults)
{
    if (faults->late_put_count == 0 || (!faults->armed && random_below(faults, 4) > 0))
        return 0;
    struct late_put *chosen = &faults->late_puts[random_below(faults, faults->late_put_count)];
    struct late_put put = *chosen;
    *chosen = faults->late_puts[--faults->late_put_count];
    vmi_status status = put_now(faults, put.rail, put.chunk);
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

static vmi_status expose(struct vmi_rail *rail, void *memory, size_t size, bool writable,
                         struct vmi_region *region)
{
    struct faults *faults = faults_of(rail->ops);
    return strikes(faults, &faults->failures)
               ? VMI_FAILED
               : faults->real->expose(rail, memory, size, writable, region);
}

/* A copy that fails may have left anything behind. */
static vmi_status get_chunk(struct vmi_rail *rail, struct vmi_chunk *chunk)
{
    struct faults *faults = faults_of(rail->ops);
    if (!strikes(faults, &faults->failures))
        return faults->real->get(rail, chunk);
    memset(chunk->local, 0xee, chunk->size);
    return VMI_FAILED;
}

static size_t copy_together(struct vmi_rail *rail, const struct vmi_chunk *chunks, size_t count,
                            bool puts)
{
    struct faults *faults = faults_of(rail->ops);
    if (strikes(faults, &faults->refusals))
        count = random_below(faults, (unsigned) count);
    return faults->real->copy_together(rail, chunks, count, puts);
}

static vmi_status connect_rail(struct vmi_device *device, uint32_t peer, struct vmi_reader *card,
                               struct vmi_rail **rail, struct vmi_error *error)
{
    vmi_status status = faults_of(device->ops)->real->connect(device, peer, card, rail, error);
    if (status == VMI_OK)
        (*rail)->ops = device->ops;
    return status;
}

static vmi_status offer_rail(struct vmi_device *device, uint32_t peer, struct vmi_writer *offer,
                             struct vmi_rail **rail, struct vmi_error *error)
{
    struct faults *faults = faults_of(device->ops);
    vmi_status status = faults->real->offer(device, peer, offer, rail, error);
    if (status == VMI_OK) {
        (*rail)->ops = device->ops;
        faults->rails[peer] = *rail;
    }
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
                       (const char *[]){"shm", "tcp", "verbs", "ucx"}[faults->ops.kind],
                       (unsigned long) faults->refusals, (unsigned long) faults->delays,
                       (unsigned long) faults->failures);
    for (unsigned i = 0; i < faults->late_put_count; i++)
        faults->late_puts[i].chunk->done(faults->late_puts[i].chunk, VMI_FAILED);
    faults->real->close(device);
    free(faults);
}

void vmi_faults_wrap(struct vmi_device *device, const struct vmi_device_setup *setup,
                     struct vmi_fault_plan plan)
{
    struct faults *faults = calloc(1, sizeof *faults + setup->roster->size * sizeof(void *));
    if (!faults)
        abort();
    const struct vmi_device_ops *real = device->ops;
    faults->real = real;
    faults->owner = setup->owner;
    faults->plan = plan;
    faults->random = plan.seed << 20 ^ setup->roster->rank;
    faults->peer_count = setup->roster->size;
    faults->ops = *real;
    faults->ops.close = close_device;
    faults->ops.connect = real->connect ? connect_rail : NULL;
    faults->ops.offer = real->offer ? offer_rail : NULL;
    faults->ops.send = send_frame;
    faults->ops.poll = poll_device;
    faults->ops.arm = arm;
    faults->ops.disarm = disarm;
    faults->ops.expose = real->expose ? expose : NULL;
    faults->ops.put = real->put ? put_chunk : NULL;
    faults->ops.get = real->get ? get_chunk : NULL;
    faults->ops.copy_together = real->copy_together ? copy_together : NULL;
    device->ops = &faults->ops;
}
