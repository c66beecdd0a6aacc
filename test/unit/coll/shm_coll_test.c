/* The shared area, with a thread for each rank. They really sleep, so a lost wake-up would hang. */
#include "../unit.h"

#include "coll/shared/calls.h"
#include "simulator.h"
#include "util/base.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The last has a tree of two levels. */
static const uint32_t sizes[] = {2, 3, 4, 5, 6, 7, 11};
enum { MOST_RANKS = 11 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t woken[MOST_RANKS];

static void sleep_until_news(struct vmi_shm_coll *area)
{
    vmi_shm_coll_ask_to_be_woken(area);
    assert_int_equal(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0), 0);
    pthread_mutex_lock(&lock);
    while (!vmi_shm_coll_has_news(area))
        pthread_cond_wait(&woken[area->rank], &lock);
    pthread_mutex_unlock(&lock);
}

static void wake(struct vmi_shm_coll *area VMI_UNUSED, uint32_t rank)
{
    pthread_mutex_lock(&lock);
    pthread_cond_signal(&woken[rank]);
    pthread_mutex_unlock(&lock);
}

static const struct vmi_shm_coll_ops ops = {sleep_until_news, wake};

struct rank {
    pthread_t thread;
    struct vmi_shm_coll area;
    struct rank_data *data;
    const struct scenario *scenario;
    struct symbol_reducer reducer;
    bool took_part;
};

static void *take_part(void *argument)
{
    struct rank *rank = argument;
    const struct rank_data *data = rank->data;
    const struct vmi_coll_stream_ops *scattering =
        rank->scenario->scattered ? &scattered_ops : NULL;
    struct vmi_coll_stream input = {(char *) data->input, scattering};
    struct vmi_coll_stream output = {(char *) data->output, scattering};
    vmi_shm_coll_method *method = vmi_shm_coll_method_for(&data->call, rank->area.size);
    /* Small calls go round the ring of slots. */
    int repeats = rank->scenario->in_place ? 1 : rank->scenario->symbols < 10 ? 140 : 3;
    for (int repeat = 0; method && repeat < repeats; repeat++) {
        method(&(struct vmi_shm_coll_call){&rank->area, &data->call, &input, &output,
                                           &rank->reducer.base});
        if (repeat == 1)
            vmi_shm_coll_meet(&rank->area);
    }
    rank->took_part = method != NULL;
    return NULL;
}

/* False if the call does not suit a shared area. The digest is of the last rank's output. */
static bool run_on_area(const struct scenario *scenario, uint64_t *digest)
{
    struct rank ranks[MOST_RANKS];
    struct rank_data data[MOST_RANKS];
    size_t size = vmi_shm_coll_memory_size(scenario->ranks);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    for (uint32_t i = 0; i < scenario->ranks; i++) {
        rank_data_init(&data[i], scenario, i);
        ranks[i] = (struct rank){
            .data = &data[i], .scenario = scenario, .reducer = symbol_reducer(scenario)};
        vmi_shm_coll_init(&ranks[i].area, &ops, memory, NULL, i, scenario->ranks);
        /* So that readers spoil slots on any processor, even under the feet of another reader. */
        ranks[i].area.distance.is_near = true;
        assert_int_equal(pthread_create(&ranks[i].thread, NULL, take_part, &ranks[i]), 0);
    }
    for (uint32_t i = 0; i < scenario->ranks; i++)
        pthread_join(ranks[i].thread, NULL);
    assert_true(!ranks[0].took_part || results_are_right(scenario, data));
    *digest = output_digest(&data[scenario->ranks - 1]);
    for (uint32_t i = 0; i < scenario->ranks; i++) {
        assert_int_equal(ranks[i].took_part, ranks[0].took_part);
        assert_int_equal(ranks[i].area.misfit, 0);
        assert_false(ranks[i].reducer.divided_an_element);
        vmi_shm_coll_free(&ranks[i].area);
        rank_data_free(&data[i]);
    }
    munmap(memory, size);
    return ranks[0].took_part;
}

static const struct vmi_place one_host[MOST_RANKS];
static const uint64_t lengths[] = {1, 2, 7, 8, 300, 1025, 16384, 40001};

static void every_call_is_right_and_keeps_rank_order(void **state VMI_UNUSED)
{
    uint64_t random = 1, digest;
    for (enum vmi_collective collective = VMI_BCAST; collective <= VMI_ALLTOALL; collective++)
        for (size_t size = 0; size < VMI_COUNT_OF(sizes); size++)
            for (size_t i = 0; i < VMI_COUNT_OF(lengths); i++) {
                uint32_t ranks = sizes[size];
                uint64_t draw = random_next(&random), element = draw % 2 ? 1 : 3;
                struct scenario scenario = {
                    .ranks = ranks,
                    .collective = collective,
                    .root = (uint32_t) (draw / 32 % ranks),
                    .symbols = lengths[i] * element,
                    .element = element,
                    .in_place = draw / 8 % 2,
                    .scattered = draw / 16 % 2,
                    .operation = OPERATION_COMPOSE,
                };
                assert_true(run_on_area(&scenario, &digest) || lengths[i] >= 300);
            }
}

static void an_element_as_wide_as_allowed_is_reduced_whole(void **state VMI_UNUSED)
{
    uint64_t widest = vmi_shm_coll_cell_size(MOST_RANKS) / 2 / SYMBOL, digest;
    for (uint64_t element = widest; element <= widest + 1; element++)
        for (uint64_t count = 1; count <= 9; count += 8) {
            struct scenario scenario = {.ranks = MOST_RANKS,
                                        .collective = VMI_ALLREDUCE,
                                        .symbols = count * element,
                                        .element = element,
                                        .scattered = true};
            assert_int_equal(run_on_area(&scenario, &digest), element == widest);
        }
}

static void the_area_and_the_plans_give_the_same_bits(void **state VMI_UNUSED)
{
    for (uint32_t ranks = 2; ranks <= MOST_RANKS; ranks++)
        for (size_t i = 0; i < VMI_COUNT_OF(lengths); i++) {
            struct scenario scenario = {one_host,
                                        ranks,
                                        &vmi_plan_defaults,
                                        VMI_ALLREDUCE,
                                        .symbols = lengths[i],
                                        .operation = OPERATION_ROUNDING};
            uint64_t digest;
            assert_true(run_on_area(&scenario, &digest));
            assert_int_equal(digest, simulate(&scenario).digest);
        }
}

static void the_area_and_the_plans_group_a_scan_alike(void **state VMI_UNUSED)
{
    for (uint32_t ranks = 2; ranks <= MOST_RANKS; ranks++)
        for (enum vmi_collective collective = VMI_SCAN; collective <= VMI_EXSCAN; collective++) {
            struct scenario scenario = {one_host,   ranks,        &vmi_plan_defaults,
                                        collective, .symbols = 9, .operation = OPERATION_ROUNDING};
            uint64_t digest;
            assert_true(run_on_area(&scenario, &digest));
            assert_int_equal(digest, simulate(&scenario).digest);
        }
}

int main(void)
{
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) != 0)
        return 1;
    for (int rank = 0; rank < MOST_RANKS; rank++)
        pthread_cond_init(&woken[rank], NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_call_is_right_and_keeps_rank_order),
        cmocka_unit_test(an_element_as_wide_as_allowed_is_reduced_whole),
        cmocka_unit_test(the_area_and_the_plans_give_the_same_bits),
        cmocka_unit_test(the_area_and_the_plans_group_a_scan_alike),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
