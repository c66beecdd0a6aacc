/* Where two cores of AMD's Zen 3 or 4 share no cache, as on different dies or sockets, a large body
 * gets across several times sooner through memory than from cache to cache. On Zen 5 it does not.
 * A virtual machine hides where its cores are, and moves them, so the distance is measured now and
 * then. It changes only how bytes are stored. */
#ifndef VMI_UTIL_SHARED_DISTANCE_H
#define VMI_UTIL_SHARED_DISTANCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Below this, waiting for stores to pass the caches costs more than the reader saves. */
enum { VMI_DISTANCE_MATTERS_FROM = 512 };

/* All zeros at first. */
struct vmi_distance {
    uint8_t bodies_until_probe, far_votes;
    bool is_far;
};

/* Fetches a line that the reader has had. False if it has not had it since we did. */
typedef bool vmi_distance_probe(void *context);

/* Copies a body into memory that another core will read. */
void vmi_distance_copy(struct vmi_distance *distance, vmi_distance_probe *probe, void *context,
                       void *place, const void *body, size_t size);
/* The same, for a buffer of a ring, which its reader was the last to touch. It needs no probe. */
void vmi_distance_refill(struct vmi_distance *distance, void *place, const void *body, size_t size);

#endif
