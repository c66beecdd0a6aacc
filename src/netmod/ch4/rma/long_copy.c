/* On AMD's processors, glibc leaves the string instruction for a loop once a copy exceeds the L2
 * cache. That suits the older ones. On Zen 5 the instruction stays the faster. */
#include "netmod/ch4/rma/long_copy.h"

#include "util/processor.h"

VMI_NOINLINE void vmi_ch4_copy_long(void *to, const void *from, size_t size)
{
#ifdef __x86_64__
    if (vmi_processor() == VMI_ZEN_5 && ((uintptr_t) to ^ (uintptr_t) from) % VMI_CACHE_LINE == 0) {
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
        return;
    }
#endif
    memcpy(to, from, size);
}
