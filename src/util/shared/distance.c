#include "util/shared/distance.h"

#include "util/base.h"
#include "util/clock.h"
#include "util/copy.h"
#include "util/processor.h"

#include <string.h>

#if defined(__x86_64__)
#include <emmintrin.h>

enum { BODIES_PER_PROBE = 16, VOTES = 4 };
/* A line comes from a core that shares our last cache in 20 to 70 ns, and from others in over
 * 100. */
enum { FAR_NANOSECONDS = 90 };

static uint64_t fenced_now(void)
{
    uint64_t now = vmi_clock_now();
    _mm_lfence();
    return now;
}

static void measure(struct vmi_distance *distance, vmi_distance_probe *probe, void *context)
{
    uint64_t before = fenced_now(), start = fenced_now();
    bool counts = probe(context);
    uint64_t end = fenced_now();
    if (!counts)
        return;
    if (end - start > start - before + FAR_NANOSECONDS)
        distance->far_votes += distance->far_votes < VOTES;
    else
        distance->far_votes -= distance->far_votes > 0;
    if (distance->far_votes % VOTES == 0)
        distance->is_far = distance->far_votes == VOTES;
    distance->is_near = !distance->is_far;
}
#endif

void vmi_distance_copy(struct vmi_distance *distance VMI_UNUSED,
                       vmi_distance_probe *probe VMI_UNUSED, void *context VMI_UNUSED, void *place,
                       const void *body, size_t size)
{
#if defined(__x86_64__)
    if (distance->bodies_until_probe-- == 0) {
        distance->bodies_until_probe = BODIES_PER_PROBE;
        if (vmi_processor() == VMI_ZEN_3_OR_4)
            measure(distance, probe, context);
    }
    if (distance->is_far) {
        vmi_copy_past_caches(place, body, size);
        return;
    }
#endif
    memcpy(place, body, size);
}

void vmi_distance_take_over(void *place, size_t size)
{
    /* A line that begins or ends outside may have another reader. */
    for (size_t at = -(uintptr_t) place % VMI_CACHE_LINE; at + VMI_CACHE_LINE <= size;
         at += VMI_CACHE_LINE)
        ((volatile uint8_t *) place)[at] = 0;
}

static bool claim_line(void *line)
{
    __atomic_exchange_n((uint8_t *) line, 0, __ATOMIC_SEQ_CST);
    return true;
}

void vmi_distance_refill(struct vmi_distance *distance, void *place, const void *body, size_t size)
{
    /* The first lines may have been fetched along with a header, or with the buffer before. */
    if (size >= VMI_DISTANCE_MATTERS_FROM)
        vmi_distance_copy(distance, claim_line, (uint8_t *) place + size / 2, place, body, size);
    else if (size > 0)
        memcpy(place, body, size);
}
