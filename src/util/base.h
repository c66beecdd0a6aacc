/* Small macros that C lacks. */
#ifndef VMI_UTIL_BASE_H
#define VMI_UTIL_BASE_H

#include <stddef.h>

#define VMI_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define VMI_MIN(a, b) ((a) < (b) ? (a) : (b))
#define VMI_MAX(a, b) ((a) > (b) ? (a) : (b))
#define VMI_ROUND_UP(value, unit) (((value) + (unit) -1) / (unit) * (unit))
#define VMI_CONTAINER_OF(pointer, type, member)                                                    \
    ((type *) (void *) ((char *) (pointer) -offsetof(type, member)))

#define VMI_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define VMI_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define VMI_NOINLINE __attribute__((noinline))
#define VMI_ALWAYS_INLINE inline __attribute__((always_inline))
#define VMI_UNUSED __attribute__((unused))

#define VMI_KIB ((size_t) 1024)
#define VMI_MIB (VMI_KIB * 1024)
enum { VMI_CACHE_LINE = 64 };

#endif
