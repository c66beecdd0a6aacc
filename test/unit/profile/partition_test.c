#include "profile/partition.h"

#include "../unit.h"
#include "util/base.h"
#include "util/memory.h"

#include <stdlib.h>

enum { RANK_LIMIT = 4096, EDGE_LIMIT = 40000, PART_LIMIT = 6 };

static unsigned short seed[3] = {1, 2, 3};
static struct vmi_edge edges[EDGE_LIMIT];
static size_t edge_count;
static uint32_t part_of[RANK_LIMIT];

static uint32_t below(uint32_t limit)
{
    return (uint32_t) (erand48(seed) * limit);
}

static void add_edge(uint32_t sender, uint32_t receiver, uint64_t bytes)
{
    assert_true(edge_count < EDGE_LIMIT);
    edges[edge_count++] = (struct vmi_edge){sender, receiver, bytes};
}

static void shuffle(uint32_t *ranks, uint32_t size)
{
    for (uint32_t rank = 0; rank < size; rank++) {
        uint32_t other = below(rank + 1);
        ranks[rank] = ranks[other];
        ranks[other] = rank;
    }
}

static uint64_t cut_of(const uint32_t *parts)
{
    uint64_t cut = 0;
    for (size_t i = 0; i < edge_count; i++)
        cut += parts[edges[i].sender] != parts[edges[i].receiver] ? edges[i].bytes : 0;
    return cut;
}

/* Checks what holds for every graph, and returns the cut. */
static uint64_t partition(uint32_t size, struct vmi_parts parts)
{
    struct vmi_graph graph;
    vmi_graph_build(&graph, size, edges, edge_count);
    vmi_partition_in_blocks(&parts, part_of);
    uint64_t block_cut = cut_of(part_of), cut = vmi_partition(&graph, &parts, part_of);
    vmi_graph_free(&graph);
    assert_int_equal(cut, cut_of(part_of));
    assert_true(cut <= block_cut);
    assert_true(!parts.first_holds_zero || part_of[0] == 0);
    for (uint32_t part = 0; part < parts.count; part++) {
        uint32_t members = 0;
        for (uint32_t rank = 0; rank < size; rank++)
            members += part_of[rank] == part;
        assert_int_equal(members, parts.sizes[part]);
    }
    return cut;
}

static uint32_t draw_sizes(uint32_t *sizes, uint32_t count, uint32_t least, uint32_t most)
{
    uint32_t total = 0;
    for (uint32_t part = 0; part < count; part++)
        total += sizes[part] = least + below(most - least + 1);
    return total;
}

static void sizes_are_exact_and_blocks_are_never_better(void **state VMI_UNUSED)
{
    for (int round = 0; round < 150; round++) {
        uint32_t sizes[PART_LIMIT], count = 1 + below(PART_LIMIT);
        uint32_t size = draw_sizes(sizes, count, 1, 1 + below(20));
        edge_count = 0;
        for (uint32_t i = below(4 * size); i > 0; i--)
            add_edge(round % 5 ? below(size) : 0, below(size), (uint64_t) below(9) << below(45));
        partition(size, (struct vmi_parts){sizes, count, round % 2});
    }
}

/* Each group is a ring with chords, all heavier than everything between groups together. */
static void plant(const uint32_t *sizes, uint32_t count, uint32_t size, uint32_t *planted)
{
    uint32_t ranks[RANK_LIMIT] = {0};
    shuffle(ranks, size);
    edge_count = 0;
    for (uint32_t part = 0, *group = ranks; part < count; group += sizes[part++])
        for (uint32_t i = 0; i < sizes[part]; i++) {
            planted[group[i]] = part;
            add_edge(group[i], group[(i + 1) % sizes[part]], 1000000 + below(1000000));
            add_edge(group[i], group[below(sizes[part])], 1000000);
        }
    for (uint32_t i = 0; i < size; i++) {
        /* As arguments, these would be drawn in another order on another processor. */
        uint32_t weight = 1 + below(100), to = below(size), from = below(size);
        add_edge(from, to, weight);
    }
}

static void planted_groups_are_found(void **state VMI_UNUSED)
{
    for (uint32_t round = 0; round < 90; round++) {
        uint32_t sizes[PART_LIMIT], planted[RANK_LIMIT], count = 2 + below(PART_LIMIT - 1);
        uint32_t most = round < 84 ? 2 + below(30) : 300;
        uint32_t size = draw_sizes(sizes, count, round % 3 ? 2 : most, most);
        plant(sizes, count, size, planted);
        assert_int_equal(partition(size, (struct vmi_parts){sizes, count, false}), cut_of(planted));
    }
}

static void two_small_groups_are_not_taken_for_a_large_one(void **state VMI_UNUSED)
{
    const uint32_t sizes[] = {8, 4, 4};
    for (int round = 0; round < 20; round++) {
        uint32_t planted[RANK_LIMIT];
        plant(sizes, 3, 16, planted);
        assert_int_equal(partition(16, (struct vmi_parts){sizes, 3, false}), cut_of(planted));
    }
}

static void small_graphs_match_an_exhaustive_search(void **state VMI_UNUSED)
{
    enum { SIZE = 10 };
    for (int round = 0; round < 60; round++) {
        uint32_t sizes[2] = {1 + below(SIZE - 1)}, sides[SIZE];
        sizes[1] = SIZE - sizes[0];
        bool pinned = round % 2;
        edge_count = 0;
        for (int i = 0; i < 25; i++)
            add_edge(below(SIZE), below(SIZE), 1 + below(1000));
        uint64_t best = UINT64_MAX;
        for (unsigned set = 0; set < 1U << SIZE; set += 1 + pinned) {
            for (uint32_t rank = 0; rank < SIZE; rank++)
                sides[rank] = set >> rank & 1;
            if ((uint32_t) __builtin_popcount(set) == sizes[1])
                best = VMI_MIN(best, cut_of(sides));
        }
        assert_int_equal(partition(SIZE, (struct vmi_parts){sizes, 2, pinned}), best);
    }
}

static void shuffled_stencil_is_cut_across_its_narrowest_face(void **state VMI_UNUSED)
{
    enum { SIDE = 8, LENGTH = 32, FACE = SIDE * SIDE, SIZE = FACE * LENGTH };
    uint32_t ranks[SIZE] = {0};
    shuffle(ranks, SIZE);
    edge_count = 0;
    for (uint32_t cell = 0; cell < SIZE; cell++)
        for (uint32_t step = 1; step <= FACE; step *= SIDE)
            if (step == FACE ? cell + FACE < SIZE : cell / step % SIDE + 1 < SIDE)
                add_edge(ranks[cell], ranks[cell + step], 1);
    const uint32_t halves[] = {SIZE / 2, SIZE / 2}, unequal[] = {SIZE / 4, SIZE / 8, SIZE / 8 * 5};
    assert_int_equal(partition(SIZE, (struct vmi_parts){halves, 2, true}), FACE);
    assert_int_equal(partition(SIZE, (struct vmi_parts){unequal, 3, false}), 2 * FACE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_exact_and_blocks_are_never_better),
        cmocka_unit_test(planted_groups_are_found),
        cmocka_unit_test(two_small_groups_are_not_taken_for_a_large_one),
        cmocka_unit_test(small_graphs_match_an_exhaustive_search),
        cmocka_unit_test(shuffled_stencil_is_cut_across_its_narrowest_face),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
