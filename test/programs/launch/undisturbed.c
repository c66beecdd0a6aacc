/* Prints what differs in this process between before MPI_Init, after traffic with every rank, and
 * after MPI_Finalize. */
#include "netmod/check.h"

#include <fenv.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void on_signal(int signal_number, siginfo_t *details, void *context)
{
    (void) signal_number, (void) details, (void) context;
}

static void describe_signals(FILE *file)
{
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int signal_number = 1; signal_number <= SIGRTMAX; signal_number++) {
        struct sigaction action = {0};
        sigaction(signal_number, NULL, &action);
        fprintf(file, "signal %d: %zx %x %d\n", signal_number, (size_t) action.sa_sigaction,
                (unsigned) action.sa_flags, sigismember(&blocked, signal_number));
    }
}

/* A line for each setting. */
static char *describe_process(void)
{
    char *text = NULL, directory[4096];
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    CHECK(file && getcwd(directory, sizeof directory));
    fprintf(file, "\ndirectory %s\nlocale %s\n", directory, setlocale(LC_ALL, NULL));
    describe_signals(file);
    for (int resource = 0; resource < RLIMIT_NLIMITS; resource++) {
        struct rlimit limit;
        getrlimit(resource, &limit);
        fprintf(file, "limit %d: %lu %lu\n", resource, limit.rlim_cur, limit.rlim_max);
    }
    for (char **variable = environ; *variable; variable++)
        fprintf(file, "variable %s\n", *variable);
    mode_t mask = umask(0);
    umask(mask);
    cpu_set_t processors;
    CHECK(sched_getaffinity(0, sizeof processors, &processors) == 0);
    fprintf(file, "umask %o\nprocessors %d\nrounding %d\ntraps %d\npriority %d\n", mask,
            CPU_COUNT(&processors), fegetround(), fegetexcept(), getpriority(PRIO_PROCESS, 0));
    fprintf(file, "dumpable %d\nslack %d\nhuge pages off %d\n", prctl(PR_GET_DUMPABLE),
            prctl(PR_GET_TIMERSLACK), prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0));
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        fprintf(file, "descriptor %d: %x\n", descriptor, (unsigned) fcntl(descriptor, F_GETFL));
    fclose(file);
    return text;
}

static void print_missing(const char *label, const char *lines, const char *others)
{
    for (const char *end; (end = strchr(lines + 1, '\n')); lines = end)
        if (!memmem(others, strlen(others), lines, (size_t) (end + 1 - lines)))
            printf("%s %.*s\n", label, (int) (end - lines - 1), lines + 1);
}

static void compare_with(const char *before)
{
    char *after = describe_process();
    print_missing("lost", before, after);
    print_missing("gained", after, before);
    free(after);
}

int main(int argc, char **argv)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO},
              NULL);
    srandom(1);
    long first_drawn = random();
    srandom(1);
    char *before = describe_process();
    MPI_Init(&argc, &argv);
    enum { BLOCK = 1 << 20 };
    char *blocks = zeroed((size_t) world_size() * BLOCK);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_BYTE, blocks, BLOCK, MPI_BYTE, MPI_COMM_WORLD);
    free(blocks);
    CHECK(random() == first_drawn);
    compare_with(before);
    finish();
    compare_with(before);
    free(before);
    return 0;
}
