#include "coll/shared/groups.h"

#include "util/base.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

enum { HALVINGS = 3 };
_Static_assert(1 << HALVINGS == VMI_GROUP_BRANCHES, "so many halvings give a group's branches");

struct member {
    struct vmi_seat seat;
    uint32_t rank;
};

struct builder {
    struct vmi_groups *groups;
    const struct member *line;
    uint32_t size, own_place;
    uint32_t *part_starts; /* of the group that is being cut */
};

static int compare_members(const void *first, const void *second)
{
    const struct member *a = first, *b = second;
    for (enum vmi_domain domain = 0; domain < VMI_DOMAINS; domain++)
        if (a->seat.within[domain] != b->seat.within[domain])
            return a->seat.within[domain] < b->seat.within[domain] ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* Lists the largest domains of which the span has several, or else its ranks. Returns how many. */
static uint32_t find_parts(const struct builder *builder, uint32_t first, uint32_t end)
{
    const struct member *line = builder->line;
    for (enum vmi_domain domain = end - first > VMI_GROUP_BRANCHES ? 0 : VMI_DOMAINS;; domain++) {
        uint32_t count = 0;
        for (uint32_t place = first; place < end; place++)
            if (place == first || domain == VMI_DOMAINS ||
                line[place].seat.within[domain] != line[place - 1].seat.within[domain])
                builder->part_starts[count++] = place;
        if (count > 1 || domain == VMI_DOMAINS)
            return count;
    }
}

static void halve(struct vmi_group *group, const uint32_t *parts, uint32_t count, unsigned times)
{
    if (times == 0 || count == 1) {
        group->starts[group->branch_count++] = parts[0];
        return;
    }
    halve(group, parts, count / 2, times - 1);
    halve(group, parts + count / 2, count - count / 2, times - 1);
}

/* The lowest groups are the full ones, which leaves the fewest ranks with more than one level. */
static void cut(const struct builder *builder, uint32_t first, uint32_t end,
                struct vmi_group *group)
{
    uint32_t count = find_parts(builder, first, end);
    unsigned needed = 1;
    while (UINT64_C(1) << needed < count)
        needed++;
    halve(group, builder->part_starts, count, (needed - 1) % HALVINGS + 1);
    group->starts[group->branch_count] = end;
}

/* A group's branch_count stands for all that is outside it. */
static uint32_t branch_at(const struct vmi_group *group, uint32_t place)
{
    uint32_t branch = place < group->starts[0] ? group->branch_count : 0;
    while (branch < group->branch_count && place >= group->starts[branch + 1])
        branch++;
    return branch;
}

struct survey {
    struct vmi_group *group;
    const uint32_t *place_of;
    uint32_t operand_count;
};

/* Goes down the halves of these ranks, noting the first that lie within the group, and the first
 * that lie within one branch. */
static void find_pieces(struct survey *survey, uint32_t first, uint32_t count, bool is_in_piece)
{
    struct vmi_group *group = survey->group;
    uint32_t branch = branch_at(group, survey->place_of[first]), inside = 0, alike = 0;
    for (uint32_t rank = first; rank < first + count; rank++) {
        uint32_t other = branch_at(group, survey->place_of[rank]);
        inside += other < group->branch_count;
        alike += other == branch;
    }
    if (inside == 0)
        return;
    if (inside == count && !is_in_piece)
        group->piece_ranks[group->piece_count++] = count;
    if (alike == count) {
        group->operands[survey->operand_count++] =
            (struct vmi_group_operand){count, branch, group->pieces_of_branch[branch]++};
        return;
    }
    find_pieces(survey, first, count / 2, inside == count);
    find_pieces(survey, first + count / 2, count - count / 2, inside == count);
}

static void free_group(const struct vmi_group *group)
{
    free(group->piece_ranks);
    free(group->operands);
}

/* Keeps the groups that hold our rank. Returns the most operands on a way up through this one. */
static uint32_t build(const struct builder *builder, uint32_t first, uint32_t end, uint32_t depth)
{
    if (end - first < 2)
        return 0;
    struct vmi_groups *groups = builder->groups;
    groups->greatest_depth = VMI_MAX(groups->greatest_depth, depth);
    struct vmi_group group = {
        .piece_ranks = vmi_allocate_zeroed(end - first, sizeof *group.piece_ranks),
        .operands = vmi_allocate_zeroed(end - first, sizeof *group.operands),
    };
    cut(builder, first, end, &group);
    struct survey survey = {&group, groups->place_of, 0};
    find_pieces(&survey, 0, builder->size, false);
    group.own_branch = branch_at(&group, builder->own_place);
    if (group.own_branch < group.branch_count) {
        groups->levels = vmi_reallocate(groups->levels, groups->depth + 1, sizeof group);
        groups->levels[groups->depth++] = group;
    } else {
        free_group(&group);
    }
    uint32_t most_below = 0;
    for (uint32_t branch = 0; branch < group.branch_count; branch++) {
        uint32_t below = build(builder, group.starts[branch], group.starts[branch + 1], depth + 1);
        most_below = VMI_MAX(most_below, below);
    }
    return survey.operand_count + most_below;
}

void vmi_groups_init(struct vmi_groups *groups, const struct vmi_seat *seats, uint32_t rank,
                     uint32_t size)
{
    struct member *line = vmi_allocate_zeroed(size, sizeof *line);
    for (uint32_t other = 0; other < size; other++)
        line[other] = (struct member){seats ? seats[other] : (struct vmi_seat){{0}}, other};
    qsort(line, size, sizeof *line, compare_members);
    *groups = (struct vmi_groups){.rank_at = vmi_allocate_zeroed(size, sizeof(uint32_t)),
                                  .place_of = vmi_allocate_zeroed(size, sizeof(uint32_t))};
    for (uint32_t place = 0; place < size; place++) {
        groups->rank_at[place] = line[place].rank;
        groups->place_of[line[place].rank] = place;
    }
    struct builder builder = {groups, line, size, groups->place_of[rank],
                              vmi_allocate_zeroed(size, sizeof(uint32_t))};
    groups->most_operands = build(&builder, 0, size, 1);
    groups->spans_domains = memcmp(&line[0].seat, &line[size - 1].seat, sizeof line->seat) != 0;
    free(builder.part_starts);
    free(line);
}

void vmi_groups_free(struct vmi_groups *groups)
{
    for (uint32_t level = 0; level < groups->depth; level++)
        free_group(&groups->levels[level]);
    free(groups->levels);
    free(groups->rank_at);
    free(groups->place_of);
    *groups = (struct vmi_groups){0};
}
