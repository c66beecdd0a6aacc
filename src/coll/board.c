/* Each rank has two pins, for odd and even meetings. The others read one before they come to the
 * next meeting, so it is free for the one after. Notes go round a ring, and each rank says now and
 * then how far it has read. */
#include "coll/board.h"

#include "util/memory.h"

#include <stdlib.h>

enum { RING_NOTES = 128, RING_SHEETS = 16, PAGE = 4096, WORD_BITS = 64, QUICK_LOOKS = 256 };
enum { SPACED_LOOKS = 8, PAUSES_BETWEEN_LOOKS = 4, NOTES_AHEAD = 4 };

/* Longer data lies on a sheet. */
struct note {
    char bytes[VMI_CACHE_LINE - 2 * sizeof(uint64_t)];
    uint64_t length;
    _Atomic uint64_t number;
};

struct vmi_board_desk {
    struct note ring[RING_NOTES];
    /* The rank is done with every note before this one. Processors fetch lines in pairs. */
    _Alignas(VMI_CACHE_LINE) _Atomic uint64_t reached;
    char padding[2 * VMI_CACHE_LINE - sizeof(uint64_t)];
};

/* Two ranks share one cache line, which then makes one trip for a meeting instead of two. */
static size_t pin_stride(uint32_t size)
{
    return size == 2 ? VMI_CACHE_LINE / 4 : VMI_CACHE_LINE;
}

static uint32_t watcher_words(uint32_t size)
{
    return (size + WORD_BITS - 1) / WORD_BITS;
}

size_t vmi_board_cell_size(uint32_t size)
{
    size_t pair = 2 * (size_t) VMI_CACHE_LINE;
    return VMI_BOARD_CELLS_BYTES / size / pair * pair;
}

struct offsets {
    size_t watchers, desks, sheets, cells, end;
};

static size_t watchers_size(uint32_t size)
{
    return VMI_ROUND_UP(watcher_words(size) * sizeof(uint64_t), VMI_CACHE_LINE);
}

static struct offsets offsets_for(uint32_t size)
{
    struct offsets at;
    at.watchers = VMI_ROUND_UP(2 * pin_stride(size) * size, PAGE);
    at.desks = at.watchers + VMI_ROUND_UP(watchers_size(size) * size, PAGE);
    at.sheets = at.desks + VMI_ROUND_UP(sizeof(struct vmi_board_desk) * size, PAGE);
    at.cells = at.sheets + (size_t) size * RING_SHEETS * VMI_BOARD_NOTE_BYTES;
    at.end = at.cells + (size_t) size * VMI_BOARD_CELLS_BYTES;
    return at;
}

size_t vmi_board_memory_size(uint32_t size)
{
    return offsets_for(size).end;
}

void vmi_board_init(struct vmi_board *board, const struct vmi_board_ops *ops, void *memory,
                    uint32_t rank, uint32_t size)
{
    struct offsets at = offsets_for(size);
    char *base = memory;
    *board = (struct vmi_board){
        .ops = ops,
        .rank = rank,
        .size = size,
        .pin_capacity = pin_stride(size) - sizeof(uint64_t),
        .cell_size = vmi_board_cell_size(size),
        .workspace = vmi_allocate(VMI_BOARD_CELLS_BYTES),
        .pins = base,
        .cells = base + at.cells,
        .sheets = base + at.sheets,
        .desks = (void *) (base + at.desks),
        .watchers = (void *) (base + at.watchers),
        .watcher_words = watcher_words(size),
        .watcher_stride = (uint32_t) (watchers_size(size) / sizeof(uint64_t)),
        .all_reached = 1,
    };
}

void vmi_board_free(struct vmi_board *board)
{
    free(board->workspace);
    board->workspace = NULL;
}

static _Atomic uint64_t *watchers_of(const struct vmi_board *board, uint32_t rank)
{
    return board->watchers + (size_t) rank * board->watcher_stride;
}

static inline void announce(struct vmi_board *board, _Atomic uint64_t *counter, uint64_t value)
{
    atomic_store_explicit(counter, value, memory_order_release);
    /* Pairs with the barrier of a rank that has asked to be woken. */
    atomic_signal_fence(memory_order_seq_cst);
    const _Atomic uint64_t *watchers = watchers_of(board, board->rank);
    for (uint32_t word = 0; word < board->watcher_words; word++)
        for (uint64_t bits = atomic_load_explicit(&watchers[word], memory_order_relaxed);
             VMI_UNLIKELY(bits); bits &= bits - 1)
            board->ops->wake(board, word * WORD_BITS + (uint32_t) __builtin_ctzll(bits));
}

/* Acquires what the release in announce published. */
static inline bool has_reached(const _Atomic uint64_t *counter, uint64_t value)
{
    return atomic_load_explicit(counter, memory_order_acquire) >= value;
}

bool vmi_board_has_news(const struct vmi_board *board)
{
    return has_reached(board->awaited.counter, board->awaited.value);
}

static void toggle_asking(struct vmi_board *board)
{
    atomic_fetch_xor(&watchers_of(board, board->awaited.rank)[board->rank / WORD_BITS],
                     UINT64_C(1) << board->rank % WORD_BITS);
    board->awaited.asked = !board->awaited.asked;
}

void vmi_board_ask_to_be_woken(struct vmi_board *board)
{
    if (!board->awaited.asked)
        toggle_asking(board);
}

VMI_NOINLINE static void wait_long(struct vmi_board *board, uint32_t rank,
                                   const _Atomic uint64_t *counter, uint64_t value)
{
    board->awaited.counter = counter;
    board->awaited.value = value;
    board->awaited.rank = rank;
    board->ops->wait(board);
    if (board->awaited.asked)
        toggle_asking(board);
}

static inline void await(struct vmi_board *board, uint32_t rank, const _Atomic uint64_t *counter,
                         uint64_t value)
{
    for (unsigned look = 0; !has_reached(counter, value); look++)
        if (look == QUICK_LOOKS)
            wait_long(board, rank, counter, value);
}

static inline _Atomic uint64_t *arrival_of(const struct vmi_board *board, uint32_t rank)
{
    return (void *) (vmi_board_pin_at(board, rank, board->meetings) + board->pin_capacity);
}

static inline void pause_briefly(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Each look takes the line from the other rank, which may be about to write it. */
static inline void look_seldom(const _Atomic uint64_t *counter, uint64_t value)
{
    for (unsigned look = 0; look < SPACED_LOOKS && !has_reached(counter, value); look++)
        for (unsigned pause = 0; pause < PAUSES_BETWEEN_LOOKS; pause++)
            pause_briefly();
}

void vmi_board_meet(struct vmi_board *board)
{
    board->meetings++;
    announce(board, arrival_of(board, board->rank), board->meetings);
    if (board->size == 2)
        look_seldom(arrival_of(board, 1 - board->rank), board->meetings);
    for (uint32_t rank = 0; rank < board->size; rank++)
        if (rank != board->rank)
            await(board, rank, arrival_of(board, rank), board->meetings);
}

void vmi_board_begin_notes(struct vmi_board *board)
{
    if (++board->notes % (RING_SHEETS / 2) == 0)
        announce(board, &board->desks[board->rank].reached, board->notes);
}

static inline struct note *note_of(const struct vmi_board *board, uint32_t rank, uint64_t number)
{
    return &board->desks[rank].ring[number % RING_NOTES];
}

static inline bool needs_sheet(uint64_t length)
{
    return length > offsetof(struct note, length);
}

static inline char *bytes_of_note(const struct vmi_board *board, uint32_t rank, uint64_t length)
{
    size_t sheet = (size_t) rank * RING_SHEETS + board->notes % RING_SHEETS;
    return needs_sheet(length) ? board->sheets + sheet * VMI_BOARD_NOTE_BYTES
                               : note_of(board, rank, board->notes)->bytes;
}

static void await_readers(struct vmi_board *board, uint64_t number)
{
    board->all_reached = UINT64_MAX;
    for (uint32_t rank = 0; rank < board->size; rank++) {
        const _Atomic uint64_t *counter = &board->desks[rank].reached;
        await(board, rank, counter, number);
        uint64_t reached = atomic_load_explicit(counter, memory_order_acquire);
        board->all_reached = VMI_MIN(board->all_reached, reached);
    }
}

static inline void claim_line(const void *line)
{
#if defined(__x86_64__)
    __asm__("prefetchw %0" : : "m"(*(const char *) line));
#else
    __builtin_prefetch(line, 1);
#endif
}

char *vmi_board_own_note(struct vmi_board *board, uint64_t length)
{
    uint64_t ring = needs_sheet(length) ? RING_SHEETS : RING_NOTES;
    if (board->notes >= board->all_reached + ring)
        await_readers(board, board->notes - ring + 1);
    return bytes_of_note(board, board->rank, length);
}

void vmi_board_post_note(struct vmi_board *board, uint64_t length)
{
    struct note *note = note_of(board, board->rank, board->notes);
    note->length = length;
    announce(board, &note->number, board->notes);
    claim_line(note_of(board, board->rank, board->notes + NOTES_AHEAD));
}

const char *vmi_board_note(struct vmi_board *board, uint32_t rank, uint64_t length)
{
    const struct note *note = note_of(board, rank, board->notes);
    /* Only a writer that is ahead has no more use for the next lines. */
    if (has_reached(&note->number, board->notes))
        __builtin_prefetch(note_of(board, rank, board->notes + NOTES_AHEAD));
    else
        await(board, rank, &note->number, board->notes);
    if (VMI_UNLIKELY(note->length != length))
        board->misfit = note->length;
    return bytes_of_note(board, rank, length);
}
