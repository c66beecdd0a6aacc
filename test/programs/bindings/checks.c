/* The checks of arguments accept what MPI allows, and turn the rest into errors. */
#include "bindings/cases.h"

#include <limits.h>

enum { MOST_RANKS = 64 };
#define WORLD MPI_COMM_WORLD

/* As from two empty vectors of C++. */
static void empty_exchange(void)
{
    const int zeros[MOST_RANKS] = {0};
    const MPI_Count large_zeros[MOST_RANKS] = {0};
    const MPI_Aint places[MOST_RANKS] = {0};
    CHECK(!MPI_Alltoallv(NULL, zeros, zeros, MPI_INT, NULL, zeros, zeros, MPI_INT, WORLD));
    CHECK(!MPI_Alltoallv_c(NULL, large_zeros, places, MPI_INT, NULL, large_zeros, places, MPI_INT,
                           WORLD));
    CHECK(!MPI_Alltoall(NULL, 0, MPI_INT, NULL, 0, MPI_INT, WORLD));
    CHECK(!MPI_Allgatherv(NULL, 0, MPI_INT, NULL, zeros, zeros, MPI_INT, WORLD));
    CHECK(!MPI_Reduce(NULL, NULL, 0, MPI_INT, MPI_SUM, 0, WORLD));
    CHECK(!MPI_Reduce_scatter(NULL, NULL, zeros, MPI_INT, MPI_SUM, WORLD));
}

static void halves_of_one_buffer(void)
{
    int values[2 * MOST_RANKS], ones[MOST_RANKS], first[MOST_RANKS], second[MOST_RANKS];
    for (int i = 0; i < MOST_RANKS; i++) {
        values[i] = 100 * world_rank() + i;
        ones[i] = 1;
        first[i] = i;
        second[i] = MOST_RANKS + i;
    }
    CHECK(!MPI_Alltoallv(values, ones, first, MPI_INT, values, ones, second, MPI_INT, WORLD));
    for (int i = 0; i < world_size(); i++)
        CHECK(values[MOST_RANKS + i] == 100 * i + world_rank());
    CHECK(class_of(MPI_Alltoallv(values, ones, first, MPI_INT, values, ones, first, MPI_INT,
                                 WORLD)) == MPI_ERR_BUFFER);
}

static void missing_arrays(void)
{
    int input = 0, output[MOST_RANKS], zeros[MOST_RANKS] = {0};
    CHECK(class_of(MPI_Allgatherv(&input, 0, MPI_INT, output, NULL, zeros, MPI_INT, WORLD)) ==
          MPI_ERR_ARG);
    CHECK(class_of(MPI_Alltoallw(&input, zeros, zeros, NULL, output, zeros, zeros, NULL, WORLD)) ==
          MPI_ERR_ARG);
    const int *only_at_root = world_rank() == 0 ? zeros : NULL;
    CHECK(!MPI_Gatherv(&input, 0, MPI_INT, output, only_at_root, only_at_root, MPI_INT, 0, WORLD));
}

static void missing_topology(void)
{
    int input = 0, output = 0, zero = 0;
    CHECK(class_of(MPI_Neighbor_alltoallv(&input, &zero, &zero, MPI_INT, &output, &zero, &zero,
                                          MPI_INT, WORLD)) == MPI_ERR_TOPOLOGY);
}

static void in_place_away_from_root(void)
{
    int value = 0;
    if (world_rank() > 0)
        CHECK(class_of(MPI_Reduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, 0, WORLD)) ==
              MPI_ERR_BUFFER);
}

static void counts_beyond_int(void)
{
    const MPI_Count many = (MPI_Count) INT_MAX + 10;
    MPI_Count large;
    MPI_Status status;
    int small;
    MPI_Status_set_elements_x(&status, MPI_SHORT, many);
    CHECK(!MPI_Get_count_c(&status, MPI_SHORT, &large) && large == many);
    CHECK(!MPI_Get_count(&status, MPI_SHORT, &small) && small == MPI_UNDEFINED);
    CHECK(!MPI_Get_elements(&status, MPI_SHORT, &small) && small == MPI_UNDEFINED);
    CHECK(!MPI_Pack_size_c(many, MPI_SHORT, WORLD, &large) && large >= 2 * many);
    CHECK(MPI_Pack_size(INT_MAX, MPI_SHORT, WORLD, &small) || small == MPI_UNDEFINED);
    CHECK(!MPI_Send_c(&small, many, MPI_SHORT, MPI_PROC_NULL, 0, WORLD));
    CHECK(class_of(MPI_Send_c(&small, -many, MPI_SHORT, 0, 0, WORLD)) == MPI_ERR_COUNT);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(world_size() <= MOST_RANKS);
    return_errors();
    RUN(empty_exchange);
    RUN(halves_of_one_buffer);
    RUN(missing_arrays);
    RUN(missing_topology);
    RUN(in_place_away_from_root);
    RUN(counts_beyond_int);
    return finish();
}
