/* Each rank has two pins and two sheets, for odd and even phases. It writes one before it pins
 * phase p; the others read it before they pin p + 1, so it is free again for p + 2. A pin holds a
 * few bytes of data beside its phase, so that they arrive in one cache line. */
#include "coll/board.h"

#include "util/base.h"
#include "util/memory.h"

#include <stdatomic.h>
#include <stdlib.h>

#define SHEET_BYTES (128 * VMI_KIB)
/* Up to this many bytes in all, every rank reads everything, which saves a phase. */
#define READ_ALL_BYTES (16 * VMI_KIB)
enum { PAGE = 4096, QUICK_LOOKS = 64 };

/* Two ranks share one cache line, which then makes one trip for a phase instead of two. */
static uint32_t pin_stride(uint32_t size)
{
    return size == 2 ? VMI_CACHE_LINE / 4 : VMI_CACHE_LINE;
}

static size_t pins_size(uint32_t size)
{
    return VMI_ROUND_UP((size_t) size * 2 * pin_stride(size), PAGE);
}

size_t vmi_board_memory_size(uint32_t size)
{
    return pins_size(size) + (size_t) size * 2 * SHEET_BYTES;
}

void vmi_board_init(struct vmi_board *board, const struct vmi_board_ops *ops, void *memory,
                    uint32_t rank, uint32_t size)
{
    *board = (struct vmi_board){
        .ops = ops,
        .memory = memory,
        .rank = rank,
        .size = size,
        .pin_stride = pin_stride(size),
        .workspace = vmi_allocate(2 * SHEET_BYTES),
    };
}

void vmi_board_free(struct vmi_board *board)
{
    free(board->workspace);
    board->workspace = NULL;
}

static inline char *pin_of(const struct vmi_board *board, uint32_t rank, uint64_t phase)
{
    return board->memory + ((size_t) rank * 2 + phase % 2) * board->pin_stride;
}

static inline size_t pin_capacity(const struct vmi_board *board)
{
    return board->pin_stride - sizeof(uint64_t);
}

static inline _Atomic uint64_t *phase_of(const struct vmi_board *board, uint32_t rank)
{
    return (_Atomic uint64_t *) (void *) (pin_of(board, rank, board->phase) + pin_capacity(board));
}

static char *sheet_of(const struct vmi_board *board, uint32_t rank, uint64_t phase)
{
    return board->memory + pins_size(board->size) + ((size_t) rank * 2 + phase % 2) * SHEET_BYTES;
}

/* Where a rank puts a small contribution. */
static inline char *note_of(const struct vmi_board *board, uint32_t rank, uint64_t phase,
                            uint64_t length)
{
    return length <= pin_capacity(board) ? pin_of(board, rank, phase)
                                         : sheet_of(board, rank, phase);
}

bool vmi_board_is_full(struct vmi_board *board)
{
    /* Acquires what the release in meet published. */
    while (board->seen < board->size &&
           atomic_load_explicit(phase_of(board, board->seen), memory_order_acquire) == board->phase)
        board->seen++;
    return board->seen == board->size;
}

static inline void meet(struct vmi_board *board)
{
    board->phase++;
    board->seen = 0;
    atomic_store_explicit(phase_of(board, board->rank), board->phase, memory_order_release);
    for (unsigned look = 0; !vmi_board_is_full(board); look++)
        if (look == QUICK_LOOKS)
            board->ops->wait(board);
    board->ops->wake(board);
}

void vmi_board_barrier(struct vmi_board *board)
{
    meet(board);
}

/* The operands of one reduction: each rank's lies a stride after the last, but for our own. */
struct operands {
    const struct vmi_reducer *reducer;
    const char *first, *own;
    size_t stride;
    uint32_t own_rank;
    uint64_t length;
};

/* Uses room for one partial result at each level. Returns target, or the only operand. */
static const char *fold(const struct operands *operands, uint32_t first, uint32_t count,
                        char *target, char *room)
{
    if (count == 1)
        return first == operands->own_rank ? operands->own
                                           : operands->first + first * operands->stride;
    uint32_t half = count / 2;
    const char *left = fold(operands, first, half, target, room);
    const char *right = fold(operands, first + half, count - half, room, room + operands->length);
    operands->reducer->apply(operands->reducer, left, right, target, operands->length);
    return target;
}

static void reduce_everything(struct vmi_board *board, const struct vmi_board_reduction *reduction)
{
    uint64_t size = reduction->size, phase = board->phase + 1;
    char *own = note_of(board, board->rank, phase, size);
    vmi_coll_stream_read(reduction->input, 0, size, own);
    meet(board);
    if (!reduction->output)
        return;
    const char *first = note_of(board, 0, phase, size);
    size_t stride = (size_t) (note_of(board, 1, phase, size) - first);
    struct operands operands = {reduction->reducer, first, own, stride, board->rank, size};
    char *output = vmi_coll_stream_locate(reduction->output, 0, size);
    const char *total = fold(&operands, 0, board->size, output ? output : board->workspace,
                             board->workspace + size);
    if (!output)
        vmi_coll_stream_write(reduction->output, 0, size, total);
}

/* A large reduction goes by in slabs. Each rank has a share of every slab to reduce, and a column
 * of that width on each sheet. A rank's sheet has its input for the others in their columns, and
 * its result for the slab before in its own. */
struct slabs {
    const struct vmi_board_reduction *reduction;
    uint64_t share, count;
};

struct share {
    uint64_t offset, length, column;
};

static struct share share_of(const struct vmi_board *board, const struct slabs *slabs,
                             uint64_t slab, uint32_t rank)
{
    uint64_t size = slabs->reduction->size;
    uint64_t offset = VMI_MIN((slab * board->size + rank) * slabs->share, size);
    return (struct share){offset, VMI_MIN(slabs->share, size - offset), rank * slabs->share};
}

static void post_input(const struct vmi_board *board, const struct slabs *slabs, uint64_t slab)
{
    char *sheet = sheet_of(board, board->rank, board->phase + 1);
    for (uint32_t rank = 0; rank < board->size; rank++) {
        struct share share = share_of(board, slabs, slab, rank);
        if (rank != board->rank && share.length > 0)
            vmi_coll_stream_read(slabs->reduction->input, share.offset, share.length,
                                 sheet + share.column);
    }
}

static void reduce_own_share(const struct vmi_board *board, const struct slabs *slabs,
                             uint64_t slab)
{
    const struct vmi_board_reduction *reduction = slabs->reduction;
    struct share share = share_of(board, slabs, slab, board->rank);
    if (share.length == 0)
        return;
    const char *own = vmi_coll_stream_locate(reduction->input, share.offset, share.length);
    if (!own) {
        vmi_coll_stream_read(reduction->input, share.offset, share.length, board->workspace);
        own = board->workspace;
    }
    struct operands operands = {
        .reducer = reduction->reducer,
        .first = sheet_of(board, 0, board->phase) + share.column,
        .own = own,
        .stride = 2 * SHEET_BYTES,
        .own_rank = board->rank,
        .length = share.length,
    };
    char *result = sheet_of(board, board->rank, board->phase + 1) + share.column;
    fold(&operands, 0, board->size, result, board->workspace + share.length);
    if (reduction->output)
        vmi_coll_stream_write(reduction->output, share.offset, share.length, result);
}

static void take_results(const struct vmi_board *board, const struct slabs *slabs, uint64_t slab)
{
    for (uint32_t rank = 0; rank < board->size; rank++) {
        struct share share = share_of(board, slabs, slab, rank);
        if (rank != board->rank && share.length > 0)
            vmi_coll_stream_write(slabs->reduction->output, share.offset, share.length,
                                  sheet_of(board, rank, board->phase) + share.column);
    }
}

static void reduce_in_shares(struct vmi_board *board, const struct vmi_board_reduction *reduction)
{
    uint64_t element = reduction->element, widest = SHEET_BYTES / board->size;
    if (VMI_CACHE_LINE % element == 0 && widest >= VMI_CACHE_LINE)
        element = VMI_CACHE_LINE;
    uint64_t even = VMI_ROUND_UP(reduction->size / board->size + 1, element);
    struct slabs slabs = {reduction, VMI_MIN(even, widest / element * element), 0};
    slabs.count = (reduction->size - 1) / (slabs.share * board->size) + 1;

    for (uint64_t slab = 0; slab <= slabs.count; slab++) {
        if (slab < slabs.count)
            post_input(board, &slabs, slab);
        meet(board);
        if (slab > 0 && reduction->output)
            take_results(board, &slabs, slab - 1);
        if (slab < slabs.count)
            reduce_own_share(board, &slabs, slab);
    }
}

bool vmi_board_can_reduce(uint32_t ranks, uint64_t element)
{
    return element * ranks <= SHEET_BYTES;
}

void vmi_board_reduce(struct vmi_board *board, const struct vmi_board_reduction *reduction)
{
    if (reduction->size * board->size <= READ_ALL_BYTES || reduction->size == reduction->element)
        reduce_everything(board, reduction);
    else
        reduce_in_shares(board, reduction);
}

bool vmi_board_can_gather(uint32_t ranks, uint64_t block)
{
    return block <= (ranks > 2 ? SHEET_BYTES / 4 : READ_ALL_BYTES);
}

void vmi_board_allgather(struct vmi_board *board, const struct vmi_coll_stream *own,
                         uint64_t own_offset, const struct vmi_coll_stream *output, uint64_t block)
{
    vmi_coll_stream_read(own, own_offset, block,
                         note_of(board, board->rank, board->phase + 1, block));
    meet(board);
    for (uint32_t rank = 0; rank < board->size; rank++)
        vmi_coll_stream_write(output, rank * block, block,
                              note_of(board, rank, board->phase, block));
}
