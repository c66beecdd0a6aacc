/* The copy between a buffer and a mapped window. It is for one thread only. */
#ifndef VMI_NETMOD_CH4_RMA_LONG_COPY_H
#define VMI_NETMOD_CH4_RMA_LONG_COPY_H

#include "util/base.h"
#include "util/copy.h"

void vmi_ch4_copy_long(uint8_t *to, const uint8_t *from, size_t size);

static inline void vmi_ch4_copy(void *to, const void *from, size_t size)
{
    if (VMI_LIKELY(size < 64 * VMI_KIB))
        vmi_copy(to, from, size);
    else
        vmi_ch4_copy_long(to, from, size);
}

#endif
