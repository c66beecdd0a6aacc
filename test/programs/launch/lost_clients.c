/* usage: lost_clients serve CALL... | lost_clients call dies|lives
 * For each CALL, the server accepts a client, and makes that call while the client is killed. It
 * then serves one that lives. The port's name is in the file "port". */
#include "../netmod/check.h"

#include <signal.h>

enum { LARGE = 1 << 22, GO = 1, NEVER_SENT };

static char large[LARGE];

static int finish_request(int error, MPI_Request *request)
{
    return error != MPI_SUCCESS ? error : MPI_Wait(request, MPI_STATUS_IGNORE);
}

static int make_call(const char *name, MPI_Comm client, int rank)
{
    MPI_Request request;
    if (strcmp(name, "recv") == 0)
        return MPI_Recv(large, 8, MPI_BYTE, rank, NEVER_SENT, client, MPI_STATUS_IGNORE);
    if (strcmp(name, "any") == 0)
        return finish_request(
            MPI_Irecv(large, LARGE, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, client, &request),
            &request);
    if (strcmp(name, "probe") == 0)
        return MPI_Probe(MPI_ANY_SOURCE, NEVER_SENT, client, MPI_STATUS_IGNORE);
    if (strcmp(name, "send") == 0)
        return MPI_Send(large, LARGE, MPI_BYTE, rank, NEVER_SENT, client);
    if (strcmp(name, "issend") == 0)
        return finish_request(MPI_Issend(large, 8, MPI_BYTE, rank, NEVER_SENT, client, &request),
                              &request);
    if (strcmp(name, "sendrecv") == 0)
        return MPI_Sendrecv_replace(large, LARGE, MPI_BYTE, rank, NEVER_SENT, rank, NEVER_SENT,
                                    client, MPI_STATUS_IGNORE);
    if (strcmp(name, "ibarrier") == 0)
        return finish_request(MPI_Ibarrier(client, &request), &request);
    MPI_Comm made;
    if (strcmp(name, "dup") == 0)
        return MPI_Comm_dup(client, &made);
    if (strcmp(name, "merge") == 0)
        return MPI_Intercomm_merge(client, 0, &made);
    if (strcmp(name, "split") == 0)
        return MPI_Comm_split(client, 0, 0, &made);
    if (strcmp(name, "intercomm") == 0)
        return MPI_Intercomm_create(MPI_COMM_WORLD, 0, client, 0, 0, &made);
    if (strcmp(name, "create") == 0) {
        MPI_Group group;
        MPI_Comm_group(client, &group);
        int error = MPI_Comm_create(client, group, &made);
        MPI_Group_free(&group);
        return error;
    }
    CHECK(strcmp(name, "allreduce") == 0);
    return MPI_Allreduce(large, large + 8, 1, MPI_INT, MPI_SUM, client);
}

static MPI_Comm accept_client(const char *port)
{
    MPI_Comm client;
    CHECK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &client) == MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0)
        MPI_Send(NULL, 0, MPI_BYTE, 0, GO, client);
    return client;
}

static void serve(char **calls)
{
    char port[MPI_MAX_PORT_NAME] = "";
    if (world_rank() == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        FILE *file = fopen("port.new", "w");
        CHECK(file && fputs(port, file) >= 0 && fclose(file) == 0 &&
              rename("port.new", "port") == 0);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int turn = 0; calls[turn]; turn++) {
        MPI_Comm client = accept_client(port);
        int size = 0, error_class = MPI_SUCCESS;
        MPI_Comm_remote_size(client, &size);
        MPI_Error_class(make_call(calls[turn], client, world_rank() % size), &error_class);
        printf("%s: %s\n", calls[turn],
               error_class == MPI_ERR_PROC_ABORTED ? "aborted"
               : error_class                       ? "failed"
                                                   : "succeeded");
        CHECK((turn % 2 ? MPI_Comm_free(&client) : MPI_Comm_disconnect(&client)) == MPI_SUCCESS);
    }
    MPI_Comm client = accept_client(port);
    int clients = 0;
    CHECK(MPI_Allreduce(&(int){1}, &clients, 1, MPI_INT, MPI_SUM, client) == MPI_SUCCESS);
    printf("served %d\n", clients);
    MPI_Comm_disconnect(&client);
}

static void call(int dies)
{
    char port[MPI_MAX_PORT_NAME] = "";
    await_flag("port");
    FILE *file = fopen("port", "r");
    CHECK(file && fgets(port, sizeof port, file) && fclose(file) == 0);
    MPI_Comm server;
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &server);
    if (world_rank() == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, GO, server, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (dies && world_rank() == world_size() - 1)
        raise(SIGKILL);
    if (dies)
        pause();
    MPI_Allreduce(&(int){1}, &(int){0}, 1, MPI_INT, MPI_SUM, server);
    MPI_Comm_disconnect(&server);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc > 2);
    if (strcmp(argv[1], "serve") == 0)
        serve(argv + 2);
    else
        call(strcmp(argv[2], "dies") == 0);
    return MPI_Finalize();
}
