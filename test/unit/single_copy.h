#ifndef VMI_TEST_UNIT_SINGLE_COPY_H
#define VMI_TEST_UNIT_SINGLE_COPY_H

#include "unit.h"

#include <sys/uio.h>
#include <unistd.h>

/* qemu-user lacks these calls, and some containers forbid them. */
static inline void skip_without_single_copy(void)
{
    if (process_vm_readv(getpid(), NULL, 0, NULL, 0, 0) != 0)
        skip();
}

#endif
