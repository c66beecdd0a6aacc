/* On AMD's processors, glibc leaves the string instruction for a loop once a copy exceeds the L2
 * cache. That suits the older ones. On Zen 5 the instruction stays the faster. */
#include "netmod/ch4/rma/long_copy.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <stdbool.h>

static bool is_zen_5(void)
{
    enum { ZEN_5 = 0x1a };
    unsigned signature = 0, unused;
    __get_cpuid(1, &signature, &unused, &unused, &unused);
    return __builtin_cpu_is("amd") && (signature >> 8 & 0xf) + (signature >> 20 & 0xff) == ZEN_5;
}
#endif

VMI_NOINLINE void vmi_ch4_copy_long(void *to, const void *from, size_t size)
{
#ifdef __x86_64__
    /* A virtual machine takes microseconds to answer. */
    static int prefers_string = -1;
    if (prefers_string < 0)
        prefers_string = is_zen_5();
    if (prefers_string && ((uintptr_t) to ^ (uintptr_t) from) % VMI_CACHE_LINE == 0) {
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
        return;
    }
#endif
    memcpy(to, from, size);
}
