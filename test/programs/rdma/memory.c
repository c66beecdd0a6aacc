/* usage: memory [replace] [fork] [reuse SIZE] [once SIZE]
 * What a registration cache must survive, between two ranks.
 *   replace  both ranks replace the pages under a buffer that they have used, in every way
 *   fork     both fork and call system() between messages, and the child writes to the buffer
 *   reuse    ten messages, each in a fresh block from malloc; -stats shows the hits
 *   once     one such message */
#include "../netmod/check.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { SIZE = 128 * 1024, PAGE = 4096 };

static uint64_t message;

static void check_content(const uint8_t *buffer, size_t size)
{
    for (size_t offset = 0; offset < size; offset += 61)
        CHECK(buffer[offset] == pattern_byte(message, offset));
}

/* Rank 0 always sends, so its stale pages would show as old bytes, and rank 1's as lost ones. */
static void transfer(uint8_t *buffer, size_t size)
{
    message++;
    if (world_rank() == 0) {
        for (size_t offset = 0; offset < size; offset += 61)
            buffer[offset] = pattern_byte(message, offset);
        MPI_Send(buffer, (int) size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer, (int) size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check_content(buffer, size);
    }
}

static uint8_t *map(void *address, size_t size, int flags)
{
    uint8_t *memory =
        mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void replace_private_pages(void)
{
    uint8_t *buffer = map(NULL, SIZE, 0);
    transfer(buffer, SIZE);
    transfer(buffer, SIZE);
    CHECK(syscall(SYS_munmap, buffer, SIZE) == 0);
    transfer(map(buffer, SIZE, MAP_FIXED_NOREPLACE), SIZE);
    map(buffer + PAGE, PAGE, MAP_FIXED);
    transfer(buffer, SIZE);
    CHECK(madvise(buffer + SIZE - PAGE, PAGE, MADV_DONTNEED) == 0);
    transfer(buffer, SIZE);

    uint8_t *other = map(NULL, SIZE, 0);
    transfer(other, SIZE);
    CHECK(mremap(other, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, buffer) == buffer);
    map(other, SIZE, MAP_FIXED_NOREPLACE);
    transfer(buffer, SIZE);
    transfer(other, SIZE);
}

static void trim_heap(void)
{
    for (int round = 0; round < 3; round++) {
        uint8_t *block = malloc(SIZE);
        CHECK(block);
        transfer(block, SIZE);
        free(block);
        CHECK(malloc_trim(0) == 1);
    }
}

/* No call names these pages when they go. */
static void truncate_file(void)
{
    int file = memfd_create("buffer", 0);
    CHECK(file >= 0 && ftruncate(file, SIZE) == 0);
    uint8_t *buffer = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(buffer != MAP_FAILED);
    transfer(buffer, SIZE);
    CHECK(ftruncate(file, 0) == 0 && ftruncate(file, SIZE) == 0);
    transfer(buffer, SIZE);
}

/* Untouched, it is the kernel's shared page of zeros, until the first store. */
static void write_after_read_only(void)
{
    uint8_t *buffer = map(NULL, SIZE, 0);
    if (world_rank() == 0) {
        CHECK(mprotect(buffer, SIZE, PROT_READ) == 0);
        MPI_Send(buffer, SIZE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        CHECK(mprotect(buffer, SIZE, PROT_READ | PROT_WRITE) == 0);
    } else {
        memset(buffer, 1, SIZE);
        MPI_Recv(buffer, SIZE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(!memchr(buffer, 1, SIZE));
    }
    transfer(buffer, SIZE);
}

static void fork_between_messages(void)
{
    uint8_t *buffer = zeroed(SIZE);
    transfer(buffer, SIZE);
    pid_t child = fork();
    if (child == 0) {
        int is_wrong = buffer[0] != pattern_byte(message, 0);
        memset(buffer, 0, SIZE);
        free(buffer);
        malloc_trim(0);
        _exit(is_wrong);
    }
    transfer(buffer, SIZE);
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    check_content(buffer, SIZE);
    status = system("exit 3"); /* NOLINT(cert-env33-c): the call under test */
    CHECK(WEXITSTATUS(status) == 3);
    transfer(buffer, SIZE);
    free(buffer);
}

static void reuse(size_t size, int rounds)
{
    for (int round = 0; round < rounds; round++) {
        uint8_t *block = malloc(size);
        CHECK(block);
        transfer(block, size);
        free(block);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Barrier(
        MPI_COMM_WORLD); /* a link that is still being set up would stream its first chunks */
    CHECK(argc >= 2 && world_size() == 2);
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "replace") == 0) {
            replace_private_pages();
            trim_heap();
            truncate_file();
            write_after_read_only();
        } else if (strcmp(argv[i], "fork") == 0) {
            fork_between_messages();
        } else {
            int rounds = strcmp(argv[i], "reuse") == 0 ? 10 : 1;
            CHECK(++i < argc);
            reuse((size_t) number(argv[i]), rounds);
        }
    }
    return finish();
}
