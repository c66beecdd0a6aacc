/* What this process holds of the host's resources. */
#ifndef VMI_TEST_FOOTPRINT_H
#define VMI_TEST_FOOTPRINT_H

#include "netmod/check.h"

#include <dirent.h>
#include <sys/resource.h>

static inline long peak_kib(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_maxrss;
}

static inline long peak_mebibytes(void)
{
    return peak_kib() >> 10;
}

static inline long peak_bytes(void)
{
    return peak_kib() * 1024;
}

/* A few too many, so good only for differences. */
static inline long count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    long count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

#endif
