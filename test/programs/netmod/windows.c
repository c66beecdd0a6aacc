/* usage: windows [absent]
 * Puts, gets and accumulates on a 64 MiB window of each kind. With "absent", the target stays out
 * of MPI during the puts, the gets, the locks and an allocated window's atomics, which only direct
 * access survives. */
#include "check.h"

#include <stdbool.h>

enum { SIZE = 64 << 20, PIECE = 1 << 20, ACCUMULATES = 300000 };

static void put_and_get(MPI_Win win)
{
    uint8_t *out = zeroed(PIECE), *back = zeroed(PIECE);
    for (MPI_Aint at = 0; at < SIZE; at += PIECE) {
        memset(out, (int) (at / PIECE) + 1, PIECE);
        MPI_Put(out, PIECE, MPI_BYTE, 1, at, PIECE, MPI_BYTE, win);
        MPI_Win_flush(1, win);
        MPI_Get(back, PIECE, MPI_BYTE, 1, at, PIECE, MPI_BYTE, win);
        MPI_Win_flush(1, win);
        CHECK(memcmp(out, back, PIECE) == 0);
    }
    free(out);
    free(back);
}

/* More in one epoch than MPICH has requests. */
static void accumulate(MPI_Win win, const int *own)
{
    int one = 1, before = *own;
    MPI_Win_fence(0, win);
    for (int count = 0; world_rank() == 0 && count < ACCUMULATES; count++)
        MPI_Accumulate(&one, 1, MPI_INT, 1, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK(*own == before + world_rank() * ACCUMULATES);
}

/* Leaves the window as it was. */
static void update_atomically(MPI_Win win)
{
    int one = 1, first, second, third;
    MPI_Fetch_and_op(&one, &first, MPI_INT, 1, 0, MPI_SUM, win);
    MPI_Fetch_and_op(NULL, &second, MPI_INT, 1, 0, MPI_NO_OP, win);
    MPI_Win_flush(1, win);
    MPI_Compare_and_swap(&first, &second, &third, MPI_INT, 1, 0, win);
    MPI_Win_flush(1, win);
    CHECK(second == first + 1 && third == second);
}

static void exercise(MPI_Win win, uint8_t *own, const char *flag, bool absent)
{
    MPI_Win_lock_all(0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0) {
        put_and_get(win);
        MPI_Win_unlock_all(win);
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        if (!absent || strcmp(flag, "allocated") == 0)
            update_atomically(win);
        MPI_Win_unlock(1, win);
        MPI_Win_lock_all(0, win);
        raise_flag(flag);
    } else if (absent) {
        await_flag(flag);
    }
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    for (size_t at = 0; world_rank() == 1 && at < SIZE; at += 4099)
        CHECK(own[at] == at / PIECE + 1);
    accumulate(win, (const int *) (void *) own);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Win win;
    uint8_t *own;
    MPI_Win_allocate(SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
    exercise(win, own, "allocated", argc > 1);
    own = zeroed(SIZE);
    MPI_Win_create(own, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    exercise(win, own, "created", argc > 1);
    free(own);
    return finish();
}
