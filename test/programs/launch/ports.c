/* usage: ports serve CALLERS [again] | ports call stay|leave|crash|crash-later [SECONDS]
 * Jobs that were started apart meet at the port whose name is in the file "port". With "again",
 * the server has first closed another, whose name is in "closed". */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGE = 1 << 18 };

static int rank;

static void await_file(const char *path)
{
    while (access(path, F_OK) != 0)
        usleep(10000);
}

/* Every pair of processes trades a large message. Returns how many took part. */
static int trade(MPI_Comm between)
{
    MPI_Comm all;
    int size = 0, own = 0;
    MPI_Intercomm_merge(between, 0, &all);
    MPI_Comm_size(all, &size);
    MPI_Comm_rank(all, &own);
    int *sent = malloc(sizeof(int) * LARGE * (size_t) size);
    int *received = malloc(sizeof(int) * LARGE * (size_t) size);
    for (int i = 0; i < LARGE * size; i++)
        sent[i] = own + i % LARGE;
    MPI_Alltoall(sent, LARGE, MPI_INT, received, LARGE, MPI_INT, all);
    for (int i = 0; i < LARGE * size; i++)
        if (received[i] != i / LARGE + i % LARGE)
            MPI_Abort(MPI_COMM_WORLD, 9);
    free(sent);
    free(received);
    MPI_Comm_free(&all);
    return size;
}

static void open_port(char *port, const char *path)
{
    MPI_Open_port(MPI_INFO_NULL, port);
    FILE *file = fopen("port.new", "w");
    if (!file || fputs(port, file) < 0 || fclose(file) != 0 || rename("port.new", path) != 0)
        MPI_Abort(MPI_COMM_WORLD, 8);
}

static void serve(long callers, const char *again)
{
    char port[MPI_MAX_PORT_NAME] = "";
    if (rank == 0 && again) {
        open_port(port, "closed");
        MPI_Close_port(port);
    }
    if (rank == 0)
        open_port(port, "port");
    await_file("open");
    while (callers-- > 0) {
        MPI_Comm caller;
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &caller);
        printf("served %d\n", trade(caller));
        MPI_Barrier(caller);
        MPI_Comm_disconnect(&caller);
        printf("disconnected\n");
    }
    if (rank == 0)
        MPI_Close_port(port);
}

static void call(const char *how, const char *seconds)
{
    char port[MPI_MAX_PORT_NAME] = "";
    await_file("port");
    FILE *file = fopen("port", "r");
    if (!file || !fgets(port, sizeof port, file) || fclose(file) != 0)
        MPI_Abort(MPI_COMM_WORLD, 8);
    MPI_Info info;
    MPI_Info_create(&info);
    if (seconds)
        MPI_Info_set(info, "timeout", seconds);
    MPI_Comm server;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int error = MPI_Comm_connect(port, info, 0, MPI_COMM_WORLD, &server);
    MPI_Info_free(&info);
    if (error != MPI_SUCCESS) {
        MPI_Error_class(error, &error);
        printf("no connection: %s\n", error == MPI_ERR_PORT ? "MPI_ERR_PORT" : "another error");
        return;
    }
    printf("called %d\n", trade(server));
    if (strcmp(how, "crash") == 0)
        raise(SIGKILL);
    MPI_Barrier(server);
    if (strcmp(how, "stay") != 0)
        MPI_Comm_disconnect(&server);
    if (strcmp(how, "crash-later") == 0) {
        await_file("crash");
        raise(SIGKILL);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    setlinebuf(stdout);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "serve") == 0)
        serve(strtol(argv[2], NULL, 10), argv[3]);
    else
        call(argv[2], argv[3]);
    MPI_Finalize();
    return 0;
}
