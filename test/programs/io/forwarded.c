/* usage: forwarded CASE
 * Calls on a forwarded file give the same results as on a shared one. */
#include "io/forwarded.h"

#include <sys/stat.h>

static void meet_outside_mpi(const char *flag)
{
    if (is_last())
        raise_flag(flag);
    await_flag(flag);
}

static void while_others_compute(void)
{
    enum { COUNT = MIB };
    static const enum way ways[] = {AT, AT_NONBLOCKING, OWN, SHARED, SHARED_NONBLOCKING};
    MPI_File file = open_forwarded("data", NEW, MPI_INFO_NULL);
    for (int is_atomic = 0; is_atomic < 2; is_atomic++) {
        MPI_File_set_atomicity(file, is_atomic);
        for (int i = 0; is_last() && i < 5; i++) {
            MPI_Offset place = 0;
            if (ways[i] == OWN)
                MPI_File_get_position(file, &place);
            else if (ways[i] >= SHARED)
                CHECK(MPI_File_get_position_shared(file, &place) == MPI_SUCCESS);
            int *numbers = make_numbers(COUNT, i + 5 * is_atomic, 3), *found = zeroed(4 * MIB);
            move_numbers(file, ways[i], place, numbers, COUNT, true);
            CHECK(MPI_File_sync(file) == MPI_SUCCESS && size_of(file) >= place + 4 * MIB);
            move_numbers(file, ways[i % 2], place, found, COUNT, false);
            CHECK(memcmp(numbers, found, 4 * MIB) == 0);
            free(found);
            free(numbers);
        }
        meet_outside_mpi(is_atomic ? "../atomic" : "../plain");
    }
    close_file(file);
    CHECK(!is_last() || MPI_File_delete("data", MPI_INFO_NULL) == MPI_SUCCESS);
    meet_outside_mpi("../deleted");
    CHECK(access("data", F_OK) != 0);
}

/* More than a rank has under way at once. The last is left for MPI_File_close to finish. */
static void in_the_background(void)
{
    enum { PARTS = 40, COUNT = MIB / 4 };
    MPI_File file = open_forwarded("data", NEW, MPI_INFO_NULL);
    MPI_Request requests[PARTS];
    int *numbers = make_numbers((PARTS + 1) * COUNT, 0, 1);
    for (int i = 0; is_last() && i < PARTS; i++)
        MPI_File_iwrite(file, numbers + i * COUNT, COUNT, MPI_INT, &requests[i]);
    if (world_rank() == 0) {
        for (struct stat about; stat("data", &about) != 0 || about.st_size < PARTS * MIB;)
            usleep(1000);
        raise_flag("../written");
    }
    await_flag("../written");
    for (int i = PARTS; is_last() && i-- > 0;)
        CHECK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE) == MPI_SUCCESS);
    if (is_last()) {
        MPI_File_iwrite(file, numbers + PARTS * COUNT, COUNT, MPI_INT, requests);
        MPI_Request_free(requests);
    }
    close_file(file);
    check_counts_up("data", (PARTS + 1) * COUNT);
    free(numbers);
}

/* All ranks write the same places, in one request or in several, and none ever reads a mixture. */
static void atomic_mode(void)
{
    MPI_File file = open_forwarded("data", NEW, MPI_INFO_NULL);
    MPI_File_set_atomicity(file, true);
    for (int variant = 0; variant < 4; variant++) {
        int count = variant % 2 ? 200000 : 500;
        interleave(file, 0, variant / 2 + 1);
        for (int round = 0; round < 1 + 60 / world_size(); round++) {
            int *numbers = make_numbers(count, round * world_size() + world_rank(), 0);
            move_numbers(file, round % 2 ? AT : AT_NONBLOCKING, 0, numbers, count, true);
            move_numbers(file, AT, 0, numbers, count, false);
            check_numbers(numbers, count, numbers[0], 0);
            free(numbers);
        }
    }
    close_file(file);
}

static int on_finalize(MPI_Comm comm, int key, void *value, void *state)
{
    (void) comm, (void) key, (void) value, (void) state;
    atomic_mode();
    return MPI_SUCCESS;
}

static void inside_finalize(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

/* Each write sieves over the numbers of all other ranks. */
static void interleaved_writes(void)
{
    enum { PARTS = 8 };
    int rank = world_rank(), ranks = world_size(), count = 200000 / ranks;
    int *numbers = make_numbers(PARTS * count, rank, ranks);
    for (int variant = 0; variant < 3; variant++) {
        MPI_File file =
            open_forwarded(variant == 2 ? "nfs:data" : "data",
                           NEW | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
        interleave(file, rank, ranks);
        for (int part = 0; part < PARTS; part++)
            move_numbers(file, variant == 0 ? OWN : OWN_ALL, 0, numbers + part * count, count,
                         true);
        check_counts_up("data", PARTS * count * ranks);
        memset(numbers, 0, PARTS * count * sizeof(int));
        move_numbers(file, AT_ALL, 0, numbers, PARTS * count, false);
        check_numbers(numbers, PARTS * count, rank, ranks);
        close_file(file);
        CHECK(access("data", F_OK) != 0);
    }
    free(numbers);
}

/* Odd blocks over many of a gatherer's stripes. The read asks for more than there is. */
static void many_stripes(void)
{
    enum { BLOCK = 4099 };
    int rank = world_rank(), ranks = world_size(), count = 18 * MIB / ranks / BLOCK * BLOCK;
    int *numbers = zeroed(2 * sizeof(int) * count), *found = zeroed(2 * sizeof(int) * count);
    for (int i = 0; i < count; i++)
        numbers[i] = (i / BLOCK * ranks + rank) * BLOCK + i % BLOCK;
    MPI_File file = open_forwarded("data", NEW | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
    MPI_Datatype tile = make_tile(BLOCK, (MPI_Count) BLOCK * ranks, MPI_INT);
    set_view(file, (MPI_Offset) rank * BLOCK * 4, MPI_INT, tile, "native");
    move_numbers(file, AT_ALL, 0, numbers, count, true);
    check_counts_up("data", count * ranks);
    CHECK(make_access((struct access){file, AT_ALL, 0, found, 2L * count, MPI_INT}, false) ==
          4L * count);
    CHECK(memcmp(numbers, found, 2 * sizeof(int) * count) == 0);
    close_file(file);
    MPI_Type_free(&tile);
    free(found);
    free(numbers);
}

static void shared_pointer(void)
{
    enum { ROUNDS = 20 };
    int rank = world_rank(), ranks = world_size(), total = ROUNDS * ranks;
    MPI_File file = open_forwarded("data", NEW, MPI_INFO_NULL);
    set_view(file, 0, MPI_INT, MPI_INT, "native");
    for (int round = 0; round < ROUNDS; round++)
        move_numbers(file, SHARED + round % 2, 0, &(int){round * ranks + rank}, 1, true);
    /* Each number is read once, by whichever rank comes first. */
    set_view(file, 0, MPI_INT, MPI_INT, "native");
    int *times_seen = zeroed(total * sizeof(int)), found = 0;
    while (make_access((struct access){file, SHARED, 0, &found, 1, MPI_INT}, false) > 0) {
        CHECK(found >= 0 && found < total);
        times_seen[found]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, times_seen, total, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    check_numbers(times_seen, total, 1, 0);
    free(times_seen);

    CHECK(MPI_File_set_size(file, 0) == MPI_SUCCESS);
    CHECK(MPI_File_seek_shared(file, 0, MPI_SEEK_END) == MPI_SUCCESS);
    move_numbers(file, ORDERED, 0, &rank, 1, true);
    close_file(file);
    file = open_forwarded("data", MPI_MODE_WRONLY | MPI_MODE_APPEND, MPI_INFO_NULL);
    MPI_Offset position = 0;
    MPI_File_get_position(file, &position);
    CHECK(position == ranks * (MPI_Offset) sizeof(int));
    move_numbers(file, ORDERED_SPLIT, 0, &(int){ranks + rank}, 1, true);
    close_file(file);
    check_counts_up("data", 2 * ranks);
}

static void sizes(void)
{
    const MPI_Offset far = (MPI_Offset) 5 << 40;
    MPI_File file = open_forwarded("data", NEW, MPI_INFO_NULL);
    CHECK(size_of(file) == 0);
    CHECK(MPI_File_preallocate(file, 5000) == MPI_SUCCESS && size_of(file) == 5000);
    CHECK(MPI_File_set_size(file, 70) == MPI_SUCCESS && size_of(file) == 70);
    MPI_Offset position = 0;
    MPI_File_seek(file, -10, MPI_SEEK_END);
    CHECK(make_access((struct access){file, OWN, 0, (char[64]){0}, 64, MPI_BYTE}, false) == 10);
    MPI_File_get_position(file, &position);
    CHECK(position == 70);

    MPI_Barrier(MPI_COMM_WORLD);
    int rank = world_rank(), found = -1;
    MPI_Offset place = far / world_size() * rank;
    move_numbers(file, AT_ALL, place, &rank, 1, true);
    move_numbers(file, AT, place, &found, 1, false);
    CHECK(found == rank && size_of(file) == far / world_size() * (world_size() - 1) + 4);
    MPI_Barrier(MPI_COMM_WORLD);
    for (enum way way = AT; way <= AT_ALL; way += AT_ALL) {
        struct access access = {file, way, INT64_MAX - 1, &rank, 1, MPI_INT};
        CHECK(class_of(try_access(access, true, MPI_STATUS_IGNORE)) == MPI_ERR_IO);
    }
    close_file(file);
    CHECK(rank > 0 || unlink("data") == 0);
}

static int class_of_open(const char *name, int mode)
{
    MPI_File file;
    return class_of(MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file));
}

/* The last rank's site has a file of the same name, and lacks rank 0's folder. */
static void names(void)
{
    int rank = world_rank();
    struct stat about;
    if (is_last())
        raise_flag("data");
    CHECK(rank > 0 || mkdir("folder", 0700) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(class_of_open("data", MPI_MODE_RDONLY) == MPI_ERR_NO_SUCH_FILE);
    if (rank == 0)
        raise_flag("data");
    CHECK(class_of_open("data", NEW | MPI_MODE_EXCL) == MPI_ERR_FILE_EXISTS);
    CHECK(!is_last() || MPI_File_delete("data", MPI_INFO_NULL) == MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(rank > 0 || access("data", F_OK) != 0);
    CHECK(class_of_open("absent/data", NEW) == MPI_ERR_NO_SUCH_FILE);
    CHECK(class_of_open(is_last() ? "data.1" : "data.0", NEW) == MPI_ERR_BAD_FILE);
    CHECK(access("data.0", F_OK) != 0 && access("data.1", F_OK) != 0);
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "folder/data" : "data";
        MPI_File file = open_forwarded(name, NEW | MPI_MODE_EXCL, MPI_INFO_NULL);
        move_numbers(file, ORDERED, 0, &rank, 1, true);
        close_file(file);
        check_counts_up(name, world_size());
        CHECK(class_of_open(name, NEW | MPI_MODE_EXCL) == MPI_ERR_FILE_EXISTS);
        if (is_last()) {
            CHECK(MPI_File_delete(i ? name : "ufs:./data", MPI_INFO_NULL) == MPI_SUCCESS);
            CHECK(class_of(MPI_File_delete(name, MPI_INFO_NULL)) == MPI_ERR_NO_SUCH_FILE);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK(rank > 0 || access(name, F_OK) != 0);
    }
    close_file(open_forwarded("data", NEW | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL));
    CHECK(rank > 0 || access("data", F_OK) != 0);
    if (rank == 0)
        raise_flag("data");
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(!is_last() || class_of(MPI_File_delete("data", MPI_INFO_NULL)) == MPI_ERR_NO_SUCH_FILE);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(rank > 0 || unlink("data") == 0);
    if (is_last()) {
        CHECK(stat("data", &about) == 0 && about.st_size == 0);
        close_file(open_file(MPI_COMM_SELF, "data", MPI_MODE_RDONLY, MPI_INFO_NULL));
        CHECK(MPI_File_delete("data", MPI_INFO_NULL) == MPI_SUCCESS && access("data", F_OK) != 0);
    }
}

/* Each rank is rank 0 of one file, and all are open at once. */
static void every_rank_serves(void)
{
    enum { MOST_RANKS = 8 };
    int rank = world_rank(), ranks = world_size();
    MPI_File files[MOST_RANKS];
    CHECK(ranks <= MOST_RANKS);
    for (int owner = 0; owner < ranks; owner++) {
        MPI_Comm comm;
        char name[32];
        snprintf(name, sizeof name, "of-%d", owner);
        MPI_Comm_split(MPI_COMM_WORLD, 0, rank != owner, &comm);
        files[owner] = open_scratch(comm, name);
        MPI_Comm_free(&comm);
        CHECK((access(name, F_OK) == 0) != is_forwarded(files[owner]));
        CHECK(rank != owner || !is_forwarded(files[owner]));
    }
    for (int writes = 1; writes >= 0; writes--)
        for (int owner = 0; owner < ranks; owner++) {
            int *numbers = make_numbers(MIB / 4, writes * (owner + 10 * rank), writes);
            move_numbers(files[owner], AT, (MPI_Offset) rank * MIB, numbers, MIB / 4, writes);
            check_numbers(numbers, MIB / 4, owner + 10 * rank, 1);
            free(numbers);
        }
    for (int owner = 0; owner < ranks; owner++)
        close_file(files[owner]);
}

/* Hints for ROMIO's own way of collective buffering do no harm. */
static void hints(void)
{
    static const char *const pairs[][2] = {{"romio_cb_pfr", "enable"},
                                           {"romio_no_indep_rw", "true"},
                                           {"romio_ds_write", "disable"},
                                           {"romio_synchronized_flush", "enable"},
                                           {"cb_nodes", "1"}};
    int rank = world_rank(), ranks = world_size(), *numbers = make_numbers(200, rank, ranks);
    for (size_t i = 0; i < sizeof pairs / sizeof pairs[0]; i++) {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, pairs[i][0], pairs[i][1]);
        MPI_File file = open_forwarded("data", NEW | MPI_MODE_DELETE_ON_CLOSE, info);
        interleave(file, rank, ranks);
        move_numbers(file, OWN_ALL, 0, numbers, 100, true);
        move_numbers(file, OWN, 0, numbers + 100, 100, true);
        CHECK(MPI_File_sync(file) == MPI_SUCCESS);
        check_counts_up("data", 200 * ranks);
        close_file(file);
        MPI_Info_free(&info);
    }
    free(numbers);
}

/* For one site. The spawned job works in the folder "site2". */
static void with_another_job(void)
{
    MPI_Comm other, both;
    MPI_Comm_get_parent(&other);
    bool is_child = other != MPI_COMM_NULL;
    if (!is_child) {
        MPI_Info info;
        char *program = realpath("/proc/self/exe", NULL);
        MPI_Info_create(&info);
        MPI_Info_set(info, "wdir", "site2");
        MPI_Comm_spawn(program, (char *[]){"with_another_job", NULL}, 2, info, 0, MPI_COMM_WORLD,
                       &other, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&info);
        free(program);
    }
    int rank, ranks;
    MPI_Intercomm_merge(other, is_child, &both);
    MPI_Comm_rank(both, &rank);
    MPI_Comm_size(both, &ranks);
    MPI_File file = open_file(both, "data", NEW, MPI_INFO_NULL);
    CHECK(is_forwarded(file) == is_child);
    int *numbers = make_numbers(MIB / 4, rank, ranks);
    interleave(file, rank, ranks);
    move_numbers(file, OWN_ALL, 0, numbers, MIB / 4, true);
    close_file(file);
    if (!is_child)
        check_counts_up("data", MIB / 4 * ranks);
    free(numbers);
    MPI_Comm_free(&both);
    MPI_Comm_disconnect(&other);
}

static void huge(void)
{
    int count = is_last() ? 513 * MIB : 0;
    int *numbers = make_numbers(count, 0, 1);
    MPI_File file = open_forwarded("data", NEW | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
    move_numbers(file, OWN_ALL, 0, numbers, count, true);
    memset(numbers, 0, count * sizeof(int));
    move_numbers(file, AT_NONBLOCKING, 0, numbers, count, false);
    check_numbers(numbers, count, 0, 1);
    close_file(file);
    free(numbers);
}

/* The working directory of rank 0 holds 1 MiB. */
static void small_disk(void)
{
    int *numbers = make_numbers(MIB, 0, 1);
    MPI_File file = open_forwarded("data", NEW, MPI_INFO_NULL);
    for (enum way way = AT; way <= AT_ALL; way++) {
        struct access access = {file, way, 0, numbers, is_last() ? MIB : 0, MPI_INT};
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        CHECK(class_of(try_access(access, true, MPI_STATUS_IGNORE)) ==
              (is_last() || way == AT_ALL ? MPI_ERR_NO_SPACE : MPI_SUCCESS));
        CHECK(MPI_File_set_size(file, 0) == MPI_SUCCESS);
    }
    move_numbers(file, AT_ALL, 0, numbers, is_last() ? 1000 : 0, true);
    close_file(file);
    check_counts_up("data", 1000);
    free(numbers);
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {TEST_CASE(while_others_compute),
                                      TEST_CASE(in_the_background),
                                      TEST_CASE(atomic_mode),
                                      TEST_CASE(inside_finalize),
                                      TEST_CASE(interleaved_writes),
                                      TEST_CASE(many_stripes),
                                      TEST_CASE(shared_pointer),
                                      TEST_CASE(sizes),
                                      TEST_CASE(names),
                                      TEST_CASE(every_rank_serves),
                                      TEST_CASE(hints),
                                      TEST_CASE(with_another_job),
                                      TEST_CASE(huge),
                                      TEST_CASE(small_disk),
                                      {NULL, NULL}};
    return run_case(argc, argv, cases);
}
