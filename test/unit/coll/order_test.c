/* The order of a topology's ranks, by what it sends between sites and between hosts. */
#include "../unit.h"

#include "coll/order.h"
#include "simulator.h"
#include "util/base.h"
#include "util/memory.h"

#include <stdlib.h>

enum { MOST_RANKS = 4096 };

static struct vmi_place places[MOST_RANKS];

struct cost {
    uint64_t sites, hosts;
};

static void fill_in_blocks(uint32_t size, uint32_t per_site, uint32_t per_host)
{
    for (uint32_t rank = 0; rank < size; rank++)
        places[rank] = (struct vmi_place){rank / per_site, rank / per_host};
}

/* NULL is the original order. Any other must use each vertex once. */
static struct cost cost_of(const struct vmi_graph *graph, const uint32_t *vertex_of)
{
    uint32_t *sites = vmi_allocate_zeroed(graph->size, sizeof *sites);
    uint32_t *hosts = vmi_allocate_zeroed(graph->size, sizeof *hosts);
    for (uint32_t rank = 0; rank < graph->size; rank++) {
        uint32_t vertex = vertex_of ? vertex_of[rank] : rank;
        assert_true(vertex < graph->size && sites[vertex] == 0);
        sites[vertex] = 1 + places[rank].site;
        hosts[vertex] = places[rank].site * MOST_RANKS + places[rank].host;
    }
    struct cost cost = {vmi_graph_cut(graph, sites), vmi_graph_cut(graph, hosts)};
    free(sites);
    free(hosts);
    return cost;
}

static struct cost cost_of_grid(struct vmi_grid grid)
{
    struct vmi_graph graph;
    vmi_grid_graph(&grid, &graph);
    uint32_t *order = vmi_order_grid(&grid, places);
    struct cost cost = cost_of(&graph, order);
    free(order);
    vmi_graph_free(&graph);
    return cost;
}

static void a_grid_is_cut_where_it_is_narrowest(void **state VMI_UNUSED)
{
    fill_in_blocks(8, 4, 4);
    assert_int_equal(cost_of_grid((struct vmi_grid){2, (int[]){2, 4}, (int[]){0, 0}}).sites, 2);
    assert_int_equal(cost_of_grid((struct vmi_grid){2, (int[]){2, 4}, (int[]){1, 1}}).sites, 4);
    fill_in_blocks(24, 12, 12);
    assert_int_equal(cost_of_grid((struct vmi_grid){3, (int[]){6, 1, 4}, (int[]){1, 1, 0}}).sites,
                     6);
}

static void hosts_get_cubes_of_a_large_grid(void **state VMI_UNUSED)
{
    fill_in_blocks(4096, 1024, 64);
    struct cost cost = cost_of_grid((struct vmi_grid){3, (int[]){16, 16, 16}, (int[]){0, 0, 0}});
    assert_int_equal(cost.sites, 2 * 256);
    assert_int_equal(cost.hosts, 9 * 256);
}

static void a_mesh_with_shuffled_numbers_is_found_again(void **state VMI_UNUSED)
{
    enum { ROWS = 8, COLUMNS = 32, SIZE = ROWS * COLUMNS };
    uint32_t names[SIZE];
    struct vmi_edge edges[2 * SIZE];
    fill_in_blocks(SIZE, SIZE / 2, 16);
    for (uint64_t seed = 1; seed <= 10; seed++) {
        uint64_t random = seed;
        for (uint32_t vertex = 0; vertex < SIZE; vertex++) {
            uint32_t other = (uint32_t) (random_next(&random) % (vertex + 1));
            names[vertex] = other < vertex ? names[other] : vertex;
            names[other] = vertex;
        }
        size_t count = 0;
        for (uint32_t vertex = 0; vertex < SIZE; vertex++) {
            if (vertex % COLUMNS > 0)
                edges[count++] = (struct vmi_edge){names[vertex], names[vertex - 1], 1};
            if (vertex >= COLUMNS)
                edges[count++] = (struct vmi_edge){names[vertex], names[vertex - COLUMNS], 1};
        }
        struct vmi_graph graph;
        vmi_graph_build(&graph, SIZE, edges, count);
        uint32_t *order = vmi_order_graph(&graph, places);
        struct cost cost = cost_of(&graph, order);
        assert_int_equal(cost.sites, ROWS);
        assert_in_range(cost.hosts, 88, 96); /* squares of 4 by 4 have 88 */
        free(order);
        vmi_graph_free(&graph);
    }
}

static void heavy_edges_stay_inside_a_site(void **state VMI_UNUSED)
{
    const struct vmi_edge edges[] = {{0, 1, 1}, {1, 0, 1}, {2, 3, 1},
                                     {3, 2, 1}, {0, 2, 9}, {1, 3, 9}};
    struct vmi_graph graph;
    vmi_graph_build(&graph, 4, edges, VMI_COUNT_OF(edges));
    fill_in_blocks(4, 2, 1);
    uint32_t *order = vmi_order_graph(&graph, places);
    assert_int_equal(cost_of(&graph, order).sites, 4);
    free(order);
    vmi_graph_free(&graph);
}

static void ranks_move_only_to_gain(void **state VMI_UNUSED)
{
    struct vmi_edge edges[200];
    for (uint64_t seed = 1; seed <= 1000; seed++) {
        uint64_t random = seed << 20;
        uint32_t size = 1 + (uint32_t) (random_next(&random) % 40);
        size_t count = random_next(&random) % (5 * (uint64_t) size);
        for (uint32_t rank = 0; rank < size; rank++)
            places[rank] = (struct vmi_place){(uint32_t) (random_next(&random) % (1 + seed % 4)),
                                              (uint32_t) (random_next(&random) % (1 + seed % 5))};
        for (size_t i = 0; i < count; i++)
            edges[i] = (struct vmi_edge){(uint32_t) (random_next(&random) % size),
                                         (uint32_t) (random_next(&random) % size),
                                         random_next(&random) % 4};
        struct vmi_graph graph;
        vmi_graph_build(&graph, size, edges, count);
        uint32_t *order = vmi_order_graph(&graph, places);
        struct cost before = cost_of(&graph, NULL), after = cost_of(&graph, order);
        bool gains = after.sites < before.sites ||
                     (after.sites == before.sites && after.hosts < before.hosts);
        for (uint32_t rank = 0; rank < size; rank++)
            assert_true(gains || order[rank] == rank);
        free(order);
        vmi_graph_free(&graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_grid_is_cut_where_it_is_narrowest),
        cmocka_unit_test(hosts_get_cubes_of_a_large_grid),
        cmocka_unit_test(a_mesh_with_shuffled_numbers_is_found_again),
        cmocka_unit_test(heavy_edges_stay_inside_a_site),
        cmocka_unit_test(ranks_move_only_to_gain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
