#include "coll/plan/layout.h"

#include "util/base.h"
#include "util/memory.h"

#include <stdlib.h>

/* Sites exchange directly, each with each. Ranks interleaved into more runs than this are better
 * served by the trees of a single site. */
enum { RUN_LIMIT = 32 };

struct member {
    struct vmi_place place;
    uint32_t rank;
};

static int compare_numbers(uint32_t a, uint32_t b)
{
    return (a > b) - (a < b);
}

static int compare_by_site(const void *first, const void *second)
{
    const struct member *a = first, *b = second;
    int order = compare_numbers(a->place.site, b->place.site);
    return order ? order : compare_numbers(a->rank, b->rank);
}

static int compare_by_host(const void *first, const void *second)
{
    const struct member *a = first, *b = second;
    if (a->place.site == b->place.site && a->place.host != b->place.host)
        return compare_numbers(a->place.host, b->place.host);
    return compare_by_site(a, b);
}

static bool same_host(struct vmi_place a, struct vmi_place b)
{
    return a.site == b.site && a.host == b.host;
}

/* Names each site and host by its lowest rank, so that ranks in blocks stay in rank order. */
static void line_up(struct member *members, uint32_t size)
{
    struct vmi_place previous = {0, 0};
    qsort(members, size, sizeof *members, compare_by_site);
    for (uint32_t i = 0; i < size; i++) {
        bool same = i > 0 && members[i].place.site == previous.site;
        previous = members[i].place;
        members[i].place.site = same ? members[i - 1].place.site : members[i].rank;
    }
    qsort(members, size, sizeof *members, compare_by_host);
    for (uint32_t i = 0; i < size; i++) {
        bool same = i > 0 && same_host(members[i].place, previous);
        previous = members[i].place;
        members[i].place.host = same ? members[i - 1].place.host : members[i].rank;
    }
    qsort(members, size, sizeof *members, compare_by_host);
}

static struct vmi_layout *allocate(uint32_t size)
{
    size_t column = (size_t) size + 1;
    struct vmi_layout *layout =
        vmi_allocate_zeroed(1, sizeof *layout + 6 * column * sizeof(uint32_t));
    layout->size = size;
    layout->rank_at = (uint32_t *) (layout + 1);
    layout->position_of = layout->rank_at + column;
    layout->host_at = layout->position_of + column;
    layout->site_at = layout->host_at + column;
    layout->host_starts = layout->site_at + column;
    layout->site_starts = layout->host_starts + column;
    layout->in_rank_order = layout;
    return layout;
}

/* Each run of members with one site, or one host, becomes a site or a host. */
static struct vmi_layout *from_runs(const struct member *members, uint32_t size)
{
    struct vmi_layout *layout = allocate(size);
    for (uint32_t i = 0; i < size; i++) {
        if (i == 0 || members[i].place.site != members[i - 1].place.site)
            layout->site_starts[layout->site_count++] = i;
        if (i == 0 || !same_host(members[i].place, members[i - 1].place))
            layout->host_starts[layout->host_count++] = i;
        layout->rank_at[i] = members[i].rank;
        layout->position_of[members[i].rank] = i;
        layout->site_at[i] = layout->site_count - 1;
        layout->host_at[i] = layout->host_count - 1;
    }
    layout->site_starts[layout->site_count] = layout->host_starts[layout->host_count] = size;
    for (uint32_t site = 0; site < layout->site_count; site++) {
        uint32_t ranks = vmi_span_size(vmi_layout_site(layout, site));
        layout->largest_site = VMI_MAX(layout->largest_site, ranks);
    }
    return layout;
}

static struct vmi_layout *keep_rank_order(const struct vmi_layout *layout, struct member *members)
{
    uint32_t runs = 0;
    for (uint32_t rank = 0; rank < layout->size; rank++) {
        uint32_t position = layout->position_of[rank];
        members[rank] =
            (struct member){{layout->site_at[position], layout->host_at[position]}, rank};
        runs += rank == 0 || members[rank].place.site != members[rank - 1].place.site;
    }
    if (runs > VMI_MAX(layout->site_count, RUN_LIMIT))
        for (uint32_t rank = 0; rank < layout->size; rank++)
            members[rank].place.site = 0;
    return from_runs(members, layout->size);
}

struct vmi_layout *vmi_layout_create(const struct vmi_place *places, uint32_t size)
{
    struct member *members = vmi_allocate_zeroed(size, sizeof *members);
    for (uint32_t rank = 0; rank < size; rank++)
        members[rank] = (struct member){places[rank], rank};
    line_up(members, size);
    struct vmi_layout *layout = from_runs(members, size);
    uint32_t in_order = 0;
    while (in_order < size && layout->rank_at[in_order] == in_order)
        in_order++;
    if (in_order < size)
        layout->in_rank_order = keep_rank_order(layout, members);
    free(members);
    return layout;
}

void vmi_layout_destroy(struct vmi_layout *layout)
{
    if (layout && layout->in_rank_order != layout)
        free(layout->in_rank_order);
    free(layout);
}

uint32_t vmi_layout_pick(const struct vmi_layout *layout, struct vmi_span span, uint64_t turn)
{
    if (turn == 0)
        return span.first;
    uint32_t first_host = layout->host_at[span.first];
    uint32_t hosts = layout->host_at[span.end - 1] - first_host + 1;
    struct vmi_span host = vmi_layout_host(layout, first_host + (uint32_t) (turn % hosts));
    struct vmi_span shared = {VMI_MAX(host.first, span.first), VMI_MIN(host.end, span.end)};
    return shared.first + (uint32_t) (turn / hosts % vmi_span_size(shared));
}

uint32_t vmi_layout_middle(const struct vmi_layout *layout, struct vmi_span span)
{
    uint32_t first_host = layout->host_at[span.first];
    uint32_t hosts = layout->host_at[span.end - 1] - first_host + 1;
    return hosts > 1 ? layout->host_starts[first_host + hosts / 2]
                     : span.first + vmi_span_size(span) / 2;
}
