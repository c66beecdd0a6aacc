/* Bytes that tell which message they belong to, and where in it. */
#ifndef VMI_TEST_PATTERN_H
#define VMI_TEST_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline uint8_t pattern_byte(uint64_t seed, size_t index)
{
    return (uint8_t) (((seed + 1) * 0x9e3779b97f4a7c15U + index * 0x2545f4914f6cdd1dU) >> 56);
}

static inline void pattern_fill(void *bytes, size_t size, uint64_t seed)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *) bytes)[i] = pattern_byte(seed, i);
}

static inline bool pattern_matches(const void *bytes, size_t size, uint64_t seed)
{
    for (size_t i = 0; i < size; i++)
        if (((const uint8_t *) bytes)[i] != pattern_byte(seed, i))
            return false;
    return true;
}

/* Mostly small sizes, with some up to limit. */
static inline size_t pattern_size(uint64_t seed, size_t limit)
{
    size_t choice = (size_t) pattern_byte(seed, 1) << 8 | pattern_byte(seed, 2);
    return seed % 16 == 7 ? limit - choice % 2 * choice % limit : choice % 300;
}

#endif
