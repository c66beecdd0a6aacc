/* Puts, gets and atomics on the next rank's window, in a form that every MPI takes. */
#include "netmod/check.h"

enum { LARGEST = 1 << 20, ADDITIONS = 20, SUMMED = 5000 };

static uint8_t out[LARGEST], in[LARGEST];

static void put_and_get(int next)
{
    uint8_t *memory = zeroed(LARGEST);
    MPI_Win win;
    MPI_Win_create(memory, LARGEST, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int size = 1; size <= LARGEST; size *= 32) {
        for (int offset = 0; offset < size; offset++)
            out[offset] = pattern_byte((uint64_t) size + (uint64_t) next, (size_t) offset);
        MPI_Win_fence(0, win);
        MPI_Put(out, size, MPI_BYTE, next, 0, size, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        MPI_Get(in, size, MPI_BYTE, next, 0, size, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        CHECK(memcmp(in, out, (size_t) size) == 0);
        CHECK(memory[size - 1] ==
              pattern_byte((uint64_t) size + (uint64_t) world_rank(), (size_t) size - 1));
    }
    MPI_Win_free(&win);
    free(memory);
}

static void add_at_rank_0(void)
{
    static long cells[2 + SUMMED], ones[SUMMED];
    for (int i = 0; i < SUMMED; i++)
        ones[i] = 1;
    MPI_Win win;
    MPI_Win_create(cells, sizeof cells, sizeof *cells, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);
    long before = -1, zero = 0, name = 1 + world_rank(), holder;
    for (int i = 0; i < ADDITIONS; i++) {
        long last = before;
        MPI_Fetch_and_op(ones, &before, MPI_LONG, 0, 0, MPI_SUM, win);
        MPI_Win_flush(0, win);
        CHECK(before > last);
    }
    MPI_Compare_and_swap(&name, &zero, &holder, MPI_LONG, 0, 1, win);
    MPI_Accumulate(ones, SUMMED, MPI_LONG, 0, 2, SUMMED, MPI_LONG, MPI_SUM, win);
    MPI_Win_unlock_all(win);
    int has_won = holder == 0, winners;
    MPI_Allreduce(&has_won, &winners, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Win_free(&win);
    CHECK(winners == 1);
    CHECK(world_rank() > 0 ||
          (cells[0] == ADDITIONS * world_size() && cells[1 + SUMMED] == world_size()));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    put_and_get((world_rank() + 1) % world_size());
    add_at_rank_0();
    return finish();
}
