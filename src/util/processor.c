#include "util/processor.h"

#include <stdatomic.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

static enum vmi_processor identify(void)
{
#ifdef __x86_64__
    unsigned signature = 0, unused;
    __get_cpuid(1, &signature, &unused, &unused, &unused);
    unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    if (__builtin_cpu_is("amd") && (family == VMI_ZEN_3_OR_4 || family == VMI_ZEN_5))
        return (enum vmi_processor) family;
#endif
    return VMI_PROCESSOR_OTHER;
}

enum vmi_processor vmi_processor(void)
{
    /* A virtual machine takes microseconds to answer. */
    static _Atomic enum vmi_processor known;
    if (!known)
        known = identify();
    return known;
}
