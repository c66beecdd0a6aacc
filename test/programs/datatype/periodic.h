/* Buffers of many gigabytes that take little memory. */
#ifndef VMI_TEST_DATATYPE_PERIODIC_H
#define VMI_TEST_DATATYPE_PERIODIC_H

#include "netmod/check.h"

#include <stdbool.h>
#include <sys/mman.h>

enum { PERIOD = 1021 * 4096 };

/* The pattern repeats, at a distance that divides no power of two. All periods are the same pages,
 * so any size takes 4 MiB. */
static inline uint8_t *map_periodic(MPI_Count size, bool is_blank)
{
    int descriptor = memfd_create("periodic", MFD_CLOEXEC);
    CHECK(descriptor >= 0 && ftruncate(descriptor, PERIOD) == 0);
    uint8_t *bytes = mmap(NULL, size + PERIOD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(bytes != MAP_FAILED);
    for (MPI_Count at = 0; at < size; at += PERIOD)
        CHECK(mmap(bytes + at, PERIOD, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor,
                   0) != MAP_FAILED);
    close(descriptor);
    for (size_t i = 0; !is_blank && i < PERIOD; i++)
        bytes[i] = pattern_byte(1, i);
    return bytes;
}

#endif
