/* The corners of the topology calls, and their errors. 4 ranks. */
#include "coll/forms.h"

#include <limits.h>

enum { RANKS = 4, MANY_DIMENSIONS = 40, UNTOUCHED = -77 };

#define FAILS(class_of_error, call) CHECK(error_class(call) == (class_of_error))

static int size_of(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

static MPI_Comm make_square(void)
{
    MPI_Comm square;
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 2}, (int[]){true, false}, false, &square);
    return square;
}

static void check_point(MPI_Comm point)
{
    int kind, dimensions, rank = UNTOUCHED;
    CHECK(point != MPI_COMM_NULL && size_of(point) == 1);
    CHECK(MPI_Topo_test(point, &kind) == MPI_SUCCESS && kind == MPI_CART);
    CHECK(MPI_Cartdim_get(point, &dimensions) == MPI_SUCCESS && dimensions == 0);
    CHECK(MPI_Cart_rank(point, NULL, &rank) == MPI_SUCCESS && rank == 0);
    CHECK(MPI_Cart_get(point, 0, NULL, NULL, NULL) == MPI_SUCCESS);
    CHECK(MPI_Cart_coords(point, 0, 0, NULL) == MPI_SUCCESS);
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(point, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
    MPI_Errhandler_free(&handler);
}

static void dropping_every_dimension_leaves_each_rank_a_point(void)
{
    MPI_Comm square = make_square(), point, copy, again;
    CHECK(MPI_Cart_sub(square, (int[]){false, false}, &point) == MPI_SUCCESS);
    check_point(point);
    CHECK(MPI_Comm_dup(point, &copy) == MPI_SUCCESS);
    check_point(copy);
    CHECK(MPI_Cart_sub(point, NULL, &again) == MPI_SUCCESS);
    check_point(again);
    MPI_Comm_free(&again);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&point);
    MPI_Comm_free(&square);
}

static void a_point_takes_nothing_from_comm_self(void)
{
    int key, found;
    void *value;
    MPI_Comm point;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &key);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    for (int reorder = 0; reorder < 2; reorder++) {
        CHECK(MPI_Cart_create(MPI_COMM_WORLD, 0, NULL, NULL, reorder, &point) == MPI_SUCCESS);
        CHECK((point != MPI_COMM_NULL) == (world_rank() == 0));
        if (point == MPI_COMM_NULL)
            continue;
        check_point(point);
        MPI_Comm_get_attr(point, key, (void *) &value, &found);
        CHECK(!found);
        MPI_Comm_free(&point);
    }
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_delete_attr(MPI_COMM_SELF, key);
    MPI_Comm_free_keyval(&key);
}

static void a_grid_may_have_many_dimensions_and_long_shifts(void)
{
    int sizes[MANY_DIMENSIONS], periods[MANY_DIMENSIONS], source, destination;
    for (int i = 0; i < MANY_DIMENSIONS; i++) {
        sizes[i] = i == MANY_DIMENSIONS - 2 ? RANKS - 1 : 1;
        periods[i] = i % 2 == 0;
    }
    MPI_Comm grid;
    MPI_Cart_create(MPI_COMM_WORLD, MANY_DIMENSIONS, sizes, periods, false, &grid);
    if (grid == MPI_COMM_NULL)
        return;
    const long shifts[] = {0, 1, -1, 7, INT_MAX, INT_MIN};
    for (int i = 0; i < 6; i++) {
        MPI_Cart_shift(grid, MANY_DIMENSIONS - 2, (int) shifts[i], &source, &destination);
        CHECK(destination == ((world_rank() + shifts[i]) % 3 + 3) % 3);
        CHECK(source == ((world_rank() - shifts[i]) % 3 + 3) % 3);
        MPI_Cart_shift(grid, MANY_DIMENSIONS - 1, (int) shifts[i], &source, &destination);
        CHECK(source == destination && source == (shifts[i] ? MPI_PROC_NULL : world_rank()));
    }
    MPI_Comm_free(&grid);
}

static void wrong_grids_are_refused(void)
{
    MPI_Comm grid, square = make_square();
    int periods[2] = {0, 0}, first[2], second[2], third[2];
    FAILS(MPI_ERR_ARG,
          MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){65536, 65536}, periods, 0, &grid));
    FAILS(MPI_ERR_DIMS, MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){-2, -2}, periods, 0, &grid));
    FAILS(MPI_ERR_DIMS, MPI_Cart_map(MPI_COMM_WORLD, 2, (int[]){65536, 65536}, periods, first));
    FAILS(MPI_ERR_TOPOLOGY, MPI_Cart_get(MPI_COMM_WORLD, 2, first, second, third));
    FAILS(MPI_ERR_ARG, MPI_Cart_shift(square, -1, 1, first, second));
    FAILS(MPI_ERR_ARG, MPI_Cart_shift(square, 2, 1, first, second));
    CHECK(MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 0}, periods, 0, &grid) == MPI_SUCCESS);
    CHECK(grid == MPI_COMM_NULL);
    MPI_Comm_free(&square);
}

static void a_short_array_gets_the_start_of_a_list(void)
{
    MPI_Comm graph, square = make_square();
    int sizes[2] = {0, UNTOUCHED}, periods[2] = {0, UNTOUCHED}, place[2] = {0, UNTOUCHED};
    CHECK(MPI_Cart_get(square, 1, sizes, periods, place) == MPI_SUCCESS);
    CHECK(sizes[0] == 2 && periods[0] && place[0] == world_rank() / 2);
    CHECK(sizes[1] == UNTOUCHED && periods[1] == UNTOUCHED && place[1] == UNTOUCHED);
    MPI_Comm_free(&square);

    int neighbours[2] = {0, UNTOUCHED};
    MPI_Graph_create(MPI_COMM_WORLD, RANKS, (int[]){3, 4, 5, 6}, (int[]){3, 1, 2, 0, 0, 0}, false,
                     &graph);
    CHECK(MPI_Graph_neighbors(graph, 0, 1, neighbours) == MPI_SUCCESS);
    CHECK(neighbours[0] == 3 && neighbours[1] == UNTOUCHED);
    MPI_Comm_free(&graph);
}

static void a_distributed_graph_fills_no_more_than_its_edges_and_the_room(void)
{
    int me = world_rank(), ends[2] = {me, me}, weights[2] = {5, 6};
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, me % 3, ends, weights, me % 3, ends, weights,
                                   MPI_INFO_NULL, false, &graph);
    for (int room = 0; room <= 4; room++) {
        int lists[4][4];
        for (int i = 0; i < 16; i++)
            lists[i / 4][i % 4] = UNTOUCHED;
        CHECK(MPI_Dist_graph_neighbors(graph, room, lists[0], lists[1], room, lists[2], lists[3]) ==
              MPI_SUCCESS);
        for (int i = 0; i < 16; i++) {
            int edge = i % 4, expected = i / 4 % 2 ? 5 + edge : me;
            CHECK(lists[i / 4][edge] == (edge < room && edge < me % 3 ? expected : UNTOUCHED));
        }
    }
    MPI_Comm_free(&graph);
}

static void graphs_may_be_empty(void)
{
    MPI_Comm graph;
    int none[1] = {0}, nodes, edges;
    CHECK(MPI_Graph_create(MPI_COMM_WORLD, 0, none, none, false, &graph) == MPI_SUCCESS);
    CHECK(graph == MPI_COMM_NULL);
    CHECK(MPI_Graph_create(MPI_COMM_WORLD, RANKS, (int[RANKS]){0}, none, true, &graph) ==
          MPI_SUCCESS);
    MPI_Comm copy;
    CHECK(MPI_Comm_dup(graph, &copy) == MPI_SUCCESS);
    CHECK(MPI_Graphdims_get(copy, &nodes, &edges) == MPI_SUCCESS && nodes == RANKS && edges == 0);
    CHECK(MPI_Neighbor_alltoall(&nodes, 1, MPI_INT, &edges, 1, MPI_INT, copy) == MPI_SUCCESS);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&graph);
}

static void edges_to_no_rank_are_refused(void)
{
    MPI_Comm graph, world = MPI_COMM_WORLD;
    MPI_Info info = MPI_INFO_NULL;
    int one[1] = {1};
    MPI_Graph_create(world, 2, (int[]){1, 2}, (int[]){2, 2}, false, &graph);
    if (graph != MPI_COMM_NULL) {
        FAILS(MPI_ERR_RANK,
              MPI_Neighbor_allgather(one, 1, MPI_INT, (int[1]){0}, 1, MPI_INT, graph));
        MPI_Comm_free(&graph);
    }
    for (int stray[1] = {-9}; stray[0] <= RANKS; stray[0] += RANKS + 9) {
        FAILS(MPI_ERR_RANK, MPI_Dist_graph_create(world, 1, one, one, stray, one, info, 0, &graph));
        FAILS(MPI_ERR_RANK, MPI_Dist_graph_create(world, 1, stray, one, one, one, info, 0, &graph));
        FAILS(MPI_ERR_RANK,
              MPI_Dist_graph_create_adjacent(world, 1, stray, one, 1, one, one, info, 0, &graph));
        FAILS(MPI_ERR_RANK,
              MPI_Dist_graph_create_adjacent(world, 1, one, one, 1, stray, one, info, 0, &graph));
    }
    int nobody[1] = {MPI_PROC_NULL}, received = UNTOUCHED;
    CHECK(MPI_Dist_graph_create_adjacent(world, 1, nobody, one, 1, nobody, one, info, 0, &graph) ==
          MPI_SUCCESS);
    CHECK(MPI_Neighbor_allgather(one, 1, MPI_INT, &received, 1, MPI_INT, graph) == MPI_SUCCESS);
    CHECK(received == UNTOUCHED);
    MPI_Comm_free(&graph);
}

/* NOLINTNEXTLINE(readability-function-cognitive-complexity): the forms are macros */
static void neighbours_need_a_topology(enum form form)
{
    MPI_Comm world = MPI_COMM_WORLD;
    int out = 0, in, zeros[1] = {0};
    MPI_Aint offsets[1] = {0};
    MPI_Datatype types[1] = {MPI_INT};
    FAILS(MPI_ERR_TOPOLOGY, RUN(form, , Neighbor_allgather, Ineighbor_allgather, &out, 1, MPI_INT,
                                &in, 1, MPI_INT, world));
    FAILS(MPI_ERR_TOPOLOGY, RUN(form, , Neighbor_alltoall, Ineighbor_alltoall, &out, 1, MPI_INT,
                                &in, 1, MPI_INT, world));
    FAILS(MPI_ERR_TOPOLOGY, RUN(form, , Neighbor_allgatherv, Ineighbor_allgatherv, &out, 1, MPI_INT,
                                &in, zeros, zeros, MPI_INT, world));
    FAILS(MPI_ERR_TOPOLOGY, RUN(form, , Neighbor_alltoallv, Ineighbor_alltoallv, &out, zeros, zeros,
                                MPI_INT, &in, zeros, zeros, MPI_INT, world));
    FAILS(MPI_ERR_TOPOLOGY, RUN(form, , Neighbor_alltoallw, Ineighbor_alltoallw, &out, zeros,
                                offsets, types, &in, zeros, offsets, types, world));
}

static void dimensions_multiply_to_the_nodes(int nodes, int count)
{
    int sizes[MANY_DIMENSIONS] = {0};
    long product = 1;
    CHECK(MPI_Dims_create(nodes, count, sizes) == MPI_SUCCESS);
    for (int i = 0; i < count; i++) {
        CHECK(sizes[i] > 0 && (i == 0 || sizes[i] <= sizes[i - 1]));
        product *= sizes[i];
    }
    CHECK(product == nodes);
    for (int side = 1; count == 2 && side <= nodes / side; side++)
        CHECK(nodes % side != 0 || side <= sizes[1]);
}

static void dims_create_takes_any_size(void)
{
    for (int nodes = 1 + world_rank(); nodes <= 2000; nodes += RANKS)
        for (int count = 1; count <= 6; count++)
            dimensions_multiply_to_the_nodes(nodes, count);
    const int large[] = {INT_MAX, 1 << 30, 46337 * 46337, 2 * 1073741789, 223092870, 735134400};
    for (int i = world_rank(); i < 6; i += RANKS) {
        for (int count = 1; count <= 4; count++)
            dimensions_multiply_to_the_nodes(large[i], count);
    }
    dimensions_multiply_to_the_nodes(360, MANY_DIMENSIONS);
    int sizes[3] = {0, 3, 0};
    CHECK(MPI_Dims_create(24, 3, sizes) == MPI_SUCCESS);
    CHECK(sizes[0] == 4 && sizes[1] == 3 && sizes[2] == 2);
    CHECK(MPI_Dims_create(1, 0, NULL) == MPI_SUCCESS);
    FAILS(MPI_ERR_DIMS, MPI_Dims_create(7, 2, (int[]){0, 3}));
    FAILS(MPI_ERR_DIMS, MPI_Dims_create(4, 3, (int[]){65536, 65536, 0}));
    FAILS(MPI_ERR_DIMS, MPI_Dims_create(4, 2, (int[]){-1, 0}));
    CHECK(MPI_Dims_create(0, 2, (int[]){0, 0}) != MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(world_size() == RANKS);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    dropping_every_dimension_leaves_each_rank_a_point();
    a_point_takes_nothing_from_comm_self();
    a_grid_may_have_many_dimensions_and_long_shifts();
    wrong_grids_are_refused();
    a_short_array_gets_the_start_of_a_list();
    a_distributed_graph_fills_no_more_than_its_edges_and_the_room();
    graphs_may_be_empty();
    edges_to_no_rank_are_refused();
    for (enum form form = 0; form < FORMS; form++)
        neighbours_need_a_topology(form);
    dims_create_takes_any_size();
    return finish();
}
