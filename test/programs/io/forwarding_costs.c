/* usage: forwarding_costs CASE
 * What a forwarded file costs in reads, threads, descriptors and memory. */
#include "io/forwarded.h"
#include "netmod/footprint.h"

static long bytes_read(void)
{
    char line[64] = "";
    FILE *stream = fopen("/proc/self/io", "r");
    CHECK(stream && fgets(line, sizeof line, stream) && strncmp(line, "rchar:", 6) == 0);
    fclose(stream);
    return number(line + 6);
}

/* Rank 0 is alone at its site. The other's numbers leave no holes once they are joined, so the
 * server need read nothing. */
static void gathers_first(void)
{
    int turn = world_rank() - 1, ranks = world_size() - 1, count = 3 * MIB / ranks;
    int *numbers = make_numbers(count, turn, ranks);
    for (int gathers = 0; gathers < 2; gathers++) {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "romio_cb_write", gathers ? "automatic" : "disable");
        MPI_File file = open_forwarded("data", NEW | MPI_MODE_DELETE_ON_CLOSE, info);
        interleave(file, turn < 0 ? 0 : turn, ranks);
        long before = bytes_read();
        MPI_Barrier(MPI_COMM_WORLD);
        move_numbers(file, AT_ALL, 0, numbers, turn < 0 ? 0 : count, true);
        CHECK(turn >= 0 || (bytes_read() - before < MIB) == gathers);
        check_counts_up("data", count * ranks);
        close_file(file);
        MPI_Info_free(&info);
    }
    free(numbers);
}

/* Rank 0 is alone at its site, and all others read the whole file. */
static void reads_once(void)
{
    bool serves = world_rank() == 0;
    int *numbers = make_numbers(MIB, 0, serves);
    MPI_File file = open_forwarded("data", NEW, MPI_INFO_NULL);
    move_numbers(file, AT_ALL, 0, numbers, serves ? MIB : 0, true);
    long before = bytes_read();
    MPI_Barrier(MPI_COMM_WORLD);
    move_numbers(file, AT_ALL, 0, numbers, serves ? 0 : MIB, false);
    check_numbers(numbers, MIB, 0, 1);
    close_file(file);
    CHECK(!serves || (bytes_read() - before) / MIB == 4);
    free(numbers);
}

static bool has_thread(const char *wanted)
{
    bool found = false;
    DIR *folder = opendir("/proc/self/task");
    CHECK(folder);
    for (struct dirent *entry; (entry = readdir(folder));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", entry->d_name);
        FILE *stream = fopen(path, "r");
        found |= stream && fgets(name, sizeof name, stream) && strstr(name, wanted);
        if (stream)
            fclose(stream);
    }
    closedir(folder);
    return found;
}

static void threads_and_descriptors(void)
{
    MPI_File file = open_scratch(MPI_COMM_WORLD, "../shared");
    CHECK(!is_forwarded(file) && !has_thread("vmi progress") && !has_thread("vmi file"));
    close_file(file);
    long descriptors = 0;
    for (int round = 0; round < 20; round++) {
        file = open_forwarded("data", NEW, MPI_INFO_NULL);
        CHECK(has_thread("vmi progress") == (world_rank() == 0));
        close_file(file);
        descriptors = round == 0 ? count_descriptors() : descriptors;
    }
    CHECK(count_descriptors() == descriptors);
}

/* Rank 0 locks the file for a while, so that the server can take nothing off the others' hands. */
static void flood(void)
{
    enum { BLOCK = 16384, TOTAL = 320 * MIB };
    int rank = world_rank(), ranks = world_size(), count = TOTAL / 4 / ranks / BLOCK * BLOCK;
    MPI_File file = open_forwarded("data", NEW | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
    MPI_Datatype tile = make_tile(BLOCK, (MPI_Count) BLOCK * ranks, MPI_INT);
    int *numbers = make_numbers(count, rank, 0);
    int descriptor = rank == 0 ? open("data", O_RDWR) : -1;
    CHECK(rank > 0 || lockf(descriptor, F_LOCK, 0) == 0);
    long before = peak_bytes();
    set_view(file, (MPI_Offset) rank * BLOCK * 4, MPI_INT, tile, "native");
    if (rank == 0) {
        sleep(3);
        CHECK(size_of(file) == 0);
        close(descriptor);
    }
    move_numbers(file, AT, 0, numbers, count, true);
    memset(numbers, 0xff, count * sizeof(int));
    move_numbers(file, AT, 0, numbers, count, false);
    check_numbers(numbers, count, rank, 0);
    close_file(file);
    CHECK(rank > 0 || peak_bytes() - before < 128 * MIB);
    MPI_Type_free(&tile);
    free(numbers);
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {TEST_CASE(gathers_first),
                                      TEST_CASE(reads_once),
                                      TEST_CASE(threads_and_descriptors),
                                      TEST_CASE(flood),
                                      {NULL, NULL}};
    return run_case(argc, argv, cases);
}
