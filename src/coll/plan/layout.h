/* Where the ranks of a communicator are. Ranks are lined up by site, then host, then rank; a
 * rank's place in that line is its position. Every site and host is one span of positions. */
#ifndef VMI_COLL_PLAN_LAYOUT_H
#define VMI_COLL_PLAN_LAYOUT_H

#include <stdbool.h>
#include <stdint.h>

/* From first up to, but without, end. */
struct vmi_span {
    uint32_t first, end;
};

/* Any numbers will do, as long as equal ones mean the same site, or the same host of a site. */
struct vmi_place {
    uint32_t site, host;
};

struct vmi_layout {
    uint32_t size, host_count, site_count;
    uint32_t largest_site; /* in ranks */
    uint32_t *rank_at, *position_of;
    uint32_t *host_at, *site_at;         /* by position; numbered along the line */
    uint32_t *host_starts, *site_starts; /* positions, with size as the last entry */
    /* The nearest layout whose positions are the ranks themselves, for operations that must keep
     * rank order. It is this one unless ranks are interleaved. */
    struct vmi_layout *in_rank_order;
    struct vmi_layout_users *users; /* NULL unless it is shared */
};

struct vmi_layout *vmi_layout_create(const struct vmi_place *places, uint32_t size);
void vmi_layout_destroy(struct vmi_layout *layout);

static inline uint32_t vmi_span_size(struct vmi_span span)
{
    return span.end - span.first;
}

static inline bool vmi_span_holds(struct vmi_span span, uint32_t position)
{
    return span.first <= position && position < span.end;
}

static inline struct vmi_span vmi_layout_site(const struct vmi_layout *layout, uint32_t site)
{
    return (struct vmi_span){layout->site_starts[site], layout->site_starts[site + 1]};
}

static inline struct vmi_span vmi_layout_host(const struct vmi_layout *layout, uint32_t host)
{
    return (struct vmi_span){layout->host_starts[host], layout->host_starts[host + 1]};
}

/* A position in span. Turn 0 gives the first; later turns visit each host before any twice. */
uint32_t vmi_layout_pick(const struct vmi_layout *layout, struct vmi_span span, uint64_t turn);

/* Where a span of two or more splits in half: between hosts, if it has several. */
uint32_t vmi_layout_middle(const struct vmi_layout *layout, struct vmi_span span);

#endif
