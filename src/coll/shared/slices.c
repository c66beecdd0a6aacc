/* The vector goes by in slabs. The ranks of any span of places hold a slab between them, in even
 * slices. On the way up, each level is a step in which ranks post their slice of their branch's
 * pieces, and reduce their thinner slice of the group's. On the way down, they post their slice of
 * the total, and collect the wider one again. */
#include "coll/shared/slices.h"

#include "coll/shared/fold.h"

/* Slices are whole units, which are whole elements, and whole cache lines where they can be. */
struct slab {
    const struct vmi_shm_coll_call *call;
    uint64_t offset, length, unit, unit_count;
    uint32_t place; /* of this rank */
};

/* Bytes of a slab. */
struct slice {
    uint64_t start, end;
};

static uint64_t unit_of(const struct vmi_coll_call *call)
{
    return VMI_CACHE_LINE % call->element == 0 ? VMI_CACHE_LINE : call->element;
}

bool vmi_shm_slices_suit(const struct vmi_shm_coll_call *call)
{
    /* Ranks that are dealt out to the domains would pass on as much as they took in. */
    const struct vmi_groups *groups = &call->area->groups;
    return groups->spans_domains && groups->most_operands < call->area->size &&
           2 * groups->most_operands * unit_of(call->call) <= VMI_SHM_COLL_SLOT_BYTES;
}

static uint64_t length_of(struct slice slice)
{
    return slice.end - slice.start;
}

static struct slice slice_of(const struct slab *slab, struct vmi_span span, uint32_t place)
{
    uint64_t index = place - span.first, count = vmi_span_size(span);
    uint64_t start = slab->unit_count * index / count * slab->unit;
    uint64_t end = slab->unit_count * (index + 1) / count * slab->unit;
    return (struct slice){start, VMI_MIN(end, slab->length)};
}

/* The place in a span whose slice has this byte. */
static uint32_t holder_of(const struct slab *slab, struct vmi_span span, uint64_t byte)
{
    uint64_t units_up_to_it = byte / slab->unit + 1;
    return span.first + (uint32_t) ((units_up_to_it * vmi_span_size(span) - 1) / slab->unit_count);
}

static void expect_holders(const struct slab *slab, struct vmi_span span, struct slice slice)
{
    struct vmi_shm_coll *area = slab->call->area;
    for (uint64_t byte = slice.start; byte < slice.end;) {
        uint32_t place = holder_of(slab, span, byte);
        vmi_shm_coll_expect_reader(area, area->groups.rank_at[place]);
        byte = slice_of(slab, span, place).end;
    }
}

/* So many pieces that a span holds, from this byte on. Lowers *end to where that holder's stop. */
static struct vmi_pieces find_pieces(const struct slab *slab, struct vmi_span span, uint32_t count,
                                     const char *own, uint64_t byte, uint64_t *end)
{
    struct vmi_shm_coll *area = slab->call->area;
    uint32_t place = holder_of(slab, span, byte);
    struct slice slice = slice_of(slab, span, place);
    const char *bytes = place == slab->place ? own
                                             : vmi_shm_coll_slot(area, area->groups.rank_at[place],
                                                                 count * length_of(slice));
    *end = VMI_MIN(*end, slice.end);
    return (struct vmi_pieces){bytes + (byte - slice.start), length_of(slice)};
}

/* From this rank's slice of its branch's pieces to its slice of the group's. */
static void narrow(const struct slab *slab, const struct vmi_group *group, const char *own,
                   char *results)
{
    struct vmi_shm_coll *area = slab->call->area;
    struct slice given = slice_of(slab, vmi_group_branch(group, group->own_branch), slab->place);
    struct slice wanted = slice_of(slab, vmi_group_span(group), slab->place);
    expect_holders(slab, vmi_group_span(group), given);
    if (length_of(given) > 0)
        vmi_shm_coll_post(area, own, group->pieces_of_branch[group->own_branch] * length_of(given));
    for (uint64_t byte = wanted.start, end; byte < wanted.end; byte = end) {
        struct vmi_pieces branches[VMI_GROUP_BRANCHES];
        end = wanted.end;
        for (uint32_t branch = 0; branch < group->branch_count; branch++)
            branches[branch] = find_pieces(slab, vmi_group_branch(group, branch),
                                           group->pieces_of_branch[branch], own, byte, &end);
        vmi_group_fold(group, branches, slab->call->reducer, end - byte,
                       vmi_shm_coll_workspace(area, VMI_WORKSPACE_ROOM),
                       results + (byte - wanted.start), length_of(wanted));
    }
}

static bool wants_total(const struct slab *slab, struct vmi_span span)
{
    const struct vmi_shm_coll_call *call = slab->call;
    return call->call->collective == VMI_ALLREDUCE ||
           vmi_span_holds(span, call->area->groups.place_of[call->call->root]);
}

/* From this rank's slice of the total in the group to that in its branch, at an offset of a stream.
 */
static void widen(const struct slab *slab, const struct vmi_group *group, const char *own,
                  const struct vmi_coll_stream *to, uint64_t offset)
{
    struct vmi_span span = vmi_group_span(group), near = vmi_group_branch(group, group->own_branch);
    struct slice given = slice_of(slab, span, slab->place);
    struct slice wanted = slice_of(slab, near, slab->place);
    for (uint32_t branch = 0; branch < group->branch_count; branch++)
        if (wants_total(slab, vmi_group_branch(group, branch)))
            expect_holders(slab, vmi_group_branch(group, branch), given);
    if (length_of(given) > 0)
        vmi_shm_coll_post(slab->call->area, own, length_of(given));
    if (!wants_total(slab, near))
        return;
    for (uint64_t byte = wanted.start, end; byte < wanted.end; byte = end) {
        end = wanted.end;
        const char *bytes = find_pieces(slab, span, 1, own, byte, &end).bytes;
        vmi_coll_stream_write(to, offset + byte - wanted.start, end - byte, bytes);
    }
}

static char *results_at(const struct vmi_shm_coll *area, uint32_t level)
{
    return vmi_shm_coll_workspace(area, VMI_WORKSPACE_EVEN_LEVELS + level % 2);
}

/* A rank in fewer groups than others lets the steps of the lowest levels pass. */
static void reduce_slab(const struct slab *slab)
{
    const struct vmi_shm_coll_call *call = slab->call;
    struct vmi_shm_coll *area = call->area;
    const struct vmi_groups *groups = &area->groups;
    const char *input = vmi_shm_coll_view(area, call->input, slab->offset, slab->length);
    for (uint32_t level = groups->greatest_depth; level-- > 0;) {
        vmi_shm_coll_begin_slots(area);
        if (level < groups->depth)
            narrow(slab, &groups->levels[level],
                   level + 1 == groups->depth ? input : results_at(area, level + 1),
                   results_at(area, level));
    }
    for (uint32_t level = 0; level < groups->greatest_depth; level++) {
        vmi_shm_coll_begin_slots(area);
        if (level >= groups->depth || !wants_total(slab, vmi_group_span(&groups->levels[level])))
            continue;
        const struct vmi_coll_stream below = {results_at(area, level + 1), NULL};
        bool is_last = level + 1 == groups->depth;
        widen(slab, &groups->levels[level], results_at(area, level),
              is_last ? call->output : &below, is_last ? slab->offset : 0);
    }
}

void vmi_shm_slices_reduce(const struct vmi_shm_coll_call *call)
{
    const struct vmi_groups *groups = &call->area->groups;
    uint64_t size = call->call->size, unit = unit_of(call->call), units = (size - 1) / unit + 1;
    /* A slice may be a unit longer than its share, and a slot must hold one of each piece. */
    uint64_t most = VMI_SHM_COLL_SLOT_BYTES / unit - groups->most_operands;
    uint64_t slab_count = (units - 1) / most + 1, even = ((units - 1) / slab_count + 1) * unit;
    for (uint64_t offset = 0; offset < size; offset += even) {
        uint64_t length = VMI_MIN(even, size - offset);
        reduce_slab(&(struct slab){call, offset, length, unit, (length - 1) / unit + 1,
                                   groups->place_of[call->area->rank]});
    }
}
