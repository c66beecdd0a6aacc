/* usage: views CASE
 * Views and calls that must give the right file. */
#include "io/calls.h"

#include <arpa/inet.h>

enum { MOST_RANKS = 64 };

/* Each rank has a column of two fields. Each number is its own place in the file. */
static void indexed_subarrays(void)
{
    enum { SIDE = 3, CELLS = 2 * SIDE * SIDE };
    int width = SIDE * world_size(), first = SIDE * world_rank(), numbers[CELLS];
    MPI_Datatype field, fields;
    MPI_Type_create_subarray(2, (int[]){SIDE, width}, (int[]){SIDE, SIDE}, (int[]){0, first},
                             MPI_ORDER_C, MPI_INT, &field);
    MPI_Type_indexed(2, (int[]){1, 1}, (int[]){0, 1}, field, &fields);
    for (int i = 0; i < CELLS; i++)
        numbers[i] = i / SIDE * width + first + i % SIDE;
    for (enum way way = AT; way < SHARED; way++) {
        MPI_File file = open_scratch(MPI_COMM_WORLD, "fields");
        set_view(file, 0, MPI_INT, committed(fields), "native");
        make_access((struct access){file, way, 0, numbers, CELLS, MPI_INT}, true);
        int found[CELLS * MOST_RANKS + 1];
        CHECK(read_plainly("fields", found, sizeof found) == sizeof numbers * world_size());
        for (int i = 0; i < CELLS * world_size(); i++)
            CHECK(found[i] == i);
        MPI_File_close(&file);
    }
    MPI_Type_free(&fields);
    MPI_Type_free(&field);
}

/* Rank by rank, with offsets or file pointers that put each after the one before. */
static MPI_Count access_in_turn(struct access access, bool writes)
{
    if (access.way >= OWN && access.way < SHARED)
        MPI_File_seek(access.file, access.offset, MPI_SEEK_SET);
    if (access.way != SHARED && access.way != SHARED_NONBLOCKING)
        return make_access(access, writes);
    MPI_Count bytes = 0;
    for (int rank = 0; rank < world_size(); rank++) {
        if (rank == world_rank())
            bytes = make_access(access, writes);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return bytes;
}

/* Every other long of memory goes to two of every three places in the file. The file lacks the
 * last one when it is read. */
static void external32_in(enum way way, MPI_Datatype spaced, MPI_Datatype tile)
{
    int rank = world_rank(), ranks = world_size();
    MPI_File file = open_scratch(MPI_COMM_WORLD, "portable");
    set_view(file, 0, MPI_LONG, tile, "external32");
    long numbers[4] = {rank + 1, 77, -rank - 1, 77};
    struct access access = {file, way, 2 * rank, numbers, 2, spaced};
    CHECK(access_in_turn(access, true) == 2 * sizeof(long));
    uint32_t found[3 * MOST_RANKS];
    CHECK(read_plainly("portable", found, sizeof found) == (size_t) (3 * ranks - 1) * 4);
    CHECK((int) ntohl(found[3 * rank]) == rank + 1);
    CHECK((int) ntohl(found[3 * rank + 1]) == -rank - 1);

    MPI_File_set_size(file, (3 * ranks - 2) * 4);
    set_view(file, 0, MPI_LONG, tile, "external32");
    numbers[0] = numbers[2] = 77;
    bool is_last = rank == ranks - 1;
    CHECK(access_in_turn(access, false) == (is_last ? 1 : 2) * (int) sizeof(long));
    CHECK(numbers[0] == rank + 1 && numbers[2] == (is_last ? 77 : -rank - 1));
    CHECK(numbers[1] == 77 && numbers[3] == 77);

    MPI_Aint extent;
    MPI_File_get_type_extent(file, tile, &extent);
    CHECK(extent == 3 * 4);
    MPI_Offset start;
    MPI_Datatype element, copy;
    char representation[MPI_MAX_DATAREP_STRING];
    int size;
    MPI_File_get_view(file, &start, &element, &copy, representation);
    MPI_Type_size(copy, &size);
    CHECK(element == MPI_LONG && size == 2 * sizeof(long));
    MPI_Type_free(&copy);
    MPI_File_close(&file);
}

static void external32(void)
{
    MPI_Datatype spaced = make_tile(1, 2, MPI_LONG), tile = make_tile(2, 3, MPI_LONG);
    for (enum way way = AT; way < WAY_COUNT; way++)
        external32_in(way, spaced, tile);
    MPI_Type_free(&tile);
    MPI_Type_free(&spaced);
}

static void absolute_addresses(void)
{
    int numbers[2] = {0};
    MPI_Aint places[2];
    MPI_Get_address(&numbers[1], &places[0]);
    MPI_Get_address(&numbers[0], &places[1]);
    MPI_Datatype swapped;
    MPI_Type_create_hindexed_block(2, 1, places, MPI_INT, &swapped);
    for (int i = 0; i < 2 * WAY_COUNT; i++) {
        const char *representation = i % 2 ? "external32" : "native";
        MPI_File file = open_scratch(MPI_COMM_WORLD, "bottom");
        struct access access = {file, i / 2, 2 * world_rank(), MPI_BOTTOM, 1, committed(swapped)};
        numbers[0] = world_rank();
        numbers[1] = -1;
        set_view(file, 0, MPI_INT, MPI_INT, representation);
        access_in_turn(access, true);
        set_view(file, 0, MPI_INT, MPI_INT, representation);
        access.buffer = numbers;
        access.count = 2;
        access.type = MPI_INT;
        access_in_turn(access, false);
        CHECK(numbers[0] == -1 && numbers[1] == world_rank());
        MPI_File_close(&file);
    }
    MPI_Type_free(&swapped);
}

static void empty_views(void)
{
    MPI_Datatype empty;
    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_File file = open_scratch(MPI_COMM_WORLD, "empty");
    MPI_File_set_size(file, 100);
    for (int i = 0; i < 2 * WAY_COUNT; i++) {
        set_view(file, 8, i % 2 ? empty : MPI_INT, committed(empty), "native");
        struct access access = {file, i / 2, 0, NULL, i % 2, i % 2 ? empty : MPI_INT};
        CHECK(make_access(access, true) == 0 && make_access(access, false) == 0);
        MPI_Offset position;
        CHECK(MPI_File_seek(file, 0, MPI_SEEK_END) == MPI_SUCCESS);
        CHECK(MPI_File_get_byte_offset(file, 0, &position) == MPI_SUCCESS);
        CHECK(MPI_File_get_position(file, &position) == MPI_SUCCESS && position == 0);
    }
    set_view(file, 200, MPI_INT, MPI_INT, "native");
    CHECK(MPI_File_seek(file, 0, MPI_SEEK_END) == MPI_SUCCESS);
    MPI_File_close(&file);
    MPI_Type_free(&empty);
}

/* The ranks' numbers alternate in the file. */
static MPI_File open_alternating(const char *name, MPI_Info info)
{
    MPI_File file =
        open_file(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_EXCL, info);
    MPI_Datatype tile = make_tile(1, world_size(), MPI_INT);
    set_view(file, world_rank() * (MPI_Offset) sizeof(int), MPI_INT, tile, "native");
    MPI_Type_free(&tile);
    return file;
}

static int *alternating_numbers(int count)
{
    int *numbers = zeroed(count * sizeof(int));
    for (int i = 0; i < count; i++)
        numbers[i] = i * world_size() + world_rank();
    return numbers;
}

static void check_counts_up(const char *name, int count)
{
    int *found = zeroed(count * sizeof(int));
    CHECK(read_plainly(name, found, count * sizeof(int) + 1) == count * sizeof(int));
    for (int i = 0; i < count; i++)
        CHECK(found[i] == i);
    free(found);
}

/* Each rank waits for them in another order, and their datatype is gone by then. */
static void many_collectives_at_once(void)
{
    enum { CALLS = 8, COUNT = 500 };
    MPI_File file = open_alternating("many", MPI_INFO_NULL);
    int *numbers = alternating_numbers(CALLS * COUNT);
    MPI_Request requests[CALLS];
    MPI_Datatype part = make_tile(COUNT, COUNT, MPI_INT);
    for (int call = 0; call < CALLS; call++)
        MPI_File_iwrite_all(file, numbers + call * COUNT, 1, part, &requests[call]);
    MPI_Type_free(&part);
    for (int call = 0; call < CALLS; call++)
        MPI_Wait(&requests[(call + world_rank()) % CALLS], MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    check_counts_up("many", CALLS * COUNT * world_size());
    free(numbers);
}

static void buffer_size_changes(void)
{
    enum { COUNT = 100000 };
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "64");
    MPI_File file = open_alternating("resized", info);
    int *numbers = alternating_numbers(2 * COUNT);
    for (int call = 0; call < 2; call++) {
        MPI_Info_set(info, "cb_buffer_size", call == 0 ? "8000000" : "0");
        MPI_File_set_info(file, info);
        MPI_File_write_all(file, numbers + call * COUNT, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    }
    MPI_File_close(&file);
    check_counts_up("resized", 2 * COUNT * world_size());
    MPI_Info_free(&info);
    free(numbers);
}

/* Rank 0 keeps writing the two ends of the file. Rank 1 fills the hole between them. */
static void writes_into_a_hole(void)
{
    enum { COUNT = 20000 };
    MPI_File file =
        open_file(MPI_COMM_WORLD, "hole", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL);
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, COUNT - 1, MPI_INT, &ends);
    set_view(file, 0, MPI_INT, world_rank() == 0 ? committed(ends) : MPI_INT, "native");
    for (int i = 1; world_rank() == 1 && i < COUNT - 1; i++)
        MPI_File_write_at(file, i, &i, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_Request all_done;
    MPI_Ibarrier(MPI_COMM_WORLD, &all_done);
    for (int is_done = 0; !is_done; MPI_Test(&all_done, &is_done, MPI_STATUS_IGNORE))
        if (world_rank() == 0)
            MPI_File_write_at(file, 0, (int[]){0, COUNT - 1}, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    check_counts_up("hole", COUNT);
    MPI_Type_free(&ends);
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {
        TEST_CASE(indexed_subarrays),        TEST_CASE(external32),
        TEST_CASE(absolute_addresses),       TEST_CASE(empty_views),
        TEST_CASE(many_collectives_at_once), TEST_CASE(buffer_size_changes),
        TEST_CASE(writes_into_a_hole),       {NULL, NULL}};
    return run_case(argc, argv, cases);
}
