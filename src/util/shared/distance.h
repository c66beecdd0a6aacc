/* On AMD's Zen 3 and 4, it is slow to overwrite lines that another core has read. The way round
 * that depends on the distance between the two cores:
 *
 *   far    they share no cache, as on different dies. The writer stores past the caches.
 *   near   the reader takes the lines over, by writing to each after it has read them.
 *
 * Bodies that are too small for either are taken over when many follow each other.
 *
 * A virtual machine hides where its cores are, and moves them, so the distance is measured now and
 * then. It changes only how bytes are stored. */
#ifndef VMI_UTIL_SHARED_DISTANCE_H
#define VMI_UTIL_SHARED_DISTANCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Below this, waiting for stores to pass the caches costs more than the reader saves. */
enum { VMI_DISTANCE_MATTERS_FROM = 512 };
/* Fewer bytes fit in the writer's queue of stores, and do not hold it up. */
enum { VMI_TAKE_OVER_FROM = 2048 };

/* All zeros at first. */
struct vmi_distance {
    uint8_t bodies_until_probe, far_votes;
    bool is_far, is_near; /* neither, on other processors */
};

/* Fetches a line that the reader has had. False if it has not had it since we did. */
typedef bool vmi_distance_probe(void *context);

/* Copies a body into memory that another core will read. */
void vmi_distance_copy(struct vmi_distance *distance, vmi_distance_probe *probe, void *context,
                       void *place, const void *body, size_t size);
/* The same, for a buffer of a ring, which its reader was the last to touch. It needs no probe. */
void vmi_distance_refill(struct vmi_distance *distance, void *place, const void *body, size_t size);

/* For a writer, who tells the reader. */
static inline bool vmi_distance_asks_take_over(const struct vmi_distance *distance, size_t size)
{
    return size >= VMI_TAKE_OVER_FROM && distance->is_near;
}

/* For the only reader of these bytes, who is done with them. It spoils them. */
void vmi_distance_take_over(void *place, size_t size);

#endif
