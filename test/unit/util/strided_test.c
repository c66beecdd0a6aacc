/* Seeded random shapes, copied in random pieces, against a list of every byte's place. */
#include "util/strided.h"

#include "../unit.h"
#include "util/base.h"

#include <stdlib.h>
#include <string.h>

enum { SHAPES = 2000, SPACE = 1 << 20, LONGEST = 1 << 15 };

static uint8_t space[SPACE], stream[LONGEST];
static ptrdiff_t places[LONGEST];

static size_t below(unsigned *seed, size_t limit)
{
    return (size_t) rand_r(seed) % limit;
}

/* Fills places, and returns how many. Blocks never overlap. */
static size_t make_shape(unsigned *seed, struct vmi_strided *strided)
{
    static const size_t block_sizes[] = {1, 3, 4, 8, 15, 16, 33, 48, 49, 64, 65, 256, 257};
    size_t size = block_sizes[below(seed, VMI_COUNT_OF(block_sizes))], span = size;
    vmi_strided_init(strided, space + SPACE / 2, size);
    for (size_t byte = 0; byte < size; byte++)
        places[byte] = (ptrdiff_t) (SPACE / 2 + byte);
    for (size_t levels = below(seed, 4); levels > 0; levels--) {
        size_t count = 1 + below(seed, 5), gap = below(seed, 2) * below(seed, 9);
        ptrdiff_t stride = (ptrdiff_t) (span + gap) * (below(seed, 4) ? 1 : -1);
        assert_true(vmi_strided_repeat(strided, count, stride));
        for (size_t byte = size; byte < count * size; byte++)
            places[byte] = places[byte - size] + stride;
        size *= count;
        span = (span + gap) * count;
    }
    return size;
}

static void pieces_land_where_the_shape_says(void **state VMI_UNUSED)
{
    unsigned seed = 1;
    for (int shape = 0; shape < SHAPES; shape++) {
        struct vmi_strided in, out;
        size_t size = make_shape(&seed, &in);
        out = in;
        for (size_t byte = 0; byte < size; byte++)
            stream[byte] = (uint8_t) (1 + below(&seed, 255));
        for (size_t done = 0, piece; done < size; done += piece) {
            piece = 1 + below(&seed, size - done);
            vmi_strided_scatter(&in, stream + done, piece);
        }
        for (size_t byte = 0; byte < size; byte++)
            assert_int_equal(space[places[byte]], stream[byte]);
        memset(stream, 0, size);
        for (size_t done = 0, piece; done < size; done += piece) {
            piece = 1 + below(&seed, size - done);
            vmi_strided_gather(&out, stream + done, piece);
        }
        for (size_t byte = 0; byte < size; byte++) {
            assert_int_equal(space[places[byte]], stream[byte]);
            space[places[byte]] = 0;
        }
    }
    for (size_t byte = 0; byte < SPACE; byte++)
        assert_int_equal(space[byte], 0);
}

static void too_deep_a_shape_is_refused(void **state VMI_UNUSED)
{
    struct vmi_strided strided;
    vmi_strided_init(&strided, space, 1);
    for (unsigned level = 0; level < VMI_STRIDED_LEVELS; level++)
        assert_true(vmi_strided_repeat(&strided, 2, 2 << (2 * level)));
    assert_false(vmi_strided_repeat(&strided, 2, 1 << 16));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_land_where_the_shape_says),
        cmocka_unit_test(too_deep_a_shape_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
