/* Copies for the cases in which memcpy is not the fastest. */
#ifndef VMI_UTIL_COPY_H
#define VMI_UTIL_COPY_H

#include "util/base.h"

#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

enum { VMI_TINY_COPY_LIMIT = 48 };

/* Two or three pieces of a fixed size, which may overlap. A call would cost more. */
static inline void vmi_copy_tiny(void *target, const void *source, size_t size)
{
    uint8_t *to = target;
    const uint8_t *from = source;
    if (size >= 16) {
        memcpy(to, from, 16);
        memcpy(to + size / 2 - 8, from + size / 2 - 8, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (size >= 8) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size > 0) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

/* For data that is often a single number, which is not worth a call. */
static inline void vmi_copy(void *to, const void *from, size_t size)
{
    if (size == sizeof(uint64_t))
        memcpy(to, from, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        memcpy(to, from, sizeof(uint32_t));
    else
        memcpy(to, from, size);
}

#ifdef __x86_64__
static inline void vmi_copy_past_caches(uint8_t *to, const uint8_t *from, size_t size)
{
    size_t head = VMI_MIN(-(uintptr_t) to % VMI_CACHE_LINE, size);
    size_t end = size - (size - head) % VMI_CACHE_LINE;
    memcpy(to, from, head);
#pragma GCC unroll 4
    for (size_t at = head; at < end; at += sizeof(__m128i))
        _mm_stream_si128((__m128i *) (to + at), _mm_loadu_si128((const __m128i *) (from + at)));
    memcpy(to + end, from + end, size - end);
    /* Such stores would otherwise not be ordered before the one that announces them. */
    _mm_sfence();
}
#endif

#endif
