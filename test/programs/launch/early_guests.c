/* usage: early_guests polls|backlog|reconnects|idup|merge
 * Correct programs whose children leave, or come back, while their parents still deal with them. */
#include "../netmod/check.h"

#include <stdbool.h>

enum { RESULT, NEVER_SENT, MESSAGES = 1000 };

static MPI_Comm other;
static bool is_child;

static void make_progress(double seconds)
{
    for (double until = MPI_Wtime() + seconds; MPI_Wtime() < until; usleep(1000))
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
}

static void poll_a_child_that_has_left(void)
{
    if (is_child)
        return;
    MPI_Request request;
    int found = 1;
    MPI_Irecv(NULL, 0, MPI_BYTE, 0, NEVER_SENT, other, &request);
    MPI_Comm_set_errhandler(other, MPI_ERRORS_RETURN);
    CHECK(MPI_Recv(NULL, 0, MPI_BYTE, 0, NEVER_SENT, other, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    CHECK(MPI_Iprobe(0, NEVER_SENT, other, &found, MPI_STATUS_IGNORE) == MPI_SUCCESS && !found);
    MPI_Cancel(&request);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
}

/* The parent computes for longer than -link-timeout. */
static void leave_a_backlog(void)
{
    int values[500];
    if (!is_child)
        sleep(3);
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Request request;
        values[0] = is_child ? i : -1;
        if (is_child)
            MPI_Isend(values, 500, MPI_INT, world_rank(), RESULT, other, &request);
        else
            MPI_Irecv(values, 500, MPI_INT, world_rank(), RESULT, other, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(values[0] == i);
    }
}

static void pass_port(char *port)
{
    if (!is_child && world_rank() == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    int root = is_child ? 0 : world_rank() == 0 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Bcast(port, MPI_MAX_PORT_NAME, MPI_CHAR, root, other);
}

static void meet_again(const char *port, MPI_Comm *again)
{
    (is_child ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, again);
}

static void reconnect_and_say_nothing(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    pass_port(port);
    for (int round = 0; round < 20; round++) {
        MPI_Alltoall((int[2]){0}, 1, MPI_INT, (int[2]){0}, 1, MPI_INT, other);
        MPI_Comm_disconnect(&other);
        meet_again(port, &other);
    }
    if (!is_child)
        make_progress(2);
}

static void connect_while_a_duplicate_is_made(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm duplicate, again;
    MPI_Request request;
    pass_port(port);
    MPI_Comm_idup(other, &duplicate, &request);
    if (!is_child)
        make_progress(0.3);
    meet_again(port, &again);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(again);
    MPI_Barrier(duplicate);
    MPI_Comm_disconnect(&again);
    MPI_Comm_disconnect(&duplicate);
}

/* Only rank 0 has guests, in a context that rank 1 then uses for something else. */
static int merge_beside_guests(char **argv)
{
    MPI_Comm between, merged;
    if (world_rank() == 0)
        MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other,
                       MPI_ERRCODES_IGNORE);
    MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - world_rank(), 0, &between);
    for (int high = 0; high < 2; high++) {
        MPI_Intercomm_merge(between, high == world_rank(), &merged);
        MPI_Barrier(merged);
        MPI_Comm_free(&merged);
    }
    MPI_Comm_free(&between);
    if (world_rank() == 0)
        MPI_Comm_disconnect(&other);
    return finish();
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 2 && world_size() <= 2);
    MPI_Comm_get_parent(&other);
    is_child = other != MPI_COMM_NULL;
    if (!is_child && strcmp(argv[1], "merge") == 0)
        return merge_beside_guests(argv);
    if (!is_child)
        MPI_Comm_spawn(argv[0], argv + 1, world_size(), MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
    if (strcmp(argv[1], "polls") == 0)
        poll_a_child_that_has_left();
    else if (strcmp(argv[1], "backlog") == 0)
        leave_a_backlog();
    else if (strcmp(argv[1], "reconnects") == 0)
        reconnect_and_say_nothing();
    else if (strcmp(argv[1], "idup") == 0)
        connect_while_a_duplicate_is_made();
    MPI_Comm_disconnect(&other);
    return is_child ? MPI_Finalize() : finish();
}
