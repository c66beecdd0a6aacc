/* usage: large CASE
 * Reads and writes of more than INT_MAX items. */
#include "datatype/periodic.h"
#include "io/calls.h"
#include "netmod/footprint.h"

static const MPI_Count PAST_INT = (1LL << 31) + 16, PAST_UNSIGNED = (1LL << 32) + 16;

/* Needs no disk, and sees a count that is cut short. */
static void counts_of_writes(void)
{
    CHECK(symlink("/dev/null", "sink") == 0);
    uint8_t *source = map_periodic(PAST_UNSIGNED, true);
    for (int i = 0; i < 2 * WAY_COUNT; i++) {
        MPI_File file =
            open_file(MPI_COMM_WORLD, i % 2 ? "nfs:sink" : "sink", MPI_MODE_WRONLY, MPI_INFO_NULL);
        struct access access = {file, i / 2, 0, source, PAST_UNSIGNED, MPI_BYTE};
        CHECK(make_access(access, true) == PAST_UNSIGNED);
        MPI_File_close(&file);
    }
}

/* The last 16 bytes are past INT_MAX. Reading them back checks the file and the call apart. */
static void round_trip(struct access access, uint8_t *back)
{
    const uint8_t *source = access.buffer;
    uint8_t last[16];
    CHECK(make_access(access, true) == PAST_INT);
    CHECK(make_access((struct access){access.file, AT, PAST_INT - 16, last, 16, MPI_BYTE}, false) ==
          16);
    CHECK(memcmp(last, source + PAST_INT - 16, 16) == 0);
    MPI_File_seek(access.file, 0, MPI_SEEK_SET);
    MPI_File_seek_shared(access.file, 0, MPI_SEEK_SET);
    memset(back, 0, PAST_INT);
    access.buffer = back;
    CHECK(make_access(access, false) == PAST_INT);
    for (MPI_Count at = 0; at < PAST_INT; at += PERIOD)
        CHECK(memcmp(back + at, source, PAST_INT - at < PERIOD ? PAST_INT - at : PERIOD) == 0);
}

static void every_way(void)
{
    uint8_t *source = map_periodic(PAST_INT, false), *back = zeroed(PAST_INT);
    for (enum way way = AT; way < WAY_COUNT; way++) {
        MPI_File file = open_scratch(MPI_COMM_WORLD, "large");
        round_trip((struct access){file, way, 0, source, PAST_INT, MPI_BYTE}, back);
        MPI_File_close(&file);
    }
    free(back);
}

/* Small blocks, and one of over INT_MAX bytes, on both drivers. */
static void through_views(void)
{
    uint8_t *source = map_periodic(PAST_INT, false), *back = zeroed(PAST_INT);
    for (int variant = 0; variant < 2; variant++) {
        MPI_File file = open_scratch(MPI_COMM_WORLD, variant == 1 ? "nfs:large" : "large");
        MPI_Count block = variant == 0 ? 1000 : PAST_INT - 8;
        MPI_Datatype tile = make_tile(block, block + 3, MPI_BYTE);
        set_view(file, 0, MPI_BYTE, tile, "native");
        round_trip((struct access){file, OWN, 0, source, PAST_INT, MPI_BYTE}, back);
        MPI_File_close(&file);
        MPI_Type_free(&tile);
    }
    free(back);
}

/* Rank 0 has one block of over 4 GiB, between two bytes of rank 1, so one aggregator moves all of
 * it. Its memory is two blocks, a period apart. */
static void through_an_aggregator(void)
{
    bool is_first = world_rank() == 0;
    MPI_Datatype ends, halves;
    MPI_Type_vector_c(2, 1, PAST_UNSIGNED + 1, MPI_BYTE, &ends);
    MPI_Type_vector_c(2, PAST_UNSIGNED / 2, PAST_UNSIGNED / 2 + PERIOD, MPI_BYTE, &halves);
    MPI_File file = open_scratch(MPI_COMM_WORLD, "large");
    set_view(file, is_first, MPI_BYTE, is_first ? MPI_BYTE : committed(ends), "native");
    uint8_t *source = map_periodic(PAST_UNSIGNED + PERIOD, false);
    struct access access = {file,   AT_ALL,           0,
                            source, is_first ? 1 : 2, is_first ? committed(halves) : MPI_BYTE};
    MPI_Count size = is_first ? PAST_UNSIGNED : 2;
    CHECK(make_access(access, true) == size);
    uint8_t *back = map_periodic(PAST_UNSIGNED + PERIOD, true);
    for (MPI_Count at = 0; is_first && at < size; at += PERIOD) {
        MPI_Count part = make_access((struct access){file, AT, at, back, PERIOD, MPI_BYTE}, false);
        CHECK(part >= PERIOD || part == size - at + 1);
        CHECK(memcmp(back, source, part == PERIOD ? part : part - 1) == 0);
    }
    memset(back, 0, PERIOD);
    access.buffer = back;
    CHECK(make_access(access, false) == size);
    CHECK(memcmp(back, source, is_first ? PERIOD : 2) == 0);
    MPI_File_close(&file);
    MPI_Type_free(&halves);
    MPI_Type_free(&ends);
}

/* A list of these blocks would take 4 GiB. */
static void through_single_bytes(void)
{
    const MPI_Count count = (1LL << 28) + 16;
    CHECK(symlink("/dev/null", "sink") == 0);
    MPI_File file = open_file(MPI_COMM_WORLD, "sink", MPI_MODE_RDWR, MPI_INFO_NULL);
    MPI_Datatype tile = make_tile(1, 2, MPI_BYTE);
    set_view(file, 0, MPI_BYTE, tile, "native");
    struct access access = {file, OWN_ALL, 0, map_periodic(count, true), count, MPI_BYTE};
    CHECK(make_access(access, true) == count);
    CHECK(peak_kib() < 1 << 20);
    MPI_File_close(&file);
    MPI_Type_free(&tile);
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {TEST_CASE(counts_of_writes),      TEST_CASE(every_way),
                                      TEST_CASE(through_single_bytes),  TEST_CASE(through_views),
                                      TEST_CASE(through_an_aggregator), {NULL, NULL}};
    return run_case(argc, argv, cases);
}
