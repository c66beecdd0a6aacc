/* The board, with a thread for each rank. They really sleep, so a lost wake-up would hang. */
#include "../unit.h"

#include "coll/board.h"
#include "simulator.h"
#include "util/base.h"
#include "util/memory.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_RANKS = 7 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t woken = PTHREAD_COND_INITIALIZER;

static void sleep_until_full(struct vmi_board *board)
{
    pthread_mutex_lock(&lock);
    while (!vmi_board_is_full(board))
        pthread_cond_wait(&woken, &lock);
    pthread_mutex_unlock(&lock);
}

static void wake_all(struct vmi_board *board VMI_UNUSED)
{
    pthread_mutex_lock(&lock);
    pthread_cond_broadcast(&woken);
    pthread_mutex_unlock(&lock);
}

static const struct vmi_board_ops ops = {sleep_until_full, wake_all};

struct rank {
    pthread_t thread;
    struct vmi_board board;
    struct rank_data *data;
    const struct scenario *scenario;
    struct symbol_reducer reducer;
};

static void *take_part(void *argument)
{
    struct rank *rank = argument;
    const struct rank_data *data = rank->data;
    const struct vmi_coll_stream_ops *scattering =
        rank->scenario->scattered ? &scattered_ops : NULL;
    struct vmi_coll_stream input = {(char *) data->input, scattering};
    struct vmi_coll_stream output = {(char *) data->output, scattering};
    struct vmi_board_reduction reduction = {&input, data->output_symbols ? &output : NULL,
                                            &rank->reducer.base, data->call.size,
                                            data->call.element};
    for (int repeat = 0; repeat < (rank->scenario->in_place ? 1 : 3); repeat++) {
        if (data->call.collective == VMI_ALLGATHER)
            vmi_board_allgather(&rank->board, &input, 0, &output, data->call.size);
        else
            vmi_board_reduce(&rank->board, &reduction);
        if (repeat == 1)
            vmi_board_barrier(&rank->board);
    }
    return NULL;
}

/* Returns the digest of the last rank's output. */
static uint64_t run_on_board(const struct scenario *scenario)
{
    struct rank ranks[MOST_RANKS];
    struct rank_data data[MOST_RANKS];
    void *memory = vmi_allocate_zeroed(1, vmi_board_memory_size(scenario->ranks));
    for (uint32_t i = 0; i < scenario->ranks; i++) {
        rank_data_init(&data[i], scenario, i);
        ranks[i] = (struct rank){
            .data = &data[i], .scenario = scenario, .reducer = symbol_reducer(scenario)};
        vmi_board_init(&ranks[i].board, &ops, memory, i, scenario->ranks);
        assert_int_equal(pthread_create(&ranks[i].thread, NULL, take_part, &ranks[i]), 0);
    }
    for (uint32_t i = 0; i < scenario->ranks; i++)
        pthread_join(ranks[i].thread, NULL);
    assert_true(results_are_right(scenario, data));
    uint64_t digest = output_digest(&data[scenario->ranks - 1]);
    for (uint32_t i = 0; i < scenario->ranks; i++) {
        assert_false(ranks[i].reducer.divided_an_element);
        vmi_board_free(&ranks[i].board);
        rank_data_free(&data[i]);
    }
    free(memory);
    return digest;
}

static const struct vmi_place one_host[MOST_RANKS];
static const uint64_t lengths[] = {1, 2, 7, 8, 300, 1025, 16384, 40001};

static void reductions_keep_rank_order_at_every_size(void **state VMI_UNUSED)
{
    uint64_t random = 1;
    for (uint32_t ranks = 2; ranks <= MOST_RANKS; ranks++)
        for (size_t i = 0; i < VMI_COUNT_OF(lengths); i++) {
            uint64_t draw = random_next(&random), element = draw % 2 ? 1 : 3;
            run_on_board(&(struct scenario){
                .ranks = ranks,
                .collective = draw / 2 % 3 ? VMI_ALLREDUCE : VMI_REDUCE,
                .root = (uint32_t) (draw / 32 % ranks),
                .symbols = lengths[i] * element,
                .element = element,
                .in_place = draw / 8 % 2,
                .scattered = draw / 16 % 2,
                .operation = OPERATION_COMPOSE,
            });
        }
}

static void an_element_as_wide_as_allowed_is_reduced_whole(void **state VMI_UNUSED)
{
    uint64_t element = 1;
    while (vmi_board_can_reduce(MOST_RANKS, (element + 1) * SYMBOL))
        element++;
    for (uint64_t count = 1; count <= 9; count += 8)
        run_on_board(&(struct scenario){.ranks = MOST_RANKS,
                                        .collective = VMI_ALLREDUCE,
                                        .symbols = count * element,
                                        .element = element,
                                        .scattered = true});
}

static void the_board_and_the_plans_give_the_same_bits(void **state VMI_UNUSED)
{
    for (uint32_t ranks = 2; ranks <= MOST_RANKS; ranks++)
        for (size_t i = 0; i < VMI_COUNT_OF(lengths); i++) {
            struct scenario scenario = {one_host,
                                        ranks,
                                        &vmi_plan_defaults,
                                        VMI_ALLREDUCE,
                                        .symbols = lengths[i],
                                        .operation = OPERATION_ROUNDING};
            assert_int_equal(run_on_board(&scenario), simulate(&scenario).digest);
        }
}

static void allgather_gives_every_rank_every_block(void **state VMI_UNUSED)
{
    for (uint32_t ranks = 2; ranks <= MOST_RANKS; ranks++)
        for (size_t i = 0; vmi_board_can_gather(ranks, lengths[i] * SYMBOL); i++)
            run_on_board(&(struct scenario){
                .ranks = ranks, .collective = VMI_ALLGATHER, .symbols = lengths[i]});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reductions_keep_rank_order_at_every_size),
        cmocka_unit_test(an_element_as_wide_as_allowed_is_reduced_whole),
        cmocka_unit_test(the_board_and_the_plans_give_the_same_bits),
        cmocka_unit_test(allgather_gives_every_rank_every_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
