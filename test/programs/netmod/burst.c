/* usage: burst COUNT SIZE [confined|untested]
 * Rank 0 starts COUNT sends while rank 1 stays out of MPI, and prints how many completed at once.
 * Rank 1 lets them all arrive, then receives and checks them. Nothing else is sent, so -stats shows
 * what the tunables did. "confined" forbids single-copy transfers as a container does.
 * "untested" starts the sends with no other call between them. */
#include "check.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void confine(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

static int is_untested;

static void send_all(int count, int size, uint8_t *buffers)
{
    MPI_Request *requests = zeroed((size_t) count * sizeof *requests);
    int at_once = 0;
    for (int index = 0, is_over = 0; index < count; index++) {
        uint8_t *buffer = buffers + (size_t) index * (size_t) size;
        for (int offset = 0; offset < size; offset++)
            buffer[offset] = pattern_byte((uint64_t) index, (size_t) offset);
        MPI_Isend(buffer, size, MPI_BYTE, 1, index, MPI_COMM_WORLD, &requests[index]);
        if (!is_untested)
            MPI_Test(&requests[index], &is_over, MPI_STATUS_IGNORE);
        if (is_over)
            memset(buffer, 0, (size_t) size);
        at_once += is_over;
    }
    printf("%d completed at once\n", at_once);
    raise_flag("sent");
    /* What has completed must arrive without another call. */
    if (at_once == count)
        await_flag("received");
    for (int index = 0; index < count; index++)
        MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
    free(requests);
}

static void receive_all(int count, int size, uint8_t *buffer)
{
    await_flag("sent");
    MPI_Probe(0, count - 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int index = 0; index < count; index++) {
        MPI_Recv(buffer, size, MPI_BYTE, 0, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int offset = 0; offset < size; offset++)
            CHECK(buffer[offset] == pattern_byte((uint64_t) index, (size_t) offset));
    }
    raise_flag("received");
}

int main(int argc, char **argv)
{
    is_untested = argc > 3 && strcmp(argv[3], "untested") == 0;
    if (argc > 3 && !is_untested)
        confine();
    MPI_Init(&argc, &argv);
    CHECK(argc >= 3 && world_size() == 2);
    int count = (int) number(argv[1]), size = (int) number(argv[2]);
    uint8_t *buffers = zeroed((size_t) count * (size_t) size);
    (world_rank() == 0 ? send_all : receive_all)(count, size, buffers);
    free(buffers);
    return MPI_Finalize();
}
