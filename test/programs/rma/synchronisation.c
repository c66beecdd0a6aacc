/* What fences and locks promise, where they do not wait for each answer. Each window holds one
 * record, whose cells a correct epoch leaves all alike. */
#include "rma/window.h"

#include <pthread.h>

/* One frame; several; more than may go ahead of a lock. */
static const int lengths[] = {6, 3000, 60000};

enum way { PLAIN, ACCUMULATED, SCATTERED, SCATTERED_ACCUMULATED, FETCHING, WAYS };

struct record {
    MPI_Win win;
    int length, *cells, *outgoing, *incoming;
    MPI_Datatype backwards; /* but for the shortest record, too long for a message's header */
};

static struct record open_record(int length, bool is_allocated)
{
    size_t size = (size_t) length * sizeof(int);
    struct record record = {.length = length, .outgoing = zeroed(size), .incoming = zeroed(size)};
    if (is_allocated) {
        MPI_Win_allocate((MPI_Aint) size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &record.cells,
                         &record.win);
        memset(record.cells, 0, size);
    } else {
        record.cells = zeroed(size);
        MPI_Win_create(record.cells, (MPI_Aint) size, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                       &record.win);
    }
    int blocks = length / 2, *starts = zeroed(size);
    for (int block = 0; block < blocks; block++)
        starts[block] = 2 * (blocks - 1 - block);
    MPI_Type_create_indexed_block(blocks, 2, starts, MPI_INT, &record.backwards);
    MPI_Type_commit(&record.backwards);
    free(starts);
    MPI_Barrier(MPI_COMM_WORLD);
    return record;
}

static void close_record(struct record *record)
{
    int *flavour, found;
    MPI_Win_get_attr(record->win, MPI_WIN_CREATE_FLAVOR, &flavour, &found);
    int *own_memory = *flavour == MPI_WIN_FLAVOR_CREATE ? record->cells : NULL;
    MPI_Win_free(&record->win);
    MPI_Type_free(&record->backwards);
    free(own_memory);
    free(record->outgoing);
    free(record->incoming);
}

static void write_record(const struct record *record, int target, int value, enum way way)
{
    int length = record->length;
    for (int i = 0; i < length; i++)
        record->outgoing[i] = value;
    bool is_scattered = way == SCATTERED || way == SCATTERED_ACCUMULATED;
    int count = is_scattered ? 1 : length;
    MPI_Datatype type = is_scattered ? record->backwards : MPI_INT;
    if (way == FETCHING)
        MPI_Get_accumulate(record->outgoing, length, MPI_INT, record->incoming, length, MPI_INT,
                           target, 0, count, type, MPI_REPLACE, record->win);
    else if (way == PLAIN || way == SCATTERED)
        MPI_Put(record->outgoing, length, MPI_INT, target, 0, count, type, record->win);
    else
        MPI_Accumulate(record->outgoing, length, MPI_INT, target, 0, count, type, MPI_REPLACE,
                       record->win);
}

static void read_record(const struct record *record, int target, int *cells)
{
    MPI_Get(cells, record->length, MPI_INT, target, 0, record->length, MPI_INT, record->win);
}

static int value_of(const struct record *record, const int *cells)
{
    for (int i = 1; i < record->length; i++)
        CHECK(cells[i] == cells[0]);
    return cells[0];
}

static int shifted(int rank, int distance)
{
    return (rank + distance + world_size()) % world_size();
}

/* Every rank draws the same. */
static int draw(uint64_t *random, int limit)
{
    return (int) (next_random(random) % (uint64_t) limit);
}

static void fence_round(const struct record *record, int round, uint64_t *random)
{
    int distance = draw(random, world_size()), reader_distance = draw(random, world_size());
    int late = draw(random, 2 * world_size()), only_writer = draw(random, 2 * world_size());
    enum way way = draw(random, WAYS);
    bool asserts = draw(random, 2);
    bool all_write = only_writer >= world_size();

    record->cells[0] = -1;
    MPI_Win_fence(asserts ? MPI_MODE_NOPRECEDE : 0, record->win);
    if (all_write || world_rank() == only_writer)
        write_record(record, shifted(world_rank(), distance), round, way);
    if (world_rank() == late)
        usleep(3000);
    MPI_Win_fence(asserts ? MPI_MODE_NOSTORE | MPI_MODE_NOPUT : 0, record->win);

    int written = all_write ? world_rank() : shifted(only_writer, distance);
    if (written == world_rank())
        CHECK(value_of(record, record->cells) == round);
    read_record(record, all_write ? shifted(written, reader_distance) : written, record->incoming);
    MPI_Win_fence(asserts ? MPI_MODE_NOSTORE | MPI_MODE_NOSUCCEED : 0, record->win);
    CHECK(value_of(record, record->incoming) == round);
}

static void after_a_fence_any_rank_sees_what_any_other_wrote(void)
{
    uint64_t random = 1;
    for (int kind = 0; kind < 2 * LENGTH(lengths); kind++) {
        struct record record = open_record(lengths[kind / 2], kind % 2);
        for (int round = 1; round <= 4 + 160 / world_size(); round++)
            fence_round(&record, round, &random);
        close_record(&record);
    }
}

static void a_get_into_the_window_is_there_for_the_next_epoch(void)
{
    struct record record = open_record(lengths[2], false);
    for (int round = 1; round <= 10; round++) {
        for (int i = 0; is_upper() && i < record.length; i++)
            record.cells[i] = round;
        MPI_Win_fence(0, record.win);
        if (world_rank() == 0)
            read_record(&record, partner(), record.cells);
        MPI_Win_fence(0, record.win);
        read_record(&record, 0, record.incoming);
        MPI_Win_fence(0, record.win);
        CHECK(value_of(&record, record.incoming) == round);
    }
    close_record(&record);
}

static void a_lock_may_follow_a_fence_at_once(void)
{
    struct record record = open_record(lengths[2], false);
    for (int round = 1; round <= 10; round++) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, record.win);
        if (world_rank() == 0)
            write_record(&record, partner(), round, round % WAYS);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, record.win);
        MPI_Win_lock(MPI_LOCK_SHARED, world_size() / 2, 0, record.win);
        read_record(&record, world_size() / 2, record.incoming);
        MPI_Win_unlock(world_size() / 2, record.win);
        CHECK(value_of(&record, record.incoming) == round);
    }
    close_record(&record);
}

static void contend(const struct record *record, int rounds, uint64_t *random)
{
    for (int round = 1; round <= rounds; round++) {
        int target = draw(random, 2) * world_size() / 2, choice = draw(random, 2 * WAYS);
        MPI_Win_lock(choice < WAYS ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, 0, record->win);
        if (choice < WAYS)
            write_record(record, target, round * world_size() + world_rank(), choice);
        else
            read_record(record, target, record->incoming);
        MPI_Win_unlock(target, record->win);
        value_of(record, record->incoming);
    }
}

static void no_reader_sees_half_a_record(void)
{
    uint64_t random = 1 + (uint64_t) world_rank();
    for (int kind = 0; kind < 2 * LENGTH(lengths); kind++) {
        struct record record = open_record(lengths[kind / 2], kind % 2);
        contend(&record, 4 + 400 / world_size(), &random);
        close_record(&record);
    }
}

static void *contend_in_thread(void *record)
{
    uint64_t random = (uint64_t) world_rank() << 20 | (uint64_t) ((struct record *) record)->length;
    contend(record, 4 + 400 / world_size(), &random);
    return NULL;
}

static void threads_lock_their_own_windows(void)
{
    int level;
    MPI_Query_thread(&level);
    struct record records[LENGTH(lengths)];
    pthread_t threads[LENGTH(lengths)];
    if (level != MPI_THREAD_MULTIPLE)
        return;
    for (int i = 0; i < LENGTH(lengths); i++)
        records[i] = open_record(lengths[i], i % 2);
    for (int i = 0; i < LENGTH(lengths); i++)
        CHECK(pthread_create(&threads[i], NULL, contend_in_thread, &records[i]) == 0);
    for (int i = 0; i < LENGTH(lengths); i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < LENGTH(lengths); i++)
        close_record(&records[i]);
}

static void poll_for(double seconds)
{
    int found;
    for (double end = MPI_Wtime() + seconds; MPI_Wtime() < end; usleep(1000))
        MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static void nothing_lands_while_the_target_has_its_own_lock(void)
{
    for (int kind = 0; kind < WAYS * LENGTH(lengths); kind++) {
        struct record record = open_record(lengths[kind / WAYS], kind % 2);
        if (is_upper())
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, world_rank(), 0, record.win);
        MPI_Barrier(MPI_COMM_WORLD);
        if (is_upper()) {
            poll_for(0.02);
            CHECK(value_of(&record, record.cells) == 0);
            MPI_Win_unlock(world_rank(), record.win);
        } else {
            MPI_Win_lock(MPI_LOCK_SHARED, partner(), 0, record.win);
            write_record(&record, partner(), 7, kind % WAYS);
            MPI_Win_unlock(partner(), record.win);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_SHARED, world_rank(), 0, record.win);
        CHECK(value_of(&record, record.cells) == (is_upper() ? 7 : 0));
        MPI_Win_unlock(world_rank(), record.win);
        close_record(&record);
    }
}

static void add(const struct record *record, int target, int amount)
{
    read_record(record, target, record->incoming);
    MPI_Win_flush(target, record->win);
    write_record(record, target, value_of(record, record->incoming) + amount, PLAIN);
    MPI_Win_flush(target, record->win);
}

static void expect_total(const struct record *record, int target, int total)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, record->win);
    read_record(record, target, record->incoming);
    MPI_Win_unlock(target, record->win);
    CHECK(value_of(record, record->incoming) == total);
}

static void locks_taken_in_one_order_never_deadlock(void)
{
    struct record record = open_record(lengths[0], false);
    int rounds = 2 + 200 / world_size(), targets[] = {0, world_size() - 1};
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < LENGTH(targets); i++)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, targets[i], 0, record.win);
        for (int i = 0; i < LENGTH(targets); i++)
            add(&record, targets[i], 1);
        for (int i = 0; i < LENGTH(targets); i++)
            MPI_Win_unlock(targets[i], record.win);
    }
    for (int i = 0; i < LENGTH(targets); i++)
        expect_total(&record, targets[i], rounds * world_size());
    close_record(&record);
}

static void a_lock_guards_what_its_holder_does_in_another_window(void)
{
    struct record mutex = open_record(lengths[0], false), data = open_record(lengths[0], true);
    int rounds = 2 + 200 / world_size(), last = world_size() - 1;
    MPI_Win_lock_all(0, data.win);
    for (int round = 0; round < rounds; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, mutex.win);
        add(&data, last, 1);
        MPI_Win_unlock(0, mutex.win);
    }
    MPI_Win_unlock_all(data.win);
    expect_total(&data, last, rounds * world_size());
    close_record(&mutex);
    close_record(&data);
}

static void a_flush_waits_for_the_lock(void)
{
    struct record mutex = open_record(lengths[0], false);
    for (int round = 0; round < 2 + 40 / world_size(); round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, mutex.win);
        if (round % 2)
            MPI_Win_flush(0, mutex.win);
        else
            MPI_Win_flush_all(mutex.win);
        int file = open("held", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        CHECK(file >= 0 && close(file) == 0);
        poll_for(0.001);
        CHECK(unlink("held") == 0);
        MPI_Win_unlock(0, mutex.win);
    }
    close_record(&mutex);
}

static void tell_or_hear(int round, int teller, int hearer)
{
    MPI_Request request;
    if (round % 3 == 0) {
        MPI_Barrier(MPI_COMM_WORLD);
    } else if (world_rank() == hearer) {
        MPI_Recv(NULL, 0, MPI_INT, teller, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (world_rank() == teller && round % 3 == 1) {
        MPI_Send(NULL, 0, MPI_INT, hearer, 0, MPI_COMM_WORLD);
    } else if (world_rank() == teller) {
        MPI_Isend(NULL, 0, MPI_INT, hearer, 0, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

/* The target keeps its own lock for a while, and must not have been told by then. */
static void nobody_hears_of_a_lock_before_it_is_granted(void)
{
    struct record mutex = open_record(lengths[0], false);
    int target = world_size() - 1, hearer = world_size() > 2 ? 1 : target;
    for (int round = 0; round < 6; round++) {
        tell_or_hear(round, 0, hearer);
        if (world_rank() == target) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, mutex.win);
            raise_flag("kept");
        }
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Request barrier = MPI_REQUEST_NULL;
        if (world_rank() == 0)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, mutex.win);
        if (round % 3 == 0)
            MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
        if (world_rank() == target) {
            poll_for(0.03);
            CHECK(unlink("kept") == 0);
            MPI_Win_unlock(target, mutex.win);
        }
        if (round % 3 != 0)
            tell_or_hear(round, 0, hearer);
        MPI_Wait(&barrier, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
        CHECK(world_rank() != hearer || access("kept", F_OK) != 0);
        if (world_rank() == 0)
            MPI_Win_unlock(target, mutex.win);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    close_record(&mutex);
}

static void lock_all_keeps_writers_out(void)
{
    uint64_t random = 1 + (uint64_t) world_rank();
    struct record record = open_record(lengths[1], true);
    for (int round = 0; round < 2 + 200 / world_size(); round++) {
        contend(&record, 2, &random);
        MPI_Win_lock_all(0, record.win);
        read_record(&record, draw(&random, 2) * world_size() / 2, record.incoming);
        MPI_Win_unlock_all(record.win);
        value_of(&record, record.incoming);
    }
    close_record(&record);
}

/* Rank 0 gives up its locks only once the last rank has its own, with a writer waiting between. */
static void lock_all_passes_a_writer_that_waits_for_readers(void)
{
    MPI_Comm host;
    int on_host, last = world_size() - 1;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &on_host);
    MPI_Comm_free(&host);
    /* On one host, the locks are taken in the order of the ranks, which is safe too. */
    if (on_host == world_size() || world_size() < 4)
        return;
    struct record record = open_record(lengths[0], false);
    if (world_rank() == 0)
        MPI_Win_lock_all(0, record.win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0) {
        MPI_Recv(NULL, 0, MPI_INT, last, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_unlock_all(record.win);
    } else if (world_rank() == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, record.win);
        write_record(&record, 2, 5, PLAIN);
        MPI_Win_unlock(2, record.win);
    } else if (world_rank() == last) {
        poll_for(0.1);
        MPI_Win_lock_all(0, record.win);
        read_record(&record, 2, record.incoming);
        MPI_Win_flush(2, record.win);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        MPI_Win_unlock_all(record.win);
        CHECK(value_of(&record, record.incoming) == 0);
    }
    expect_total(&record, 2, 5);
    close_record(&record);
}

/* The writer asks for its second lock once the others are in MPI_Win_lock_all, and may have it. */
static void lock_all_lets_a_writer_take_its_next_lock(void)
{
    struct record record = open_record(lengths[0], false);
    int last = world_size() - 1, writers[] = {0, last};
    for (int round = 1; round <= LENGTH(writers); round++) {
        bool is_writer = world_rank() == writers[round - 1];
        if (is_writer)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, record.win);
        MPI_Barrier(MPI_COMM_WORLD);
        if (is_writer) {
            poll_for(0.1);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, last, 0, record.win);
            write_record(&record, last, round, PLAIN);
            MPI_Win_unlock(last, record.win);
            MPI_Win_unlock(0, record.win);
        } else {
            MPI_Win_lock_all(0, record.win);
            read_record(&record, last, record.incoming);
            MPI_Win_unlock_all(record.win);
            CHECK(value_of(&record, record.incoming) == round);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    close_record(&record);
}

static void move_one(const struct record *record, int from, int to)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, from, 0, record->win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, to, 0, record->win);
    add(record, from, -1);
    add(record, to, 1);
    MPI_Win_unlock(from, record->win);
    MPI_Win_unlock(to, record->win);
}

static void lock_all_sees_no_half_of_a_transfer(void)
{
    uint64_t random = 1 + (uint64_t) world_rank();
    struct record record = open_record(lengths[0], false);
    int holders[] = {0, world_size() / 2, world_size() - 1};
    for (int round = 0; world_size() > LENGTH(holders) && round < 2 + 200 / world_size(); round++) {
        int from = draw(&random, 2), sum = 0;
        move_one(&record, holders[from], holders[from + 1 + draw(&random, 2 - from)]);
        MPI_Win_lock_all(0, record.win);
        for (int i = 0; i < LENGTH(holders); i++) {
            read_record(&record, holders[i], record.incoming);
            MPI_Win_flush(holders[i], record.win);
            sum += value_of(&record, record.incoming);
        }
        MPI_Win_unlock_all(record.win);
        CHECK(sum == 0);
    }
    close_record(&record);
}

/* Nobody gives it up until all have it, and those that waited for it have slept. */
static void all_that_wait_for_a_shared_lock_get_it(void)
{
    struct record record = open_record(lengths[0], true);
    if (world_rank() == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, record.win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0) {
        poll_for(0.03);
        write_record(&record, 0, 9, PLAIN);
        MPI_Win_unlock(0, record.win);
    }
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, record.win);
    read_record(&record, 0, record.incoming);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_unlock(0, record.win);
    CHECK(value_of(&record, record.incoming) == 9);
    close_record(&record);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(after_a_fence_any_rank_sees_what_any_other_wrote),
        CASE(a_get_into_the_window_is_there_for_the_next_epoch),
        CASE(a_lock_may_follow_a_fence_at_once),
        CASE(no_reader_sees_half_a_record),
        CASE(threads_lock_their_own_windows),
        CASE(nothing_lands_while_the_target_has_its_own_lock),
        CASE(locks_taken_in_one_order_never_deadlock),
        CASE(a_lock_guards_what_its_holder_does_in_another_window),
        CASE(a_flush_waits_for_the_lock),
        CASE(lock_all_keeps_writers_out),
        CASE(lock_all_passes_a_writer_that_waits_for_readers),
        CASE(lock_all_lets_a_writer_take_its_next_lock),
        CASE(lock_all_sees_no_half_of_a_transfer),
        CASE(all_that_wait_for_a_shared_lock_get_it),
        CASE(nobody_hears_of_a_lock_before_it_is_granted),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
