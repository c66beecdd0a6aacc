/* A window of integers, of any flavour. Rank r's cell i starts as 1000 * r + i. */
#ifndef VMI_TEST_RMA_WINDOW_H
#define VMI_TEST_RMA_WINDOW_H

#include "requests/cases.h"

enum flavour { ALLOCATED, CREATED, DYNAMIC, FLAVOURS };

struct window {
    MPI_Win win;
    enum flavour flavour;
    int *cells;
    MPI_Aint there; /* the displacement, in bytes, of the partner's first cell */
};

static inline int first_cell(int rank)
{
    return 1000 * rank;
}

/* Its errors return. */
static inline struct window open_window(enum flavour flavour, int count, MPI_Comm comm)
{
    struct window window = {.flavour = flavour};
    MPI_Aint size = count * (MPI_Aint) sizeof(int);
    if (flavour == ALLOCATED)
        MPI_Win_allocate(size, 1, MPI_INFO_NULL, comm, &window.cells, &window.win);
    else
        window.cells = zeroed((size_t) size);
    if (flavour == CREATED)
        MPI_Win_create(window.cells, size, 1, MPI_INFO_NULL, comm, &window.win);
    if (flavour == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &window.win);
        MPI_Win_attach(window.win, window.cells, size);
        MPI_Get_address(window.cells, &window.there);
    }
    for (int i = 0; i < count; i++)
        window.cells[i] = first_cell(world_rank()) + i;
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    MPI_Sendrecv_replace(&window.there, 1, MPI_AINT, partner(), 0, partner(), 0, comm,
                         MPI_STATUS_IGNORE);
    return window;
}

static inline void close_window(struct window *window)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (window->flavour == DYNAMIC)
        MPI_Win_detach(window->win, window->cells);
    CHECK(MPI_Win_free(&window->win) == MPI_SUCCESS);
    if (window->flavour != ALLOCATED)
        free(window->cells);
}

#define SUCCEEDS(call) CHECK((call) == MPI_SUCCESS)

#endif
