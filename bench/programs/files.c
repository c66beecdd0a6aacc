/* Reading and writing one file, which only rank 0's site has. The other ranks move SIZE bytes
 * between them, and the rate counts those. The cases:
 *
 *   write-all/PIECE/SIZE   a collective write, in which all ranks take turns with pieces of PIECE
 *                          bytes, so rank 0's site writes between the others
 *   read-all/PIECE/SIZE    the same, reading
 *   write/PIECE/SIZE       each rank on its own
 *   read/PIECE/SIZE
 *   ordered/PIECE          the time of one MPI_File_write_ordered
 */
#include "bench.h"

#define PATH "/dev/shm/bench.dat"

static void check(int error, const char *name)
{
    if (error != MPI_SUCCESS)
        bench_fail(name, "a call on the file failed");
}

static int count_ranks_elsewhere(void)
{
    MPI_Comm host;
    int ranks;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &ranks);
    MPI_Comm_free(&host);
    MPI_Bcast(&ranks, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return bench_size() - ranks;
}

static void take_turns(MPI_File file, int piece, const char *name)
{
    MPI_Datatype block, tile;
    MPI_Type_contiguous(piece, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint) piece * bench_size(), &tile);
    MPI_Type_commit(&tile);
    check(MPI_File_set_view(file, (MPI_Offset) piece * bench_rank(), MPI_BYTE, tile, "native",
                            MPI_INFO_NULL),
          name);
    MPI_Type_free(&tile);
    MPI_Type_free(&block);
}

/* Until the last rank is done. */
static double time_access(MPI_File file, const char *name, void *buffer, int size)
{
    MPI_Status *status = MPI_STATUS_IGNORE;
    double start = bench_start_together(MPI_COMM_WORLD, 0.1);
    if (bench_case_is(name, "write-all"))
        check(MPI_File_write_at_all(file, 0, buffer, size, MPI_BYTE, status), name);
    else if (bench_case_is(name, "read-all"))
        check(MPI_File_read_at_all(file, 0, buffer, size, MPI_BYTE, status), name);
    else if (bench_case_is(name, "write"))
        check(MPI_File_write_at(file, 0, buffer, size, MPI_BYTE, status), name);
    else if (bench_case_is(name, "read"))
        check(MPI_File_read_at(file, 0, buffer, size, MPI_BYTE, status), name);
    else if (bench_case_is(name, "ordered"))
        check(MPI_File_write_ordered(file, buffer, size, MPI_BYTE, status), name);
    else
        bench_fail(name, "no such case");
    return bench_latest_since(MPI_COMM_WORLD, start);
}

static void time_rate(MPI_File file, const char *name)
{
    int senders = count_ranks_elsewhere();
    int size = (int) (bench_case_size(name) / (size_t) senders);
    char *first_part = strndup(name, (size_t) (strrchr(name, '/') - name));
    void *buffer = bench_allocate((size_t) size, 1);
    check(MPI_File_set_size(file,
                            (MPI_Offset) (size + (int) bench_case_size(first_part)) * bench_size()),
          name);
    take_turns(file, (int) bench_case_size(first_part), name);
    time_access(file, name, buffer, size / 4);
    bench_report(name, 8e-6 * size * senders / time_access(file, name, buffer, size), "Mbit/s");
    free(buffer);
    free(first_part);
}

static void time_call(MPI_File file, const char *name)
{
    int size = (int) bench_case_size(name);
    void *buffer = bench_allocate((size_t) size, 1);
    time_access(file, name, buffer, size);
    bench_report(name, 1e3 * time_access(file, name, buffer, size), "ms");
    free(buffer);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int i = 1; i < argc; i++) {
        MPI_File file;
        check(MPI_File_open(MPI_COMM_WORLD, PATH,
                            MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                            MPI_INFO_NULL, &file),
              argv[i]);
        (bench_case_is(argv[i], "ordered") ? time_call : time_rate)(file, argv[i]);
        check(MPI_File_close(&file), argv[i]);
    }
    MPI_Finalize();
    return 0;
}
