/* The way up is one step of slots, and the way down another. In each, a rank posts at most one. */
#include "coll/shared/trees.h"

#include "coll/shared/fold.h"

enum { MOST_HALVINGS = 32 };

/* This rank's way through the groups, for one root. */
struct walk {
    struct vmi_shm_coll *area;
    const struct vmi_group *levels;
    uint32_t depth, root_place;
    uint32_t led_from; /* it leads the groups from this level down */
};

static uint32_t leader_of(const struct walk *walk, struct vmi_span span)
{
    bool has_root = vmi_span_holds(span, walk->root_place);
    return walk->area->groups.rank_at[has_root ? walk->root_place : span.first];
}

static uint32_t leader_of_branch(const struct walk *walk, const struct vmi_group *group,
                                 uint32_t branch)
{
    return leader_of(walk, vmi_group_branch(group, branch));
}

static uint32_t leader_of_group(const struct walk *walk, const struct vmi_group *group)
{
    return leader_of(walk, vmi_group_span(group));
}

static struct walk walk_of(const struct vmi_shm_coll_call *call, uint32_t root)
{
    const struct vmi_groups *groups = &call->area->groups;
    struct walk walk = {call->area, groups->levels, groups->depth, groups->place_of[root],
                        groups->depth};
    while (walk.led_from > 0 &&
           leader_of_group(&walk, &walk.levels[walk.led_from - 1]) == call->area->rank)
        walk.led_from--;
    return walk;
}

static void post_to_leader(const struct walk *walk, const char *bytes, uint64_t length)
{
    vmi_shm_coll_expect_reader(walk->area,
                               leader_of_group(walk, &walk->levels[walk->led_from - 1]));
    vmi_shm_coll_post(walk->area, bytes, length);
}

static void expect_branches(const struct walk *walk, const struct vmi_group *group)
{
    for (uint32_t branch = 0; branch < group->branch_count; branch++)
        vmi_shm_coll_expect_reader(walk->area, leader_of_branch(walk, group, branch));
}

/* The leaders of the groups at a level have the bytes, and the others' are ignored. Returns where
 * this rank finds them. */
static const char *descend(const struct walk *walk, uint32_t level, const char *bytes,
                           uint64_t length)
{
    vmi_shm_coll_begin_slots(walk->area);
    if (walk->led_from > level) {
        level = walk->led_from;
        bytes =
            vmi_shm_coll_slot(walk->area, leader_of_group(walk, &walk->levels[level - 1]), length);
    }
    if (level == walk->depth)
        return bytes;
    for (; level < walk->depth; level++)
        expect_branches(walk, &walk->levels[level]);
    vmi_shm_coll_post(walk->area, bytes, length);
    return bytes;
}

/* From the pieces of this rank's branch to those of its group, each of this length. */
static const char *combine(const struct walk *walk, uint32_t level,
                           const struct vmi_reducer *reducer, const char *own, uint64_t length)
{
    const struct vmi_group *group = &walk->levels[level];
    struct vmi_pieces branches[VMI_GROUP_BRANCHES];
    for (uint32_t branch = 0; branch < group->branch_count; branch++) {
        branches[branch] = (struct vmi_pieces){own, length};
        if (branch != group->own_branch)
            branches[branch].bytes =
                vmi_shm_coll_slot(walk->area, leader_of_branch(walk, group, branch),
                                  group->pieces_of_branch[branch] * length);
    }
    char *results = vmi_shm_coll_workspace(walk->area, VMI_WORKSPACE_EVEN_LEVELS + level % 2);
    vmi_group_fold(group, branches, reducer, length,
                   vmi_shm_coll_workspace(walk->area, VMI_WORKSPACE_ROOM), results, length);
    return results;
}

static uint64_t own_pieces(const struct vmi_group *group)
{
    return group->pieces_of_branch[group->own_branch];
}

/* Reduces up to the leaders of the groups at a level, and returns their pieces. */
static const char *climb(const struct walk *walk, uint32_t top, const struct vmi_reducer *reducer,
                         const char *pieces, uint64_t length)
{
    vmi_shm_coll_begin_slots(walk->area);
    for (uint32_t level = walk->depth; level > VMI_MAX(walk->led_from, top); level--)
        pieces = combine(walk, level - 1, reducer, pieces, length);
    if (walk->led_from > top)
        post_to_leader(walk, pieces, own_pieces(&walk->levels[walk->led_from - 1]) * length);
    return pieces;
}

/* The leaders of the host's branches each read all the others, which saves a hop. */
static const char *total_for_all(const struct vmi_shm_coll_call *call, const char *own,
                                 uint64_t length)
{
    struct walk walk = walk_of(call, 0);
    const char *pieces = climb(&walk, 1, call->reducer, own, length);
    if (walk.led_from <= 1) {
        expect_branches(&walk, &walk.levels[0]);
        vmi_shm_coll_post(walk.area, pieces, own_pieces(&walk.levels[0]) * length);
        pieces = combine(&walk, 0, call->reducer, pieces, length);
    }
    return descend(&walk, 1, pieces, length);
}

void vmi_shm_tree_barrier(const struct vmi_shm_coll_call *call)
{
    total_for_all(call, call->area->workspace, 0);
}

void vmi_shm_tree_arrive(const struct vmi_shm_coll_call *call)
{
    struct walk walk = walk_of(call, call->call->root);
    climb(&walk, 0, call->reducer, call->area->workspace, 0);
}

void vmi_shm_tree_release(const struct vmi_shm_coll_call *call)
{
    struct walk walk = walk_of(call, call->call->root);
    descend(&walk, 0, call->area->workspace, 0);
}

void vmi_shm_tree_bcast(const struct vmi_shm_coll_call *call)
{
    struct walk walk = walk_of(call, call->call->root);
    uint64_t size = call->call->size;
    for (uint64_t done = 0; done < size; done += VMI_SHM_COLL_SLOT_BYTES) {
        uint64_t length = VMI_MIN(VMI_SHM_COLL_SLOT_BYTES, size - done);
        if (walk.led_from == 0)
            descend(&walk, 0, vmi_shm_coll_view(call->area, call->output, done, length), length);
        else
            vmi_coll_stream_write(call->output, done, length, descend(&walk, 0, NULL, length));
    }
}

void vmi_shm_tree_reduce(const struct vmi_shm_coll_call *call)
{
    struct walk walk = walk_of(call, call->call->root);
    uint64_t size = call->call->size;
    const char *total =
        climb(&walk, 0, call->reducer, vmi_shm_coll_view(call->area, call->input, 0, size), size);
    if (walk.led_from == 0)
        vmi_coll_stream_write(call->output, 0, size, total);
}

void vmi_shm_tree_allreduce(const struct vmi_shm_coll_call *call)
{
    uint64_t size = call->call->size;
    const char *own = vmi_shm_coll_view(call->area, call->input, 0, size);
    vmi_coll_stream_write(call->output, 0, size, total_for_all(call, own, size));
}

/* The blocks lie by place. Those of the groups that this rank leads come in, and go on. */
static void collect(const struct walk *walk, char *blocks, uint64_t block)
{
    vmi_shm_coll_begin_slots(walk->area);
    for (uint32_t level = walk->depth; level > walk->led_from; level--) {
        const struct vmi_group *group = &walk->levels[level - 1];
        for (uint32_t branch = 0; branch < group->branch_count; branch++) {
            uint64_t length = (group->starts[branch + 1] - group->starts[branch]) * block;
            if (branch != group->own_branch)
                memcpy(blocks + group->starts[branch] * block,
                       vmi_shm_coll_slot(walk->area, leader_of_branch(walk, group, branch), length),
                       length);
        }
    }
    if (walk->led_from == 0)
        return;
    const struct vmi_group *above = &walk->levels[walk->led_from - 1];
    const uint32_t *own = &above->starts[above->own_branch];
    post_to_leader(walk, blocks + own[0] * block, (own[1] - own[0]) * block);
}

/* All but this rank's own, a run of consecutive ranks at a time. */
static void store_blocks(const struct vmi_shm_coll_call *call, const char *blocks, uint64_t block)
{
    const struct vmi_shm_coll *area = call->area;
    const uint32_t *rank_at = area->groups.rank_at;
    for (uint32_t first = 0, end = 1; first < area->size; first = end++) {
        if (rank_at[first] == area->rank)
            continue;
        while (end < area->size && rank_at[end] == rank_at[end - 1] + 1 &&
               rank_at[end] != area->rank)
            end++;
        vmi_coll_stream_write(call->output, rank_at[first] * block, (end - first) * block,
                              blocks + first * block);
    }
}

void vmi_shm_tree_gather(const struct vmi_shm_coll_call *call)
{
    const struct vmi_shm_coll *area = call->area;
    bool is_for_all = call->call->collective == VMI_ALLGATHER, in_place = call->call->in_place;
    struct walk walk = walk_of(call, is_for_all ? 0 : call->call->root);
    uint64_t block = call->call->output.size, own = VMI_MIN(block, call->call->size);
    char *blocks = vmi_shm_coll_workspace(area, VMI_WORKSPACE_ROOM);
    vmi_coll_stream_read(in_place ? call->output : call->input, in_place ? area->rank * block : 0,
                         own, blocks + area->groups.place_of[area->rank] * block);
    collect(&walk, blocks, block);
    if (!is_for_all && walk.led_from > 0)
        return;
    store_blocks(call, is_for_all ? descend(&walk, 0, blocks, area->size * block) : blocks, block);
    vmi_shm_coll_copy_own_block(call, 0, area->rank * block, own);
}

/* The halves around one rank. The last rank of each lower half posts that half's total. */
struct halves {
    uint32_t count, lasts[MOST_HALVINGS]; /* of those that precede the rank, the largest first */
    /* If the rank ends a lower half: how many of those lie before it, and where the upper ends. */
    uint32_t before_own, end_of_readers;
};

static void find_halves(uint32_t rank, uint32_t size, struct halves *halves)
{
    halves->count = halves->before_own = halves->end_of_readers = 0;
    for (uint32_t first = 0, end = size; end - first > 1;) {
        uint32_t middle = first + (end - first) / 2;
        if (rank + 1 == middle) {
            halves->before_own = halves->count;
            halves->end_of_readers = end;
        }
        if (rank >= middle)
            halves->lasts[halves->count++] = middle - 1;
        *(rank < middle ? &end : &first) = middle;
    }
}

void vmi_shm_tree_scan(const struct vmi_shm_coll_call *call)
{
    struct vmi_shm_coll *area = call->area;
    const struct vmi_reducer *reducer = call->reducer;
    uint64_t size = call->call->size;
    const char *own = vmi_shm_coll_view(area, call->input, 0, size);
    char *sum = vmi_shm_coll_workspace(area, VMI_WORKSPACE_ROOM);
    struct halves halves;
    find_halves(area->rank, area->size, &halves);
    vmi_shm_coll_begin_slots(area);
    if (halves.end_of_readers > 0) {
        const char *total = own;
        for (uint32_t i = halves.count; i > halves.before_own; i--, total = sum)
            reducer->apply(reducer, vmi_shm_coll_slot(area, halves.lasts[i - 1], size), total, sum,
                           size);
        for (uint32_t reader = area->rank + 1; reader < halves.end_of_readers; reader++)
            vmi_shm_coll_expect_reader(area, reader);
        vmi_shm_coll_post(area, total, size);
    }
    const char *prefix = NULL;
    for (uint32_t i = 0; i < halves.count + (call->call->collective == VMI_SCAN); i++) {
        const char *part = i < halves.count ? vmi_shm_coll_slot(area, halves.lasts[i], size) : own;
        if (prefix)
            reducer->apply(reducer, prefix, part, sum, size);
        prefix = prefix ? sum : part;
    }
    if (prefix && prefix != vmi_coll_stream_locate(call->output, 0, size))
        vmi_coll_stream_write(call->output, 0, size, prefix);
}
