#include "netmod/ch4/rma/long_copy.h"

#include "util/processor.h"

#ifdef __x86_64__
/* How many of these bytes are worth keeping in the cache. memcpy judges each copy alone, but copies
 * that continue each other fill the cache together. */
static size_t bytes_to_cache(const uint8_t *to, size_t size)
{
    enum { CACHED_PER_RUN = 8 * 1024 * 1024 }; /* a quarter of a die's L3 */
    static const uint8_t *run_end;
    static size_t room;
    if (to != run_end)
        room = CACHED_PER_RUN;
    run_end = to + size;
    size_t cached = VMI_MIN(size, room);
    room -= cached;
    return cached;
}
#endif

VMI_NOINLINE void vmi_ch4_copy_long(uint8_t *to, const uint8_t *from, size_t size)
{
#ifdef __x86_64__
    /* On AMD's processors, glibc leaves the string instruction for a loop once a copy exceeds the
     * L2 cache. That suits the older ones. On Zen 5 the instruction stays the faster. */
    if (vmi_processor() == VMI_ZEN_5 && size >= VMI_MIB &&
        ((uintptr_t) to ^ (uintptr_t) from) % VMI_CACHE_LINE == 0) {
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
        return;
    }
    size_t cached = vmi_processor() == VMI_ZEN_3_OR_4 ? bytes_to_cache(to, size) : size;
    if (cached < size)
        vmi_copy_past_caches(to + cached, from + cached, size - cached);
    size = cached;
#endif
    memcpy(to, from, size);
}
