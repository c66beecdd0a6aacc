/* usage: many_spawns COUNT
 * Spawns one child after another. Prints by how many bytes a spawn made this process, its daemon
 * and mpirun grow, and how many descriptors they gained in all, once the first half is over. */
#include "../netmod/check.h"

#include <glob.h>

enum { PROCESSES = 3 };

struct usage {
    long bytes, descriptors;
};

static long status_field(long process, const char *name)
{
    char line[256];
    snprintf(line, sizeof line, "/proc/%ld/status", process);
    FILE *file = fopen(line, "r");
    CHECK(file);
    while (fgets(line, sizeof line, file) && strncmp(line, name, strlen(name)) != 0)
        continue;
    CHECK(fclose(file) == 0);
    return number(line + strlen(name));
}

static void measure(struct usage usage[PROCESSES])
{
    /* mpirun looks for finished jobs once a second. */
    for (double until = MPI_Wtime() + 2.5; MPI_Wtime() < until; usleep(1000))
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
    long process = getpid();
    for (int i = 0; i < PROCESSES; i++, process = status_field(process, "PPid:")) {
        char pattern[64];
        glob_t found;
        snprintf(pattern, sizeof pattern, "/proc/%ld/fd/*", process);
        CHECK(glob(pattern, 0, NULL, &found) == 0);
        long kibibytes = status_field(process, "RssAnon:") + status_field(process, "RssShmem:");
        usage[i] = (struct usage){kibibytes * 1024, (long) found.gl_pathc};
        globfree(&found);
    }
}

static void spawn(char *program, int value)
{
    MPI_Comm child;
    int answer = 0;
    MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                   MPI_ERRCODES_IGNORE);
    MPI_Sendrecv(&value, 1, MPI_INT, 0, 0, &answer, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE);
    CHECK(answer == value + 1);
    MPI_Comm_disconnect(&child);
}

int main(int argc, char **argv)
{
    MPI_Comm parent;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        int value = 0;
        MPI_Recv(&value, 1, MPI_INT, 0, 0, parent, MPI_STATUS_IGNORE);
        MPI_Send(&(int){value + 1}, 1, MPI_INT, 0, 0, parent);
        MPI_Comm_disconnect(&parent);
        return MPI_Finalize();
    }
    CHECK(argc == 2);
    int count = (int) number(argv[1]), warm_up = count / 2;
    struct usage before[PROCESSES] = {0}, after[PROCESSES];
    for (int i = 0; i < count; i++) {
        if (i == warm_up)
            measure(before);
        spawn(argv[0], i);
    }
    measure(after);
    for (int i = 0; i < PROCESSES; i++)
        printf("%s %ld %ld\n", (const char *[]){"parent", "vmieyes", "mpirun"}[i],
               (after[i].bytes - before[i].bytes) / (count - warm_up),
               after[i].descriptors - before[i].descriptors);
    return MPI_Finalize();
}
