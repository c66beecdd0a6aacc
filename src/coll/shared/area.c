/* Each rank has two pins, for odd and even meetings. The others read one before they come to the
 * next meeting, so it is free for the one after. Slots go round a ring, and each rank says now and
 * then how far it has read. */
#include "coll/shared/area.h"

#include "util/memory.h"

#include <stdlib.h>

enum { RING_SLOTS = 128, RING_SHEETS = 8, PAGE = 4096, WORD_BITS = 64, QUICK_LOOKS = 256 };
enum { SPACED_LOOKS = 8, PAUSES_BETWEEN_LOOKS = 4, SLOTS_AHEAD = 4 };

#define SLOT_FAILED (UINT64_C(1) << 63)
#define SLOT_ASKS_TAKE_OVER (UINT64_C(1) << 62)

/* Longer data lies on a sheet. */
struct slot {
    char bytes[VMI_CACHE_LINE - 2 * sizeof(uint64_t)];
    uint64_t length; /* and the flags above */
    _Atomic uint64_t number;
};

struct vmi_shm_coll_desk {
    struct slot ring[RING_SLOTS];
    /* The rank is done with every slot before this one. Processors fetch lines in pairs. */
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

size_t vmi_shm_coll_cell_size(uint32_t size)
{
    size_t pair = 2 * (size_t) VMI_CACHE_LINE;
    return VMI_SHM_COLL_CELLS_BYTES / size / pair * pair;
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
    at.sheets = at.desks + VMI_ROUND_UP(sizeof(struct vmi_shm_coll_desk) * size, PAGE);
    at.cells = at.sheets + (size_t) size * RING_SHEETS * VMI_SHM_COLL_SLOT_BYTES;
    at.end = at.cells + (size_t) size * VMI_SHM_COLL_CELLS_BYTES;
    return at;
}

size_t vmi_shm_coll_memory_size(uint32_t size)
{
    return offsets_for(size).end;
}

void vmi_shm_coll_init(struct vmi_shm_coll *area, const struct vmi_shm_coll_ops *ops, void *memory,
                       const struct vmi_seat *seats, uint32_t rank, uint32_t size)
{
    struct offsets at = offsets_for(size);
    char *base = memory;
    *area = (struct vmi_shm_coll){
        .ops = ops,
        .rank = rank,
        .size = size,
        .pin_capacity = pin_stride(size) - sizeof(uint64_t),
        .cell_size = vmi_shm_coll_cell_size(size),
        .workspace = vmi_allocate(VMI_SHM_COLL_CELLS_BYTES),
        .pins = base,
        .cells = base + at.cells,
        .sheets = base + at.sheets,
        .desks = (void *) (base + at.desks),
        .watchers = (void *) (base + at.watchers),
        .watcher_words = watcher_words(size),
        .watcher_stride = (uint32_t) (watchers_size(size) / sizeof(uint64_t)),
        .all_reached = 1,
        .last_for_rank = vmi_allocate_zeroed(size, sizeof(uint64_t)),
    };
    vmi_groups_init(&area->groups, seats, rank, size);
}

void vmi_shm_coll_free(struct vmi_shm_coll *area)
{
    free(area->workspace);
    free(area->staging);
    free(area->last_for_rank);
    vmi_groups_free(&area->groups);
    *area = (struct vmi_shm_coll){0};
}

static _Atomic uint64_t *watchers_of(const struct vmi_shm_coll *area, uint32_t rank)
{
    return area->watchers + (size_t) rank * area->watcher_stride;
}

static inline void announce(struct vmi_shm_coll *area, _Atomic uint64_t *counter, uint64_t value)
{
    atomic_store_explicit(counter, value, memory_order_release);
    /* Pairs with the barrier of a rank that has asked to be woken. */
    atomic_signal_fence(memory_order_seq_cst);
    const _Atomic uint64_t *watchers = watchers_of(area, area->rank);
    for (uint32_t word = 0; word < area->watcher_words; word++)
        for (uint64_t bits = atomic_load_explicit(&watchers[word], memory_order_relaxed);
             VMI_UNLIKELY(bits); bits &= bits - 1)
            area->ops->wake(area, word * WORD_BITS + (uint32_t) __builtin_ctzll(bits));
}

/* Acquires what the release in announce published. */
static inline bool has_reached(const _Atomic uint64_t *counter, uint64_t value)
{
    return atomic_load_explicit(counter, memory_order_acquire) >= value;
}

bool vmi_shm_coll_has_news(const struct vmi_shm_coll *area)
{
    return has_reached(area->awaited.counter, area->awaited.value);
}

static void toggle_asking(struct vmi_shm_coll *area)
{
    atomic_fetch_xor(&watchers_of(area, area->awaited.rank)[area->rank / WORD_BITS],
                     UINT64_C(1) << area->rank % WORD_BITS);
    area->awaited.asked = !area->awaited.asked;
}

void vmi_shm_coll_ask_to_be_woken(struct vmi_shm_coll *area)
{
    if (!area->awaited.asked)
        toggle_asking(area);
}

VMI_NOINLINE static void wait_long(struct vmi_shm_coll *area, uint32_t rank,
                                   const _Atomic uint64_t *counter, uint64_t value)
{
    area->awaited.counter = counter;
    area->awaited.value = value;
    area->awaited.rank = rank;
    area->ops->wait(area);
    if (area->awaited.asked)
        toggle_asking(area);
}

static inline void await(struct vmi_shm_coll *area, uint32_t rank, const _Atomic uint64_t *counter,
                         uint64_t value)
{
    for (unsigned look = 0; !has_reached(counter, value); look++)
        if (look == QUICK_LOOKS)
            wait_long(area, rank, counter, value);
}

static inline _Atomic uint64_t *arrival_of(const struct vmi_shm_coll *area, uint32_t rank)
{
    return (void *) (vmi_shm_coll_pin_at(area, rank, area->meetings) + area->pin_capacity);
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

void vmi_shm_coll_meet(struct vmi_shm_coll *area)
{
    area->meetings++;
    announce(area, arrival_of(area, area->rank), area->meetings);
    if (area->size == 2)
        look_seldom(arrival_of(area, 1 - area->rank), area->meetings);
    for (uint32_t rank = 0; rank < area->size; rank++)
        if (rank != area->rank)
            await(area, rank, arrival_of(area, rank), area->meetings);
}

void vmi_shm_coll_begin_slots(struct vmi_shm_coll *area)
{
    if (++area->slots % (RING_SHEETS / 2) == 0)
        announce(area, &area->desks[area->rank].reached, area->slots);
}

static inline struct slot *slot_of(const struct vmi_shm_coll *area, uint32_t rank, uint64_t number)
{
    return &area->desks[rank].ring[number % RING_SLOTS];
}

static inline bool needs_sheet(uint64_t length)
{
    return length > offsetof(struct slot, length);
}

static inline char *bytes_of_slot(const struct vmi_shm_coll *area, uint32_t rank, uint64_t length)
{
    size_t sheet = (size_t) rank * RING_SHEETS + area->slots % RING_SHEETS;
    return needs_sheet(length) ? area->sheets + sheet * VMI_SHM_COLL_SLOT_BYTES
                               : slot_of(area, rank, area->slots)->bytes;
}

static void await_readers(struct vmi_shm_coll *area, uint64_t number)
{
    uint64_t least = area->slots;
    for (uint32_t rank = 0; rank < area->size; rank++) {
        uint64_t last = VMI_MAX(area->last_for_rank[rank], area->last_for_all);
        if (rank == area->rank || last < area->all_reached)
            continue;
        const _Atomic uint64_t *counter = &area->desks[rank].reached;
        await(area, rank, counter, VMI_MIN(number, last + 1));
        uint64_t reached = atomic_load_explicit(counter, memory_order_acquire);
        if (reached <= last)
            least = VMI_MIN(least, reached);
    }
    area->all_reached = least;
}

static inline void claim_line(const void *line)
{
#if defined(__x86_64__)
    __asm__("prefetchw %0" : : "m"(*(const char *) line));
#else
    __builtin_prefetch(line, 1);
#endif
}

char *vmi_shm_coll_own_slot(struct vmi_shm_coll *area, uint64_t length)
{
    uint64_t ring = needs_sheet(length) ? RING_SHEETS : RING_SLOTS;
    if (area->slots >= area->all_reached + ring)
        await_readers(area, area->slots - ring + 1);
    return bytes_of_slot(area, area->rank, length);
}

void vmi_shm_coll_post_slot(struct vmi_shm_coll *area, uint64_t length)
{
    struct slot *slot = slot_of(area, area->rank, area->slots);
    slot->length = length | (area->has_failed ? SLOT_FAILED : 0) |
                   (vmi_distance_asks_take_over(&area->distance, length) ? SLOT_ASKS_TAKE_OVER : 0);
    announce(area, &slot->number, area->slots);
    claim_line(slot_of(area, area->rank, area->slots + SLOTS_AHEAD));
}

VMI_NOINLINE static void note_failure(struct vmi_shm_coll *area, const struct slot *slot)
{
    if (!(slot->length & SLOT_FAILED))
        area->misfit = slot->length & ~SLOT_ASKS_TAKE_OVER;
    area->has_failed = true;
}

const char *vmi_shm_coll_slot(struct vmi_shm_coll *area, uint32_t rank, uint64_t length)
{
    const struct slot *slot = slot_of(area, rank, area->slots);
    await(area, rank, &slot->number, area->slots);
    if (VMI_UNLIKELY((slot->length & ~SLOT_ASKS_TAKE_OVER) != length))
        note_failure(area, slot);
    return bytes_of_slot(area, rank, length);
}

void vmi_shm_coll_take_over(struct vmi_shm_coll *area, uint32_t rank, uint64_t length,
                            uint64_t part_offset, uint64_t part_length)
{
    /* A rank that is wrong about the length would spoil the part of another. */
    if (slot_of(area, rank, area->slots)->length == (length | SLOT_ASKS_TAKE_OVER))
        vmi_distance_take_over(bytes_of_slot(area, rank, length) + part_offset, part_length);
}
