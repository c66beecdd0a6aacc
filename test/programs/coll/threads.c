/* Several threads run collectives at once, each on a communicator of its own. Then each rank lists
 * the names of its threads. */
#include "netmod/check.h"

#include <glob.h>
#include <pthread.h>

enum { THREADS = 3, CALLS = 60, LARGE = 40000 };

static void *sum_often(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *) argument, copy;
    int *values = zeroed(LARGE * sizeof *values), size = world_size();
    for (int call = 0; call < CALLS; call++) {
        int count = call % 5 == 4 ? LARGE : 1;
        for (int i = 0; i < count; i++)
            values[i] = call + i;
        MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm);
        for (int i = 0; i < count; i++)
            CHECK(values[i] == (call + i) * size);
        values[0] = call + world_rank();
        MPI_Bcast(values, count, MPI_INT, call % size, comm);
        CHECK(values[0] == call + call % size);
    }
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_free(&copy);
    free(values);
    return NULL;
}

static void list_threads(void)
{
    glob_t found;
    CHECK(glob("/proc/self/task/*/comm", 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char name[32];
        FILE *file = fopen(found.gl_pathv[i], "r");
        if (!file)
            continue;
        if (fgets(name, sizeof name, file))
            printf("thread %s", name);
        fclose(file);
    }
    globfree(&found);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    CHECK(provided == MPI_THREAD_MULTIPLE);
    MPI_Comm comms[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        CHECK(pthread_create(&threads[i], NULL, sum_often, &comms[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
    list_threads();
    return finish();
}
