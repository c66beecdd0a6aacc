/* usage: errors CASE
 * Odd file names, and calls that must fail on every rank and leave none waiting. */
#include "io/calls.h"

#include <limits.h>
#include <sys/stat.h>

static void check_name(const char *name, const char *path)
{
    int rank = world_rank(), found[64];
    MPI_File file = open_file(MPI_COMM_WORLD, name,
                              MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_APPEND, MPI_INFO_NULL);
    make_access((struct access){file, ORDERED, 0, &rank, 1, MPI_INT}, true);
    MPI_File_close(&file);
    CHECK(read_plainly(path, found, sizeof found) == world_size() * sizeof(int));
    CHECK(found[rank] == rank);
    if (rank == 0)
        CHECK(MPI_File_delete(name, MPI_INFO_NULL) == MPI_SUCCESS && access(path, F_OK) != 0);
}

static void odd_names(void)
{
    static const char *const names[] = {"12:30:00.dat", "test:1", "n:2",    "da:ta",     ":first",
                                        "last:",        " a b ",  "%s%n%d", "größe-数据"};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
        check_name(names[i], names[i]);
    check_name("ufs:with:prefix", "with:prefix");
    char name[2 * PATH_MAX] = "";
    memset(name, 'x', NAME_MAX);
    check_name(name, name);

    MPI_File file;
    for (size_t length = NAME_MAX + 1; length < sizeof name; length *= 4) {
        memset(name, 'x', length);
        CHECK(class_of(MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR,
                                     MPI_INFO_NULL, &file)) == MPI_ERR_BAD_FILE);
    }
    CHECK(class_of(MPI_File_open(MPI_COMM_WORLD, "", MPI_MODE_RDONLY, MPI_INFO_NULL, &file)) ==
          MPI_ERR_NO_SUCH_FILE);
}

/* With or without holes, in several rounds of collective buffering, on both drivers. */
static void fail_in_every_way(const char *name, int mode, bool writes, int expected)
{
    enum { COUNT = 4096 };
    static int numbers[COUNT];
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "4096");
    MPI_Datatype tile = make_tile(1, 2, MPI_INT);
    for (int variant = 0; variant < 4; variant++) {
        char full_name[32];
        snprintf(full_name, sizeof full_name, "%s:%s", variant / 2 ? "nfs" : "ufs", name);
        MPI_File file = open_file(MPI_COMM_WORLD, full_name, mode, info);
        for (enum way way = AT; way < WAY_COUNT; way++) {
            set_view(file, 0, MPI_INT, variant % 2 ? tile : MPI_INT, "native");
            struct access access = {file, way, 0, numbers, COUNT, MPI_INT};
            CHECK(class_of(try_access(access, writes, MPI_STATUS_IGNORE)) == expected);
        }
        MPI_File_close(&file);
    }
    MPI_Type_free(&tile);
    MPI_Info_free(&info);
}

static void full_disk(void)
{
    if (world_rank() == 0)
        CHECK(symlink("/dev/full", "full") == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    fail_in_every_way("full", MPI_MODE_RDWR, true, MPI_ERR_NO_SPACE);
    MPI_File file = open_file(MPI_COMM_WORLD, "full", MPI_MODE_RDWR, MPI_INFO_NULL);
    CHECK(class_of(MPI_File_preallocate(file, 100)) == MPI_ERR_NO_SPACE);
    MPI_File_close(&file);
}

/* A folder can be opened, but not read. */
static void unreadable_file(void)
{
    if (world_rank() == 0)
        CHECK(mkdir("folder", 0700) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    fail_in_every_way("folder", MPI_MODE_RDONLY, false, MPI_ERR_BAD_FILE);
}

static void wrong_mode(void)
{
    fail_in_every_way("plain", MPI_MODE_CREATE | MPI_MODE_WRONLY, false, MPI_ERR_ACCESS);
    fail_in_every_way("plain", MPI_MODE_RDONLY, true, MPI_ERR_READ_ONLY);
}

static void refused_view(void)
{
    MPI_File file = open_scratch(MPI_COMM_WORLD, "refused");
    MPI_Datatype backwards, element, tile;
    MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &backwards);
    set_view(file, 8, MPI_SHORT, MPI_SHORT, "native");
    CHECK(MPI_File_set_view(file, 0, MPI_INT, world_rank() == 0 ? committed(backwards) : MPI_INT,
                            "native", MPI_INFO_NULL) != MPI_SUCCESS);
    MPI_Offset start;
    char representation[MPI_MAX_DATAREP_STRING];
    MPI_File_get_view(file, &start, &element, &tile, representation);
    CHECK(start == 8 && element == MPI_SHORT && tile == MPI_SHORT);
    MPI_File_close(&file);
    MPI_Type_free(&backwards);
}

static int handler_calls;

static void count_call(MPI_File *file, int *error, ...)
{
    (void) file;
    handler_calls += *error != MPI_SUCCESS;
}

static void bad_arguments(void)
{
    MPI_File file = open_scratch(MPI_COMM_WORLD, "arguments");
    MPI_Offset place;
    CHECK(class_of(MPI_File_seek_shared(file, -1, MPI_SEEK_CUR)) == MPI_ERR_ARG);
    CHECK(class_of(MPI_File_get_byte_offset(file, -1, &place)) == MPI_ERR_ARG);
    CHECK(MPI_File_write_ordered_end(file, &place, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    MPI_Errhandler handler;
    MPI_File_create_errhandler(count_call, &handler);
    MPI_File_set_errhandler(file, handler);
    for (int i = 0; i < 2 * WAY_COUNT; i++) {
        struct access access = {file, i / 2, 0, &place, -1, MPI_INT};
        MPI_Request request;
        int error = (i % 2 ? start_write : start_read)(access, MPI_STATUS_IGNORE, &request);
        CHECK(class_of(error) == MPI_ERR_COUNT && handler_calls == i + 1);
    }
    MPI_Errhandler_free(&handler);
    MPI_File_close(&file);
}

/* The shared pointer is kept in a file beside the user's, which cannot be made here. */
static void no_shared_pointer(void)
{
    if (world_rank() == 0)
        CHECK(mkdir("here", 0700) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File file =
        open_file(MPI_COMM_WORLD, "here/data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL);
    if (world_rank() == 0)
        CHECK(rename("here", "there") == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 2 * SHARED; i < 2 * WAY_COUNT; i++) {
        struct access access = {file, i / 2, 0, &(int){0}, 1, MPI_INT};
        CHECK(class_of(try_access(access, i % 2, MPI_STATUS_IGNORE)) == MPI_ERR_NO_SUCH_FILE);
    }
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {TEST_CASE(odd_names),         TEST_CASE(full_disk),
                                      TEST_CASE(unreadable_file),   TEST_CASE(wrong_mode),
                                      TEST_CASE(refused_view),      TEST_CASE(bad_arguments),
                                      TEST_CASE(no_shared_pointer), {NULL, NULL}};
    return run_case(argc, argv, cases);
}
