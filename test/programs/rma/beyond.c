/* usage: beyond put|get|add|swap|before|detached
 * Rank 0 reaches just outside the window of rank 1. */
#include "rma/window.h"

enum { CELLS = 10 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    bool is_detached = strcmp(argv[1], "detached") == 0;
    struct window window = open_window(is_detached ? DYNAMIC : CREATED, CELLS, MPI_COMM_WORLD);
    if (is_detached)
        MPI_Win_detach(window.win, window.cells);
    int values[2] = {0};
    MPI_Aint last = window.there + (CELLS - 1) * (MPI_Aint) sizeof(int);
    MPI_Datatype before;
    MPI_Type_create_indexed_block(1, 2, (int[]){-1}, MPI_INT, &before);
    MPI_Type_commit(&before);
    MPI_Win_fence(0, window.win);
    if (world_rank() == 0) {
        if (strcmp(argv[1], "put") == 0)
            MPI_Put(values, 2, MPI_INT, 1, last, 2, MPI_INT, window.win);
        else if (strcmp(argv[1], "get") == 0)
            MPI_Get(values, 2, MPI_INT, 1, last, 2, MPI_INT, window.win);
        else if (strcmp(argv[1], "add") == 0)
            MPI_Accumulate(values, 2, MPI_INT, 1, last, 2, MPI_INT, MPI_SUM, window.win);
        else if (strcmp(argv[1], "swap") == 0)
            MPI_Compare_and_swap(values, values, values + 1, MPI_INT, 1, last + 1, window.win);
        else if (strcmp(argv[1], "before") == 0)
            MPI_Put(values, 2, MPI_INT, 1, 0, 1, before, window.win);
        else
            MPI_Put(values, 1, MPI_INT, 1, last, 1, MPI_INT, window.win);
    }
    MPI_Win_fence(0, window.win);
    return finish();
}
