/* What the netmod's test programs share. A failed check ends the job. */
#ifndef VMI_TEST_NETMOD_CHECK_H
#define VMI_TEST_NETMOD_CHECK_H

#include <mpi.h>

#include <fcntl.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

#define CHECK(condition) ((condition) ? (void) 0 : check_failed(__FILE__, __LINE__, #condition))

static _Noreturn inline void check_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

static inline int world_rank(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static inline int world_size(void)
{
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return size;
}

static inline void *zeroed(size_t size)
{
    void *block = calloc(size + 1, 1);
    CHECK(block);
    return block;
}

static inline long number(const char *text)
{
    return strtol(text, NULL, 10);
}

static inline uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return *state >> 33;
}

/* Never zero, and different for nearby offsets and for different messages. */
static inline uint8_t pattern_byte(uint64_t message, size_t offset)
{
    return (uint8_t) (1 + (message * 131 + offset + (offset >> 8) * 7 + (offset >> 16)) % 255);
}

/* Ranks that must stay out of MPI meet through files in the test's folder. */
static inline void raise_flag(const char *name)
{
    int descriptor = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    CHECK(descriptor >= 0);
    close(descriptor);
}

static inline void await_flag(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(1000);
}

static inline int finish(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0)
        puts("ok");
    return MPI_Finalize();
}

#endif
