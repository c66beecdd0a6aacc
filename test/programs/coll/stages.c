/* Small blocking calls on a communicator that has shared memory on its hosts. Rank 0 prints how
 * many messages all ranks together sent for each, and how many of them learnt of a wrong length. */
#include "netmod/check.h"

enum call { BARRIER, BCAST, REDUCE, ALLREDUCE, REDUCE_SCATTER, GATHER, SCATTER, ALLGATHER, CALLS };
static const char *const names[CALLS] = {"barrier",        "bcast",  "reduce",  "allreduce",
                                         "reduce-scatter", "gather", "scatter", "allgather"};
enum { WARM_UPS = 20, ROOT = 1, LONG_ENOUGH_TO_SLEEP = 20000 };

static MPI_T_pvar_session session;

static MPI_T_pvar_handle open_counter(const char *name)
{
    int index, count;
    MPI_T_pvar_handle handle;
    CHECK(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS);
    CHECK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) == MPI_SUCCESS);
    return handle;
}

static int counted(MPI_T_pvar_handle handle)
{
    unsigned long long value;
    CHECK(MPI_T_pvar_read(session, handle, &value) == MPI_SUCCESS);
    return (int) value;
}

static int make(enum call call, int *in, int *out, int count)
{
    MPI_Comm world = MPI_COMM_WORLD;
    switch (call) {
    case BCAST:
        return MPI_Bcast(world_rank() == ROOT ? in : out, count, MPI_INT, ROOT, world);
    case REDUCE:
        return MPI_Reduce(in, out, count, MPI_INT, MPI_SUM, ROOT, world);
    case ALLREDUCE:
        return MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, world);
    case REDUCE_SCATTER:
        return MPI_Reduce_scatter_block(in, out, count, MPI_INT, MPI_SUM, world);
    case GATHER:
        return MPI_Gather(in, count, MPI_INT, out, count, MPI_INT, ROOT, world);
    case SCATTER:
        return MPI_Scatter(in, count, MPI_INT, out, count, MPI_INT, ROOT, world);
    case ALLGATHER:
        return MPI_Allgather(in, count, MPI_INT, out, count, MPI_INT, world);
    default:
        return MPI_Barrier(world);
    }
}

/* Rank r gives r + 100 i as its element i. */
static void check(enum call call, const int *out)
{
    int rank = world_rank(), size = world_size(), ranks = size * (size - 1) / 2;
    if (call == BARRIER || (rank == ROOT ? call == BCAST : call == REDUCE || call == GATHER))
        return;
    if (call == GATHER || call == ALLGATHER)
        for (int block = 0; block < size; block++)
            CHECK(out[block] == block);
    else if (call == BCAST || call == SCATTER)
        CHECK(out[0] == ROOT + (call == SCATTER ? 100 * rank : 0));
    else
        CHECK(out[0] == ranks + (call == REDUCE_SCATTER ? 100 * rank * size : 0));
}

static void print_total(const char *name, const char *suffix, int own)
{
    int total;
    CHECK(MPI_Reduce(&own, &total, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD) == MPI_SUCCESS);
    if (world_rank() == 0)
        printf("%s%s %d\n", name, suffix, total);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle calls = open_counter("vmi_collective_calls");
    MPI_T_pvar_handle tiny = open_counter("vmi_short_messages");
    MPI_T_pvar_handle eager = open_counter("vmi_eager_messages");
    int rank = world_rank(), size = world_size();
    int *in = zeroed(size * sizeof *in), *out = zeroed(size * sizeof *out);
    for (int i = 0; i < size; i++)
        in[i] = rank + 100 * i;
    for (int i = 0; i < WARM_UPS; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    CHECK(counted(calls) == WARM_UPS);

    for (enum call call = BCAST; call <= ALLREDUCE; call++) {
        int count = rank == (call == BCAST ? ROOT : size - 2) ? 2 : 1;
        print_total(names[call], "-failed", make(call, in, out, count) != MPI_SUCCESS);
    }
    for (enum call call = 0; call < CALLS; call++) {
        if (rank == (int) call % size)
            usleep(LONG_ENOUGH_TO_SLEEP);
        memset(out, -1, size * sizeof *out);
        int before = counted(tiny) + counted(eager);
        CHECK(make(call, in, out, 1) == MPI_SUCCESS);
        check(call, out);
        print_total(names[call], "", counted(tiny) + counted(eager) - before);
    }
    free(in);
    free(out);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return finish();
}
