/* vmitune's own benchmark. Each rank of the first half streams messages of many sizes to one of the
 * second half, so in a job of two equal sites or hosts every pair crosses between them. The figure
 * is the geometric mean of the seconds per message, in which every size counts alike.
 *
 * Given arguments of the form VARIABLE=VALUE, it times nothing. It answers with a character for
 * each: = if that would change no tunable of any rank, for the links that this job has. */
#include "util/config/tunables.h"
#include "util/memory.h"
#include "util/words.h"

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SMALLEST = 128, LARGEST = 8 << 20, WINDOW_BYTES = 1 << 20, WINDOW_LIMIT = 16 };
enum { TAG_DATA, TAG_AGAIN };
static const double seconds_per_size = 0.015;

struct pair {
    int peer, sends;
    char *buffer;
};

/* The receiver keeps the time, and says after each window whether to go on. */
static double time_per_message(const struct pair *pair, int size, double least_seconds)
{
    MPI_Request requests[WINDOW_LIMIT];
    MPI_Status statuses[WINDOW_LIMIT];
    int window = WINDOW_BYTES / size + 1, messages = 0, again = 1;
    window = window < WINDOW_LIMIT ? window : WINDOW_LIMIT;
    double start = MPI_Wtime();
    for (; again; messages += window) {
        for (int i = 0; i < window; i++) {
            char *message = pair->buffer + (size_t) i * (size_t) size;
            if (pair->sends)
                MPI_Isend(message, size, MPI_BYTE, pair->peer, TAG_DATA, MPI_COMM_WORLD,
                          &requests[i]);
            else
                MPI_Irecv(message, size, MPI_BYTE, pair->peer, TAG_DATA, MPI_COMM_WORLD,
                          &requests[i]);
        }
        MPI_Waitall(window, requests, statuses);
        again = MPI_Wtime() - start < least_seconds;
        if (pair->sends)
            MPI_Recv(&again, 1, MPI_INT, pair->peer, TAG_AGAIN, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(&again, 1, MPI_INT, pair->peer, TAG_AGAIN, MPI_COMM_WORLD);
    }
    return (MPI_Wtime() - start) / messages;
}

static double measure(int peer, int sends)
{
    struct pair pair = {peer, sends, malloc(LARGEST)};
    if (!pair.buffer) {
        MPI_Abort(MPI_COMM_WORLD, 1);
        return 0;
    }
    memset(pair.buffer, 1, LARGEST);
    time_per_message(&pair, LARGEST, 0); /* opens the link, and widens TCP's window */
    double logarithms = 0;
    int sizes = 0;
    for (int size = SMALLEST; size <= LARGEST; size *= 4, sizes++)
        logarithms += log(time_per_message(&pair, size, seconds_per_size));
    free(pair.buffer);
    return sends ? exp(logarithms / sizes) : 0;
}

static int ranks_near(int split_type, const char *resource)
{
    MPI_Info info;
    MPI_Comm near;
    int count = 0;
    MPI_Info_create(&info);
    if (resource)
        MPI_Info_set(info, "mpi_hw_resource_type", resource);
    MPI_Comm_split_type(MPI_COMM_WORLD, split_type, 0, info, &near);
    MPI_Comm_size(near, &count);
    MPI_Comm_free(&near);
    MPI_Info_free(&info);
    return count;
}

static bool changes_nothing(const char *assignment, const bool is_used[VMI_LINK_CLASSES])
{
    struct vmi_words environment = {0};
    struct vmi_config before, after;
    vmi_words_add_all(&environment, environ);
    bool is_same = vmi_config_load_from(&environment, &before, NULL) == VMI_OK;
    vmi_words_put(&environment, assignment);
    is_same &= vmi_config_load_from(&environment, &after, NULL) == VMI_OK;
    vmi_words_free(&environment);
    for (const struct vmi_tunable *row = vmi_tunables; row < vmi_tunables + VMI_TUNABLES; row++)
        for (enum vmi_link_class link_class = 0; is_same && link_class < VMI_LINK_CLASSES;
             link_class++)
            is_same =
                !is_used[link_class] || strcmp(vmi_tunable_text(row, &before, link_class).text,
                                               vmi_tunable_text(row, &after, link_class).text) == 0;
    return is_same;
}

static void answer(char *const *assignments, int count, int ranks)
{
    int on_host = ranks_near(MPI_COMM_TYPE_SHARED, NULL),
        at_site = ranks_near(MPI_COMM_TYPE_HW_GUIDED, "site");
    const bool is_used[VMI_LINK_CLASSES] = {[VMI_LINK_HOST] = true,
                                            [VMI_LINK_SITE] = at_site > on_host,
                                            [VMI_LINK_WAN] = ranks > at_site};
    unsigned char *marks = vmi_allocate_zeroed((size_t) count + 1, 1);
    for (int i = 0; i < count; i++)
        marks[i] = changes_nothing(assignments[i], is_used) ? '=' : 'x';
    MPI_Allreduce(MPI_IN_PLACE, marks, count, MPI_UNSIGNED_CHAR, MPI_MAX, MPI_COMM_WORLD);
    printf("vmitune-answer %s\n", marks);
    free(marks);
}

int main(int argc, char **argv)
{
    int rank = 0, ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc > 1) {
        answer(argv + 1, argc - 1, ranks);
        MPI_Finalize();
        return 0;
    }
    int half = ranks / 2;
    if (half == 0) {
        fputs("The built-in benchmark needs at least two ranks; give -np 2.\n", stderr);
        MPI_Finalize();
        return 1;
    }
    double own = 0, slowest = 0;
    if (rank < half)
        own = measure(rank + ranks - half, 1);
    else if (rank >= ranks - half)
        own = measure(rank - (ranks - half), 0);
    MPI_Allreduce(&own, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    /* From every rank, so that the vmitune at each site reads the same figure. */
    printf("vmitune-seconds %.6e\n", slowest);
    MPI_Finalize();
    return 0;
}
