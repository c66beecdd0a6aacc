#include "netmod/device/shm/distance.h"

#include "util/clock.h"

#if defined(__x86_64__)
#include <emmintrin.h>

enum { BODIES_PER_PROBE = 16, VOTES = 4 };
/* A line comes from a core that shares our last cache in 20 to 70 ns, and from others in over 100.
 */
enum { FAR_NANOSECONDS = 90 };

static uint64_t fenced_now(void)
{
    uint64_t now = vmi_clock_now();
    _mm_lfence();
    return now;
}

/* Times the fetch of a word that the reader has written since we last read it. */
static void probe(struct vmi_distance *distance, struct vmi_lane *lane)
{
    uint32_t known = lane->consumed.slots;
    uint64_t before = fenced_now(), start = fenced_now();
    vmi_lane_refresh(lane);
    uint64_t end = fenced_now();
    if (lane->consumed.slots == known)
        return;
    if (end - start > start - before + FAR_NANOSECONDS)
        distance->far_votes += distance->far_votes < VOTES;
    else
        distance->far_votes -= distance->far_votes > 0;
    if (distance->far_votes % VOTES == 0)
        distance->is_far = distance->far_votes == VOTES;
}

/* to is the start of a cache line. */
static void copy_past_caches(uint8_t *to, const uint8_t *from, size_t size)
{
    size_t whole = size - size % VMI_CACHE_LINE;
#pragma GCC unroll 4
    for (size_t at = 0; at < whole; at += sizeof(__m128i))
        _mm_stream_si128((__m128i *) (to + at), _mm_loadu_si128((const __m128i *) (from + at)));
    memcpy(to + whole, from + whole, size - whole);
    /* Such stores would otherwise not be ordered before the slot's label. */
    _mm_sfence();
}
#endif

void vmi_distance_copy(struct vmi_distance *distance VMI_UNUSED, struct vmi_lane *lane,
                       const void *body, size_t size)
{
    uint8_t *place = vmi_lane_body(lane, lane->next, size);
#if defined(__x86_64__)
    if (distance->bodies_until_probe-- == 0) {
        distance->bodies_until_probe = BODIES_PER_PROBE;
        probe(distance, lane);
    }
    if (distance->is_far) {
        copy_past_caches(place, body, size);
        return;
    }
#endif
    memcpy(place, body, size);
}
