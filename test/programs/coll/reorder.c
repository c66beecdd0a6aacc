/* usage: reorder cart|graph|adjacent|general ROWS COLUMNS REORDER
 * Makes a grid with one of the topology constructors, checks it, and exchanges halos on it. Prints
 * how many ranks have moved. */
#include "netmod/check.h"

#include <stdbool.h>

enum { FACES = 4, HALO = 1 << 14 };

static int rows, columns;

/* In a Cartesian topology's order, with MPI_PROC_NULL at the borders unless those are left out. */
static int list_neighbours(int vertex, bool keeps_borders, int *neighbours)
{
    int row = vertex / columns, column = vertex % columns, count = 0;
    const int faces[FACES] = {row > 0 ? vertex - columns : MPI_PROC_NULL,
                              row < rows - 1 ? vertex + columns : MPI_PROC_NULL,
                              column > 0 ? vertex - 1 : MPI_PROC_NULL,
                              column < columns - 1 ? vertex + 1 : MPI_PROC_NULL};
    for (int face = 0; row < rows && face < FACES; face++)
        if (keeps_borders || faces[face] != MPI_PROC_NULL)
            neighbours[count++] = faces[face];
    return count;
}

static MPI_Comm make_graph(int reorder, int *mapped)
{
    int size = rows * columns, *ends = zeroed((size_t) size * sizeof *ends);
    int *edges = zeroed((size_t) size * FACES * sizeof *edges);
    for (int vertex = 0, end = 0; vertex < size; vertex++)
        ends[vertex] = end += list_neighbours(vertex, false, edges + end);
    MPI_Comm comm;
    MPI_Graph_create(MPI_COMM_WORLD, size, ends, edges, reorder, &comm);
    MPI_Graph_map(MPI_COMM_WORLD, size, ends, edges, mapped);
    free(ends);
    free(edges);
    return comm;
}

static MPI_Comm make(const char *kind, int reorder, int *mapped)
{
    MPI_Comm comm;
    int neighbours[FACES];
    const int weights[FACES] = {3, 3, 3, 3}, sides[] = {rows, columns}, periods[] = {0, 0};
    if (strcmp(kind, "graph") == 0)
        return make_graph(reorder, mapped);
    if (strcmp(kind, "cart") == 0) {
        MPI_Cart_create(MPI_COMM_WORLD, 2, sides, periods, reorder, &comm);
        MPI_Cart_map(MPI_COMM_WORLD, 2, sides, periods, mapped);
        return comm;
    }
    if (strcmp(kind, "adjacent") == 0) {
        int degree = list_neighbours(world_rank(), true, neighbours);
        MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, degree, neighbours, weights, degree,
                                       neighbours, weights, MPI_INFO_NULL, reorder, &comm);
    } else {
        int source = (world_rank() + 3) % world_size(),
            degree = list_neighbours(source, false, neighbours);
        MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &source, &degree, neighbours, weights,
                              MPI_INFO_NULL, reorder, &comm);
    }
    MPI_Comm_rank(comm, mapped);
    return comm;
}

/* In any order if the constructor leaves that open. */
static void exchange(MPI_Comm comm, int vertex, const char *kind)
{
    bool is_general = strcmp(kind, "general") == 0;
    int expected[FACES],
        degree = list_neighbours(vertex, !is_general && strcmp(kind, "graph") != 0, expected);
    int *halo = zeroed(HALO * sizeof *halo), *halos = zeroed((size_t) FACES * HALO * sizeof *halos);
    halo[0] = vertex;
    for (size_t face = 0; face < FACES; face++)
        halos[face * HALO] = MPI_PROC_NULL;
    MPI_Neighbor_allgather(halo, HALO, MPI_INT, halos, HALO, MPI_INT, comm);
    for (int face = 0; face < degree; face++) {
        bool is_there = false;
        for (int block = 0; block < degree; block++)
            is_there |=
                (is_general || block == face) && halos[(size_t) block * HALO] == expected[face];
        CHECK(is_there);
    }
    free(halo);
    free(halos);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 5);
    rows = (int) number(argv[2]);
    columns = (int) number(argv[3]);
    int reorder = (int) number(argv[4]), mapped, vertex = MPI_UNDEFINED;
    MPI_Comm comm = make(argv[1], reorder, &mapped);
    if (comm != MPI_COMM_NULL) {
        MPI_Comm_rank(comm, &vertex);
        exchange(comm, vertex, argv[1]);
        MPI_Comm_free(&comm);
    }
    CHECK(vertex != MPI_UNDEFINED || world_rank() >= rows * columns);
    CHECK(!reorder || mapped == vertex);
    int moved = vertex != MPI_UNDEFINED && vertex != world_rank();
    MPI_Allreduce(MPI_IN_PLACE, &moved, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (world_rank() == 0)
        printf("moved %d\n", moved);
    return finish();
}
