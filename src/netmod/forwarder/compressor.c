#include "netmod/forwarder/compressor.h"

#include "util/base.h"
#include "util/clock.h"

#include <blosc.h>
#include <string.h>

#define MOST_SPARE_TIME ((int64_t) (20 * VMI_MILLISECOND))

enum {
    LEVEL = 9, /* of LZ4, which is fast at any */
    NUMBER_SIZE = 8,
    SAMPLES = 64,
    LEAST_GAIN_IN = 32, /* a body must shrink by one part in so many */
    LONGEST_PAUSE = 15,
};

void vmi_compressor_observe(struct vmi_compressor *compressor, bool trunk_is_full, uint64_t now)
{
    int64_t elapsed = (int64_t) VMI_MIN(now - compressor->updated_at, VMI_SECOND);
    int64_t earned = compressor->trunk_is_full ? 2 * elapsed : elapsed / 16;
    compressor->spare_time = VMI_MIN(compressor->spare_time + earned, MOST_SPARE_TIME);
    compressor->updated_at = now;
    compressor->trunk_is_full = trunk_is_full;
}

/* Shuffling gathers like bytes of numbers, but would cut up runs of zeros. */
static bool is_sparse(const uint8_t *body, size_t size)
{
    static const uint8_t zero[NUMBER_SIZE];
    size_t stride = (size / NUMBER_SIZE / SAMPLES - 1) | 1;
    unsigned zeros = 0;
    for (size_t sample = 0; sample < SAMPLES; sample++)
        zeros += memcmp(body + sample * stride * NUMBER_SIZE, zero, NUMBER_SIZE) == 0;
    return zeros > SAMPLES / 2;
}

bool vmi_compressor_shrink(struct vmi_compressor *compressor, uint8_t *body, uint32_t *size)
{
    uint64_t start = vmi_clock_now();
    vmi_compressor_observe(compressor, false, start);
    if (*size < VMI_SMALLEST_COMPRESSED || compressor->spare_time <= 0)
        return false;
    if (compressor->packets_to_skip > 0) {
        compressor->packets_to_skip--;
        return false;
    }
    uint8_t compressed[VMI_PACKET_BODY_LIMIT];
    int result = blosc_compress_ctx(LEVEL, is_sparse(body, *size) ? BLOSC_NOSHUFFLE : BLOSC_SHUFFLE,
                                    NUMBER_SIZE, *size, body, compressed,
                                    *size - *size / LEAST_GAIN_IN, BLOSC_LZ4_COMPNAME, *size, 1);
    compressor->updated_at = vmi_clock_now();
    compressor->spare_time -= (int64_t) (compressor->updated_at - start);
    if (result <= 0) {
        compressor->packets_to_skip = compressor->pause;
        compressor->pause = VMI_MIN(2 * compressor->pause + 1, LONGEST_PAUSE);
        return false;
    }
    compressor->pause = 0;
    *size = (uint32_t) result;
    memcpy(body, compressed, *size);
    return true;
}

size_t vmi_decompress(const void *bytes, size_t size, uint8_t body[VMI_PACKET_BODY_LIMIT])
{
    size_t whole = 0;
    if (blosc_cbuffer_validate(bytes, size, &whole) != 0 || whole > VMI_PACKET_BODY_LIMIT)
        return 0;
    return blosc_decompress_ctx(bytes, body, whole, 1) == (int) whole ? whole : 0;
}
