/* The registration cache, against the real kernel's notices. Pinning is only counted here; the
 * Soft-RoCE tests check the bytes that an adapter then sends. */
#include "../unit.h"

#include "netmod/device/registration/cache.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define BLOCK (64 * VMI_KIB)
#define BLOCKS 16
#define LIMIT (4 * BLOCK)

static struct {
    struct vmi_cache *cache;
    struct vmi_counters counters;
    char *memory;
    size_t pinned, pinning_limit;
    bool read_only;
    enum vmi_access last_access;
} bed;

static void *pin(VMI_UNUSED void *context, VMI_UNUSED void *memory, size_t size,
                 enum vmi_access access)
{
    errno = bed.pinned + size > bed.pinning_limit       ? ENOMEM
            : bed.read_only && access > VMI_ACCESS_READ ? EFAULT
                                                        : 0;
    size_t *handle = errno == 0 ? malloc(sizeof *handle) : NULL;
    if (handle) {
        bed.pinned += *handle = size;
        bed.last_access = access;
    }
    return handle;
}

static void unpin(VMI_UNUSED void *context, void *handle)
{
    bed.pinned -= *(size_t *) handle;
    free(handle);
}

static char *map(void *address, size_t size, int flags)
{
    char *memory = mmap(address, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    return memory;
}

static int set_up(VMI_UNUSED void **state)
{
    memset(&bed, 0, sizeof bed);
    bed.pinning_limit = SIZE_MAX;
    bed.cache = vmi_cache_create(&(struct vmi_registrar){NULL, pin, unpin}, LIMIT, &bed.counters);
    bed.memory = map(NULL, BLOCKS * BLOCK, MAP_PRIVATE);
    return 0;
}

static int tear_down(VMI_UNUSED void **state)
{
    vmi_cache_destroy(bed.cache);
    munmap(bed.memory, BLOCKS * BLOCK);
    return bed.pinned != 0;
}

static bool hits(void *memory, size_t size, bool remote_write)
{
    uint64_t before = bed.counters.registration_hits;
    struct vmi_registration *registration =
        vmi_cache_acquire(bed.cache, memory, size, remote_write);
    assert_non_null(registration);
    vmi_cache_release(bed.cache, registration);
    return bed.counters.registration_hits > before;
}

static bool block_hits(size_t index)
{
    return hits(bed.memory + index * BLOCK, BLOCK, false);
}

static void cache_blocks(size_t count)
{
    struct vmi_memory_watch watch;
    if (vmi_watch_start(&watch, NULL) != VMI_OK || vmi_pinning_limit() < 2 * LIMIT)
        skip();
    for (size_t i = 0; i < count; i++) {
        assert_false(block_hits(i));
        assert_true(block_hits(i));
    }
}

static void a_part_of_a_registration_hits_and_more_than_it_misses(VMI_UNUSED void **state)
{
    cache_blocks(1);
    assert_true(hits(bed.memory + 100, 1000, false));
    assert_false(hits(bed.memory + 100, BLOCK, false));
}

static void memory_that_was_only_sent_is_not_opened_to_peers(VMI_UNUSED void **state)
{
    cache_blocks(1);
    assert_int_equal(bed.last_access, VMI_ACCESS_LOCAL);
    assert_false(hits(bed.memory, BLOCK, true));
    assert_int_equal(bed.last_access, VMI_ACCESS_REMOTE_WRITE);
}

static void each_way_of_replacing_pages_drops_those_blocks_alone(VMI_UNUSED void **state)
{
    cache_blocks(3);
    char *middle = bed.memory + BLOCK;
    for (int way = 0; way < 5; way++) {
        if (way == 0)
            assert_int_equal(syscall(SYS_munmap, middle + 4096, 4096), 0);
        if (way <= 1)
            map(middle + 4096, 4096, MAP_PRIVATE | MAP_FIXED);
        if (way == 2 || way == 3)
            assert_int_equal(madvise(middle, 4096, way == 2 ? MADV_DONTNEED : MADV_FREE), 0);
        if (way == 4)
            assert_ptr_equal(mremap(map(NULL, BLOCK, MAP_PRIVATE), BLOCK, BLOCK,
                                    MREMAP_MAYMOVE | MREMAP_FIXED, middle),
                             middle);
        assert_true(block_hits(0) && block_hits(2));
        assert_false(block_hits(1));
        assert_true(block_hits(1));
    }
}

static void a_mapping_with_a_cached_part_can_still_be_moved_whole(VMI_UNUSED void **state)
{
    cache_blocks(2);
    char *elsewhere = map(NULL, BLOCKS * BLOCK, MAP_PRIVATE);
    assert_ptr_equal(mremap(bed.memory, BLOCKS * BLOCK, BLOCKS * BLOCK,
                            MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere),
                     elsewhere);
    map(bed.memory, BLOCKS * BLOCK, MAP_PRIVATE | MAP_FIXED);
    assert_false(block_hits(0));
    munmap(elsewhere, BLOCKS * BLOCK);
}

static void a_heap_that_shrinks_drops_its_top(VMI_UNUSED void **state)
{
    cache_blocks(1);
    char *top = sbrk(2 * BLOCK);
    assert_false(hits(top + BLOCK, BLOCK, false));
    assert_true(hits(top + BLOCK, BLOCK, false));
    if (sbrk(0) != top + 2 * BLOCK)
        skip(); /* malloc has grown the heap above ours */
    assert_int_equal(brk(top), 0);
    assert_int_equal(brk(top + 2 * BLOCK), 0);
    assert_false(hits(top + BLOCK, BLOCK, false));
}

static void more_changes_than_the_log_holds_drop_everything(VMI_UNUSED void **state)
{
    cache_blocks(2);
    madvise(bed.memory, BLOCK, MADV_DONTNEED);
    for (int i = 0; i < 300; i++)
        madvise(bed.memory + 5 * BLOCK, BLOCK, MADV_DONTNEED);
    assert_false(block_hits(0));
}

static void *unmap_first_block(VMI_UNUSED void *unused)
{
    munmap(bed.memory, BLOCK);
    return NULL;
}

static void an_address_taken_while_another_thread_is_still_in_munmap_misses(VMI_UNUSED void **state)
{
    cache_blocks(1);
    for (int round = 0; round < 200; round++) {
        block_hits(0);
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, unmap_first_block, NULL), 0);
        while (mmap(bed.memory, BLOCK, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED)
            sched_yield();
        assert_false(block_hits(0));
        pthread_join(thread, NULL);
    }
}

static void shared_and_read_only_memory_is_never_cached(VMI_UNUSED void **state)
{
    map(bed.memory, BLOCK, MAP_SHARED | MAP_FIXED);
    assert_false(block_hits(0) || block_hits(0));
    bed.read_only = true;
    assert_false(block_hits(2) || block_hits(2));
    assert_int_equal(bed.last_access, VMI_ACCESS_READ);
    assert_int_equal(bed.pinned, 0);
}

static void past_the_limit_the_longest_idle_goes(VMI_UNUSED void **state)
{
    cache_blocks(4);
    assert_true(block_hits(0));
    assert_false(block_hits(4));
    assert_int_equal(bed.pinned, LIMIT);
    assert_true(block_hits(0));
    assert_false(block_hits(1));
    assert_false(hits(bed.memory, 2 * LIMIT, false));
    assert_int_equal(bed.pinned, LIMIT);
}

static void a_registration_in_use_outlasts_its_entry(VMI_UNUSED void **state)
{
    cache_blocks(1);
    struct vmi_registration *held = vmi_cache_acquire(bed.cache, bed.memory, BLOCK, false);
    madvise(bed.memory, BLOCK, MADV_DONTNEED);
    assert_false(block_hits(0));
    assert_int_equal(bed.pinned, 2 * BLOCK);
    vmi_cache_release(bed.cache, held);
    assert_int_equal(bed.pinned, BLOCK);
}

static void idle_entries_make_way_when_no_more_can_be_pinned(VMI_UNUSED void **state)
{
    bed.pinning_limit = 2 * BLOCK;
    cache_blocks(3);
    assert_null(vmi_cache_acquire(bed.cache, bed.memory, 3 * BLOCK, false));
}

static void a_child_unmaps_freely_and_costs_its_parent_nothing(VMI_UNUSED void **state)
{
    cache_blocks(1);
    pid_t child = fork();
    if (child == 0)
        _exit(munmap(bed.memory, BLOCK));
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    assert_true(block_hits(0));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_part_of_a_registration_hits_and_more_than_it_misses),
        TEST(memory_that_was_only_sent_is_not_opened_to_peers),
        TEST(each_way_of_replacing_pages_drops_those_blocks_alone),
        TEST(a_mapping_with_a_cached_part_can_still_be_moved_whole),
        TEST(a_heap_that_shrinks_drops_its_top),
        TEST(more_changes_than_the_log_holds_drop_everything),
        TEST(an_address_taken_while_another_thread_is_still_in_munmap_misses),
        TEST(shared_and_read_only_memory_is_never_cached),
        TEST(past_the_limit_the_longest_idle_goes),
        TEST(a_registration_in_use_outlasts_its_entry),
        TEST(idle_entries_make_way_when_no_more_can_be_pinned),
        TEST(a_child_unmaps_freely_and_costs_its_parent_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
