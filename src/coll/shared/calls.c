/* The choice of a method, and those in which ranks read straight from each other. */
#include "coll/shared/calls.h"

#include "coll/shared/slices.h"
#include "coll/shared/trees.h"

/* While no rank of an Allreduce has to read more than this, the vector is not cut into shares. */
#define READ_ALL_BYTES (16 * VMI_KIB)
/* Cells shrink as ranks grow in number. Beyond two ranks, the kernel copies longer blocks. */
enum { MOST_CELLS = 2 };
/* In a scan, each rank reads all that precede it. */
enum { MOST_RANKS_OF_LONG_SCAN = 4 };

enum medium { PINS, CELLS, SLOTS };

/* What the ranks have passed to this one in a step. */
struct parts {
    const struct vmi_shm_coll_call *call;
    enum medium medium;
    uint64_t length;
    size_t within_cell;
    const char *own; /* for reductions */
};

static inline const char *part_of(const struct parts *parts, uint32_t rank)
{
    struct vmi_shm_coll *area = parts->call->area;
    if (rank == area->rank)
        return parts->own;
    if (parts->medium == SLOTS)
        return vmi_shm_coll_slot(area, rank, parts->length);
    return parts->medium == PINS ? vmi_shm_coll_pin(area, rank)
                                 : vmi_shm_coll_cell(area, rank) + parts->within_cell;
}

/* Uses room for one partial result at each level. Returns target, or the only operand. Ranks 0 and
 * 1 are read before target is first written. */
static const char *fold(const struct parts *parts, uint32_t first, uint32_t count, char *target,
                        char *room)
{
    if (count == 1)
        return part_of(parts, first);
    uint32_t half = count / 2;
    const char *left = half == 1 ? part_of(parts, first) : fold(parts, first, half, target, room);
    const char *right = count == 2
                            ? part_of(parts, first + 1)
                            : fold(parts, first + half, count - half, room, room + parts->length);
    const struct vmi_reducer *reducer = parts->call->reducer;
    reducer->apply(reducer, left, right, target, parts->length);
    return target;
}

/* The same for a scan, grouped as its plan does it: each lower half that is passed on the way down
 * to this rank, from left to right, and last the rank's own part if count includes it. */
static const char *fold_prefix(const struct parts *parts, uint32_t count, char *target, char *room)
{
    const struct vmi_reducer *reducer = parts->call->reducer;
    uint32_t rank = parts->call->area->rank, span = parts->call->area->size;
    const char *prefix = NULL;
    for (uint32_t first = 0; first < count;) {
        uint32_t half = first == rank ? 1 : span / 2;
        if (first < rank && rank < first + half) {
            span = half;
            continue;
        }
        if (first == 0) {
            prefix = fold(parts, 0, half, target, room);
        } else {
            reducer->apply(reducer, prefix, fold(parts, first, half, room, room + parts->length),
                           target, parts->length);
            prefix = target;
        }
        first += half;
        span -= half;
    }
    return prefix;
}

/* Reduces the parts of the first count ranks, of which ours is at input, into the output. */
static inline void reduce_parts(struct parts *parts, uint32_t count, uint64_t input,
                                uint64_t output)
{
    const struct vmi_shm_coll_call *call = parts->call;
    char *spare = call->area->workspace + parts->length;
    char *target = vmi_coll_stream_locate(call->output, output, parts->length);
    parts->own = vmi_shm_coll_view(call->area, call->input, input, parts->length);
    bool is_safe = target && (target != parts->own || call->area->rank < 2);
    bool scans = call->call->collective == VMI_SCAN || call->call->collective == VMI_EXSCAN;
    char *result = is_safe ? target : spare, *room = spare + parts->length;
    const char *total =
        scans ? fold_prefix(parts, count, result, room) : fold(parts, 0, count, result, room);
    if (total != target)
        vmi_coll_stream_write(call->output, output, parts->length, total);
}

static inline void fill_slot(struct vmi_shm_coll *area, char *place,
                             const struct vmi_coll_stream *stream, uint64_t offset, uint64_t length)
{
    const char *bytes =
        length >= VMI_DISTANCE_MATTERS_FROM ? vmi_coll_stream_locate(stream, offset, length) : NULL;
    if (bytes)
        vmi_distance_refill(&area->distance, place, bytes, length);
    else
        vmi_coll_stream_read(stream, offset, length, place);
}

static inline void post(struct vmi_shm_coll *area, const struct vmi_coll_stream *stream,
                        uint64_t offset, uint64_t length)
{
    fill_slot(area, vmi_shm_coll_own_slot(area, length), stream, offset, length);
    vmi_shm_coll_post_slot(area, length);
}

static inline void post_for_all(struct vmi_shm_coll *area, const struct vmi_coll_stream *stream,
                                uint64_t offset, uint64_t length)
{
    post(area, stream, offset, length);
    vmi_shm_coll_expect_all(area);
}

/* For the only reader of the other ranks' slots. */
static inline void take_over_slots(struct vmi_shm_coll *area, uint64_t length)
{
    for (uint32_t rank = 0; length >= VMI_TAKE_OVER_FROM && rank < area->size; rank++)
        if (rank != area->rank)
            vmi_shm_coll_take_over(area, rank, length, 0, length);
}

static inline bool has_levels(uint32_t ranks)
{
    return ranks > VMI_GROUP_BRANCHES;
}

static void barrier(const struct vmi_shm_coll_call *call)
{
    if (has_levels(call->area->size))
        vmi_shm_tree_barrier(call);
    else
        vmi_shm_coll_meet(call->area);
}

static inline void swap_cells(const struct vmi_shm_coll_call *call)
{
    barrier(call);
    vmi_shm_coll_swap(call->area);
}

static inline bool takes_slots(const struct vmi_shm_coll *area, uint64_t stride)
{
    return stride == 0 && area->size > 2;
}

/* Every rank passes bytes to every other. Those for the next rank lie a stride further on. */
static inline struct parts exchange(const struct vmi_shm_coll_call *call,
                                    const struct vmi_coll_stream *stream, uint64_t offset,
                                    uint64_t stride, uint64_t length)
{
    struct vmi_shm_coll *area = call->area;
    bool has_one_part = stride == 0 || area->size == 2;
    if (has_one_part && length <= area->pin_capacity) {
        vmi_coll_stream_read(stream, offset + (area->rank == 0 ? stride : 0), length,
                             vmi_shm_coll_own_pin(area));
        vmi_shm_coll_meet(area);
        return (struct parts){.call = call, .medium = PINS, .length = length};
    }
    if (takes_slots(area, stride)) {
        vmi_shm_coll_begin_slots(area);
        post_for_all(area, stream, offset, length);
        return (struct parts){.call = call, .medium = SLOTS, .length = length};
    }
    for (uint32_t rank = 0; rank < area->size; rank++)
        if (rank != area->rank)
            vmi_coll_stream_read(stream, offset + rank * stride, length,
                                 vmi_shm_coll_cell(area, rank));
    swap_cells(call);
    return (struct parts){.call = call, .medium = CELLS, .length = length};
}

static void bcast(const struct vmi_shm_coll_call *call)
{
    struct vmi_shm_coll *area = call->area;
    uint64_t size = call->call->size;
    uint32_t root = call->call->root;
    for (uint64_t done = 0; done < size; done += VMI_SHM_COLL_SLOT_BYTES) {
        uint64_t length = VMI_MIN(VMI_SHM_COLL_SLOT_BYTES, size - done);
        vmi_shm_coll_begin_slots(area);
        if (area->rank == root) {
            post_for_all(area, call->output, done, length);
            continue;
        }
        vmi_coll_stream_write(call->output, done, length, vmi_shm_coll_slot(area, root, length));
        if (area->size == 2)
            take_over_slots(area, length);
    }
}

static void scatter(const struct vmi_shm_coll_call *call)
{
    struct vmi_shm_coll *area = call->area;
    uint64_t block = call->call->input.size;
    uint32_t root = call->call->root;
    vmi_shm_coll_begin_slots(area);
    /* The slot leaves out the root's block. */
    uint64_t length = block * (area->size - 1), below = root * block;
    if (area->rank != root) {
        uint64_t offset = (area->rank - (area->rank > root)) * block;
        vmi_coll_stream_write(call->output, 0, block,
                              vmi_shm_coll_slot(area, root, length) + offset);
        vmi_shm_coll_take_over(area, root, length, offset, block);
        return;
    }
    char *slot = vmi_shm_coll_own_slot(area, length);
    fill_slot(area, slot, call->input, 0, below);
    fill_slot(area, slot + below, call->input, below + block, length - below);
    vmi_shm_coll_post_slot(area, length);
    vmi_shm_coll_expect_all(area);
    vmi_shm_coll_copy_own_block(call, below, 0, VMI_MIN(block, call->call->size));
}

/* The parts go to the other ranks' blocks of the output, from this offset in each. */
static inline void store_parts(const struct parts *parts, uint64_t offset)
{
    const struct vmi_shm_coll_call *call = parts->call;
    for (uint32_t rank = 0; rank < call->area->size; rank++)
        if (rank != call->area->rank)
            vmi_coll_stream_write(call->output, rank * call->call->output.size + offset,
                                  parts->length, part_of(parts, rank));
}

static void gather(const struct vmi_shm_coll_call *call)
{
    struct vmi_shm_coll *area = call->area;
    uint64_t block = call->call->output.size;
    vmi_shm_coll_begin_slots(area);
    if (area->rank != call->call->root) {
        post(area, call->input, 0, block);
        vmi_shm_coll_expect_reader(area, call->call->root);
        return;
    }
    vmi_shm_coll_copy_own_block(call, 0, area->rank * block, VMI_MIN(block, call->call->size));
    store_parts(&(struct parts){.call = call, .medium = SLOTS, .length = block}, 0);
    take_over_slots(area, block);
}

/* Allgather and Alltoall. */
static void all_to_all(const struct vmi_shm_coll_call *call)
{
    const struct vmi_shm_coll *area = call->area;
    uint64_t block = call->call->output.size, own = area->rank * block;
    uint64_t stride = call->call->collective == VMI_ALLTOALL ? block : 0;
    bool is_in_output = call->call->in_place && stride == 0;
    uint64_t most = area->cell_size;
    if (takes_slots(area, stride))
        most = VMI_MIN(most, VMI_SHM_COLL_SLOT_BYTES);
    for (uint64_t done = 0; done < block; done += most) {
        uint64_t length = VMI_MIN(most, block - done);
        struct parts parts = exchange(call, is_in_output ? call->output : call->input,
                                      is_in_output ? own + done : done, stride, length);
        vmi_shm_coll_copy_own_block(call, area->rank * stride + done, own + done, length);
        store_parts(&parts, done);
    }
}

/* The most whole elements that half a cell holds, in bytes. */
static uint64_t widest_share(const struct vmi_shm_coll_call *call)
{
    uint64_t element = call->call->element, half = call->area->cell_size / 2;
    return half - half % element;
}

static void reduce_scatter(const struct vmi_shm_coll_call *call)
{
    const struct vmi_shm_coll *area = call->area;
    uint64_t block = call->call->input.size;
    uint64_t most = block <= area->cell_size / 2 ? block : widest_share(call);
    for (uint64_t done = 0; done < block; done += most) {
        struct parts parts = exchange(call, call->input, done, block, VMI_MIN(most, block - done));
        reduce_parts(&parts, area->size, area->rank * block + done, done);
    }
}

static void allreduce_whole(const struct vmi_shm_coll_call *call)
{
    struct parts parts = exchange(call, call->input, 0, 0, call->call->size);
    reduce_parts(&parts, call->area->size, 0, 0);
}

bool vmi_shm_coll_allreduce_pair(struct vmi_shm_coll *area, const struct vmi_reducer *reducer,
                                 const void *input, void *output, uint64_t size)
{
    if (area->size != 2 || size == 0 || size > area->pin_capacity || !reducer)
        return false;
    memcpy(vmi_shm_coll_own_pin(area), input, size);
    vmi_shm_coll_meet(area);
    const char *other = vmi_shm_coll_pin(area, 1 - area->rank);
    reducer->apply(reducer, area->rank ? other : input, area->rank ? input : other, output, size);
    return true;
}

/* Reduce, Scan and Exscan. */
static void reduce_slots(const struct vmi_shm_coll_call *call)
{
    struct vmi_shm_coll *area = call->area;
    bool has_root = call->call->collective == VMI_REDUCE;
    uint32_t last_reader = has_root ? call->call->root : area->size - 1;
    uint32_t count = area->rank + (call->call->collective == VMI_SCAN);
    if (has_root)
        count = area->rank == last_reader ? area->size : 0;
    uint64_t size = call->call->size, most = size;
    if (size > VMI_SHM_COLL_SLOT_BYTES)
        most = VMI_SHM_COLL_SLOT_BYTES - VMI_SHM_COLL_SLOT_BYTES % call->call->element;
    for (uint64_t done = 0; done < size; done += most) {
        struct parts parts = {.call = call, .medium = SLOTS, .length = VMI_MIN(most, size - done)};
        vmi_shm_coll_begin_slots(area);
        if (area->rank != last_reader)
            post_for_all(area, call->input, done, parts.length);
        if (count > 0)
            reduce_parts(&parts, count, done, done);
        if (area->rank == last_reader && (has_root || area->size == 2))
            take_over_slots(area, parts.length);
    }
}

/* A large reduction goes by in slabs, and each rank reduces a share of every slab. An operand
 * travels in half a cell, and the result comes back in the same half, while the other half carries
 * the next slab. */
struct slabs {
    const struct vmi_shm_coll_call *call;
    uint64_t share, count;
};

struct share {
    uint64_t offset, length;
    size_t within_cell;
};

static struct share share_of(const struct slabs *slabs, uint64_t slab, uint32_t rank)
{
    const struct vmi_shm_coll *area = slabs->call->area;
    uint64_t size = slabs->call->call->size;
    uint64_t offset = VMI_MIN((slab * area->size + rank) * slabs->share, size);
    return (struct share){offset, VMI_MIN(slabs->share, size - offset),
                          slab % 2 * (area->cell_size / 2)};
}

static bool wants_result(const struct vmi_shm_coll_call *call, uint32_t rank)
{
    return call->call->collective == VMI_ALLREDUCE || rank == call->call->root;
}

/* Operands go into the cells, or results come out of them. */
static void move_shares(const struct slabs *slabs, uint64_t slab, bool are_results)
{
    const struct vmi_shm_coll_call *call = slabs->call;
    for (uint32_t rank = 0; rank < call->area->size; rank++) {
        struct share share = share_of(slabs, slab, rank);
        if (rank == call->area->rank || share.length == 0)
            continue;
        char *half = vmi_shm_coll_cell(call->area, rank) + share.within_cell;
        if (are_results)
            vmi_coll_stream_write(call->output, share.offset, share.length, half);
        else
            vmi_coll_stream_read(call->input, share.offset, share.length, half);
    }
}

static void reduce_own_share(const struct slabs *slabs, uint64_t slab)
{
    const struct vmi_shm_coll_call *call = slabs->call;
    const struct vmi_shm_coll *area = call->area;
    struct share share = share_of(slabs, slab, area->rank);
    if (share.length == 0)
        return;
    struct parts parts = {call, CELLS, share.length, share.within_cell, NULL};
    if (call->call->collective == VMI_REDUCE && area->rank == call->call->root) {
        reduce_parts(&parts, area->size, share.offset, share.offset);
        return;
    }
    parts.own = vmi_shm_coll_view(call->area, call->input, share.offset, share.length);
    uint32_t first_other = area->rank == 0;
    char *result = vmi_shm_coll_cell(area, first_other) + share.within_cell;
    fold(&parts, 0, area->size, result, area->workspace + share.length);
    for (uint32_t rank = 0; rank < area->size; rank++) {
        if (rank == first_other || !wants_result(call, rank))
            continue;
        if (rank == area->rank)
            vmi_coll_stream_write(call->output, share.offset, share.length, result);
        else
            memcpy(vmi_shm_coll_cell(area, rank) + share.within_cell, result, share.length);
    }
}

static void reduce_in_shares(const struct vmi_shm_coll_call *call)
{
    struct vmi_shm_coll *area = call->area;
    uint64_t size = call->call->size, element = call->call->element;
    uint64_t unit = VMI_CACHE_LINE % element == 0 ? VMI_CACHE_LINE : element;
    uint64_t even = VMI_ROUND_UP((size - 1) / area->size + 1, unit);
    struct slabs slabs = {call, VMI_MIN(even, widest_share(call)), 0};
    slabs.count = (size - 1) / (slabs.share * area->size) + 1;

    for (uint64_t slab = 0; slab <= slabs.count; slab++) {
        if (slab < slabs.count)
            move_shares(&slabs, slab, false);
        swap_cells(call);
        if (slab < slabs.count)
            reduce_own_share(&slabs, slab);
        if (slab > 0 && wants_result(call, area->rank))
            move_shares(&slabs, slab - 1, true);
    }
}

/* Reduce and Allreduce. How much a tree's leaders must read depends on the seats. */
static void reduce_among_many(const struct vmi_shm_coll_call *call)
{
    bool has_root = call->call->collective == VMI_REDUCE;
    if (call->call->size * call->area->groups.most_operands <= READ_ALL_BYTES)
        (has_root ? vmi_shm_tree_reduce : vmi_shm_tree_allreduce)(call);
    else if (vmi_shm_slices_suit(call))
        vmi_shm_slices_reduce(call);
    else
        reduce_in_shares(call);
}

static vmi_shm_coll_method *if_within(uint64_t size, uint64_t most, vmi_shm_coll_method *method)
{
    return size > 0 && size <= most ? method : NULL;
}

static vmi_shm_coll_method *in_cells(const struct vmi_coll_call *call, uint32_t ranks,
                                     vmi_shm_coll_method *method)
{
    return if_within(call->element, vmi_shm_coll_cell_size(ranks) / 2, method);
}

/* MPICH lets any rank of an Allgather give less than its block, so that cannot change the method.
 */
static void allgather_short_block(const struct vmi_shm_coll_call *call)
{
    struct vmi_coll_call whole = *call->call;
    for (uint64_t done = 0; done < whole.size; done += VMI_SHM_COLL_SLOT_BYTES)
        vmi_shm_coll_copy_own_block(call, done, call->area->rank * whole.output.size + done,
                                    VMI_MIN(VMI_SHM_COLL_SLOT_BYTES, whole.size - done));
    whole.in_place = true;
    whole.size = whole.output.size;
    vmi_shm_coll_method_for(&whole, call->area->size)(
        &(struct vmi_shm_coll_call){call->area, &whole, call->output, call->output, call->reducer});
}

static vmi_shm_coll_method *for_blocks(const struct vmi_coll_call *call, uint32_t ranks)
{
    uint64_t block = call->output.size;
    bool is_alltoall = call->collective == VMI_ALLTOALL;
    bool sends_less = !call->in_place && (is_alltoall ? call->input.size : call->size) < block;
    if (call->output.starts || (sends_less && is_alltoall))
        return NULL;
    uint64_t most = ranks == 2 ? UINT64_MAX : MOST_CELLS * vmi_shm_coll_cell_size(ranks);
    return if_within(block, most, sends_less ? allgather_short_block : all_to_all);
}

/* NULL where a tree would save nothing. */
static vmi_shm_coll_method *tree_for(const struct vmi_coll_call *call, uint32_t ranks)
{
    uint64_t total = call->size * ranks, blocks = call->output.size * ranks;
    switch (call->collective) {
    case VMI_BCAST:
        return if_within(call->size, UINT64_MAX, vmi_shm_tree_bcast);
    case VMI_SCAN:
    case VMI_EXSCAN:
        return if_within(call->size, VMI_SHM_COLL_SLOT_BYTES, vmi_shm_tree_scan);
    case VMI_REDUCE:
    case VMI_ALLREDUCE:
        if (total > VMI_SHM_COLL_SLOT_BYTES || in_cells(call, ranks, reduce_among_many))
            return in_cells(call, ranks, reduce_among_many);
        return if_within(total, total,
                         call->collective == VMI_REDUCE ? vmi_shm_tree_reduce
                                                        : vmi_shm_tree_allreduce);
    case VMI_GATHER:
        /* The root reads every block in any case, and gains only where several share a line. */
        return call->output.size < VMI_CACHE_LINE
                   ? if_within(blocks, VMI_SHM_COLL_SLOT_BYTES, vmi_shm_tree_gather)
                   : NULL;
    case VMI_ALLGATHER:
        return for_blocks(call, ranks) == all_to_all
                   ? if_within(blocks, VMI_SHM_COLL_SLOT_BYTES, vmi_shm_tree_gather)
                   : NULL;
    default:
        return NULL;
    }
}

vmi_shm_coll_method *vmi_shm_coll_method_for(const struct vmi_coll_call *call, uint32_t ranks)
{
    vmi_shm_coll_method *tree = has_levels(ranks) ? tree_for(call, ranks) : NULL;
    if (tree)
        return tree;
    uint64_t total = call->size * ranks;
    switch (call->collective) {
    case VMI_BARRIER:
        return barrier;
    case VMI_BCAST:
        return if_within(call->size, UINT64_MAX, bcast);
    case VMI_SCATTER:
        return if_within(call->input.size * (ranks - 1), VMI_SHM_COLL_SLOT_BYTES, scatter);
    case VMI_GATHER:
        return if_within(call->output.size, VMI_SHM_COLL_SLOT_BYTES, gather);
    case VMI_SCAN:
    case VMI_EXSCAN:
        if (ranks <= MOST_RANKS_OF_LONG_SCAN && total > 0)
            return if_within(call->element, VMI_SHM_COLL_SLOT_BYTES, reduce_slots);
        return if_within(total, VMI_SHM_COLL_SLOT_BYTES, reduce_slots);
    case VMI_REDUCE:
        /* Shares would send half of the data back again. */
        if (ranks == 2 && total > 0)
            return if_within(call->element, VMI_SHM_COLL_SLOT_BYTES, reduce_slots);
        return total > VMI_SHM_COLL_SLOT_BYTES ? in_cells(call, ranks, reduce_in_shares)
                                               : if_within(total, total, reduce_slots);
    case VMI_ALLREDUCE:
        return total > READ_ALL_BYTES ? in_cells(call, ranks, reduce_in_shares)
                                      : if_within(total, total, allreduce_whole);
    case VMI_REDUCE_SCATTER:
        return call->input.starts || total == 0 ? NULL : in_cells(call, ranks, reduce_scatter);
    case VMI_ALLGATHER:
    case VMI_ALLTOALL:
        return for_blocks(call, ranks);
    default:
        return NULL;
    }
}
