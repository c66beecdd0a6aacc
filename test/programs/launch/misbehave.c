/* usage: misbehave RANK HOW
 * One rank does wrong while the others wait for a message from it. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { TAG = 42 };

static const char *how;

static int is(const char *name)
{
    return strcmp(how, name) == 0;
}

static void await_file(const char *path)
{
    while (access(path, F_OK) != 0)
        usleep(10000);
}

static void *read_line(void *stream)
{
    static char line[80];
    return fgets(line, sizeof line, stream);
}

/* Leaves a line in a file's buffer, and threads that wait for input and for a pipe. */
static void abort_while_reading(void)
{
    int ends[2];
    pthread_t thread;
    if (pipe(ends) != 0)
        return;
    pthread_create(&thread, NULL, read_line, stdin);
    pthread_create(&thread, NULL, read_line, fdopen(ends[0], "r"));
    fputs("kept\n", fopen("results", "w"));
    usleep(300000);
    MPI_Abort(MPI_COMM_WORLD, 7);
}

static void do_wrong(int size)
{
    printf("last words\n");
    if (is("ask")) {
        printf("go on? ");
        getchar();
    }
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (is("crash"))
        raise(SIGSEGV);
    if (is("abort"))
        MPI_Abort(MPI_COMM_WORLD, 7);
    if (is("abort-reading"))
        abort_while_reading();
    if (is("abort-self"))
        MPI_Abort(MPI_COMM_SELF, 256);
    if (is("exit"))
        exit(5);
    if (is("no-finalize"))
        exit(0);
    if (is("pause"))
        await_file("go");
    for (int rank = 0; rank < size; rank++) {
        MPI_Request request;
        MPI_Isend(NULL, 0, MPI_INT, rank, TAG, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    how = argv[2];
    const char *early_rank = getenv("PMIX_RANK");
    if (early_rank && strcmp(early_rank, argv[1]) == 0) {
        if (is("no-init"))
            return 0;
        if (is("late-init"))
            await_file("go");
    }
    MPI_Init(&argc, &argv);
    int rank = 0, size = 0, culprit = (int) strtol(argv[1], NULL, 10);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == culprit)
        do_wrong(size);
    MPI_Recv(NULL, 0, MPI_INT, culprit, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (is("late-finalize") && rank == culprit)
        await_file("go");
    MPI_Finalize();
    if (is("fail-late") && rank == culprit)
        return 6;
    if (is("fail-late"))
        await_file("go");
    printf("rank %d finished\n", rank);
    return 0;
}
