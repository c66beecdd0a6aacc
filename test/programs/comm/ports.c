/* Bad ports, sockets and programs are errors, and good sockets are left as they were. 2 ranks. */
#include "requests/cases.h"

#include <sys/socket.h>
#include <sys/un.h>

static void bad_port_names_are_errors(void)
{
    const char *names[] = {"", "nonsense", "tag#2000000000$", "tag#-2000000000$"};
    MPI_Comm inter;
    set_default_handler(MPI_ERRORS_RETURN);
    for (int i = 0; i < LENGTH(names); i++) {
        CHECK(class_of(MPI_Close_port(names[i])) == MPI_ERR_PORT);
        CHECK(class_of(MPI_Comm_connect(names[i], MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter)) ==
              MPI_ERR_PORT);
    }
    set_default_handler(MPI_ERRORS_ARE_FATAL);
}

static void the_world_is_not_disconnected(void)
{
    set_default_handler(MPI_ERRORS_RETURN);
    CHECK(class_of(MPI_Comm_disconnect(&(MPI_Comm){MPI_COMM_WORLD})) == MPI_ERR_COMM);
    set_default_handler(MPI_ERRORS_ARE_FATAL);
}

static void joining_a_closed_socket_is_an_error(void)
{
    int ends[2];
    MPI_Comm inter;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    shutdown(ends[1], SHUT_WR);
    set_default_handler(MPI_ERRORS_RETURN);
    CHECK(MPI_Comm_join(ends[0], &inter) != MPI_SUCCESS);
    close(ends[1]);
    CHECK(MPI_Comm_join(ends[0], &inter) != MPI_SUCCESS);
    set_default_handler(MPI_ERRORS_ARE_FATAL);
    close(ends[0]);
}

static int socket_to_partner(void)
{
    const struct sockaddr_un address = {AF_UNIX, "join.socket"};
    const struct sockaddr *name = (const struct sockaddr *) &address;
    int own = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(own >= 0);
    if (is_upper())
        CHECK(bind(own, name, sizeof address) == 0 && listen(own, 1) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!is_upper()) {
        CHECK(connect(own, name, sizeof address) == 0);
        return own;
    }
    int accepted = accept(own, NULL, NULL);
    close(own);
    unlink(address.sun_path);
    return accepted;
}

static void a_joined_socket_still_blocks(void)
{
    int end = socket_to_partner(), value = world_rank();
    MPI_Comm inter;
    MPI_Comm_join(end, &inter);
    CHECK(!(fcntl(end, F_GETFL) & O_NONBLOCK));
    MPI_Sendrecv_replace(&value, 1, MPI_INT, 0, 0, 0, 0, inter, MPI_STATUS_IGNORE);
    CHECK(value == partner());
    MPI_Comm_disconnect(&inter);
    close(end);
}

static void a_failed_spawn_sets_its_error_codes(void)
{
    int codes[2] = {MPI_SUCCESS, MPI_SUCCESS};
    MPI_Comm comm = lenient_world(), inter;
    CHECK(class_of(MPI_Comm_spawn("./missing", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, comm, &inter,
                                  codes)) == MPI_ERR_SPAWN);
    CHECK(class_of(codes[0]) == MPI_ERR_SPAWN && class_of(codes[1]) == MPI_ERR_SPAWN);
    MPI_Comm_free(&comm);
}

static void spawning_nobody_is_an_error(void)
{
    MPI_Comm comm = lenient_world(), inter;
    CHECK(class_of(MPI_Comm_spawn("true", MPI_ARGV_NULL, 0, MPI_INFO_NULL, 0, comm, &inter,
                                  MPI_ERRCODES_IGNORE)) == MPI_ERR_SPAWN);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {
        CASE(bad_port_names_are_errors),           CASE(the_world_is_not_disconnected),
        CASE(joining_a_closed_socket_is_an_error), CASE(a_joined_socket_still_blocks),
        CASE(a_failed_spawn_sets_its_error_codes), CASE(spawning_nobody_is_an_error),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
