/* The copy between a buffer and a mapped window. */
#ifndef VMI_NETMOD_CH4_RMA_LONG_COPY_H
#define VMI_NETMOD_CH4_RMA_LONG_COPY_H

#include "util/base.h"
#include "util/copy.h"

void vmi_ch4_copy_long(void *to, const void *from, size_t size);

static inline void vmi_ch4_copy(void *to, const void *from, size_t size)
{
    if (VMI_LIKELY(size < VMI_MIB))
        vmi_copy(to, from, size);
    else
        vmi_ch4_copy_long(to, from, size);
}

#endif
