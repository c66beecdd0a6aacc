/* usage: dynamic spawn COMMAND [KEY VALUE] | dynamic names
 * Uses the launcher's services. As a spawned child, it says where it is and meets its parents. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int count_everyone(MPI_Comm between)
{
    MPI_Comm all;
    int one = 1, count = 0;
    MPI_Intercomm_merge(between, 0, &all);
    MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, all);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&between);
    return count;
}

static void be_child(MPI_Comm parent, const char *argument)
{
    char host[256] = "", directory[4096] = "";
    gethostname(host, sizeof host - 1);
    printf("child with \"%s\" on %s in %s counts %d\n", argument, host,
           getcwd(directory, sizeof directory), count_everyone(parent));
}

static void spawn(char **arguments)
{
    MPI_Info info;
    MPI_Info_create(&info);
    if (arguments[1])
        MPI_Info_set(info, arguments[1], arguments[2]);
    MPI_Comm children;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (MPI_Comm_spawn(arguments[0], (char *[]){"two words", NULL}, 2, info, 0, MPI_COMM_WORLD,
                       &children, MPI_ERRCODES_IGNORE) == MPI_SUCCESS)
        printf("parent counts %d\n", count_everyone(children));
    else
        printf("parent could not spawn\n");
    MPI_Info_free(&info);
}

static void show(const char *step, int result)
{
    printf("%s: %s\n", step, result == MPI_SUCCESS ? "yes" : "no");
}

/* The first rank publishes, and the last looks up. */
static void use_names(int rank, int last)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (rank == 0) {
        show("publish", MPI_Publish_name("ocean model", MPI_INFO_NULL, "port 1"));
        show("publish again", MPI_Publish_name("ocean model", MPI_INFO_NULL, "port 2"));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == last && MPI_Lookup_name("ocean model", MPI_INFO_NULL, port) == MPI_SUCCESS)
        printf("found: %s\n", port);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        show("unpublish", MPI_Unpublish_name("ocean model", MPI_INFO_NULL, "port 1"));
        show("unpublish again", MPI_Unpublish_name("ocean model", MPI_INFO_NULL, "port 1"));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == last)
        show("look up again", MPI_Lookup_name("ocean model", MPI_INFO_NULL, port));
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    MPI_Init(&argc, &argv);
    int rank = 0, size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        be_child(parent, argv[1]);
    else if (strcmp(argv[1], "spawn") == 0)
        spawn(argv + 2);
    else
        use_names(rank, size - 1);
    MPI_Finalize();
    return 0;
}
