/* Prints where in the library each common reduction first reads its root's operand, as a file and
 * an offset. 2 ranks. */
#include "netmod/check.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { BYTES = 4096, CALLS = 20 };

static char *operand;
static void *volatile reader;

static void on_read(int signal, siginfo_t *info, void *context)
{
    (void) signal;
    (void) info;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address */
    reader = (void *) ((ucontext_t *) context)->uc_mcontext.gregs[REG_RIP];
    mprotect(operand, BYTES, PROT_READ); /* NOLINT(bugprone-signal-handler): a system call */
}

static void find_reader(MPI_Datatype type, MPI_Op op)
{
    static char result[BYTES];
    int size;
    MPI_Type_size(type, &size);
    if (world_rank() == 0)
        mprotect(operand, BYTES, PROT_NONE);
    MPI_Reduce(operand, result, BYTES / size, type, op, 0, MPI_COMM_WORLD);
    Dl_info place;
    if (world_rank() == 0 && dladdr(reader, &place))
        printf("%s %#tx\n", place.dli_fname, (char *) reader - (char *) place.dli_fbase);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    operand = mmap(NULL, BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(operand != MAP_FAILED);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_read, .sa_flags = SA_SIGINFO}, NULL);
    const MPI_Datatype types[] = {MPI_DOUBLE, MPI_FLOAT, MPI_INT, MPI_UINT64_T,
                                  MPI_DOUBLE_PRECISION};
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};
    for (int call = 0; call < CALLS; call++)
        find_reader(types[call / 4], ops[call % 4]);
    return MPI_Finalize();
}
