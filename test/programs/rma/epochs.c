/* The making of windows, and their epochs. */
#include "rma/window.h"

static void replace_and_check(struct window *window, int value)
{
    MPI_Win_fence(0, window->win);
    MPI_Accumulate(&value, 1, MPI_INT, partner(), window->there, 1, MPI_INT, MPI_REPLACE,
                   window->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    CHECK(window->cells[0] == value);
}

static void windows_outlive_their_communicators(void)
{
    struct window windows[2 * FLAVOURS];
    for (int i = 0; i < LENGTH(windows); i++) {
        MPI_Comm comm = lenient_world();
        windows[i] = open_window(i % FLAVOURS, 1, comm);
        MPI_Comm_free(&comm);
    }
    for (int i = 0; i < LENGTH(windows); i++)
        replace_and_check(&windows[i], -1 - i);
    for (int i = 0; i < LENGTH(windows); i++) {
        CHECK(windows[i].cells[0] == -1 - i);
        close_window(&windows[i]);
    }
}

static void an_unchecked_lock_leaves_no_trace(void)
{
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++) {
        struct window window = open_window(flavour, 1, MPI_COMM_WORLD);
        for (int round = 0; round < 4; round++) {
            int value = 0;
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, partner(), round ? 0 : MPI_MODE_NOCHECK, window.win);
            MPI_Get(&value, 1, MPI_INT, partner(), window.there, 1, MPI_INT, window.win);
            SUCCEEDS(MPI_Win_unlock(partner(), window.win));
            CHECK(value == first_cell(partner()));
        }
        close_window(&window);
    }
}

static void only_a_locked_rank_is_unlocked(void)
{
    struct window window = open_window(CREATED, 1, MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, world_rank(), 0, window.win);
    for (int round = 0; round < 2; round++) {
        CHECK(class_of(MPI_Win_unlock(partner(), window.win)) == MPI_ERR_RMA_SYNC);
        SUCCEEDS(MPI_Win_lock(MPI_LOCK_SHARED, partner(), 0, window.win));
        SUCCEEDS(MPI_Win_unlock(partner(), window.win));
    }
    SUCCEEDS(MPI_Win_unlock(world_rank(), window.win));
    close_window(&window);
}

static void epochs_may_have_empty_groups(void)
{
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++) {
        struct window window = open_window(flavour, 1, MPI_COMM_WORLD);
        int over = 0;
        for (int round = 0; round < 3; round++) {
            SUCCEEDS(MPI_Win_post(MPI_GROUP_EMPTY, 0, window.win));
            SUCCEEDS(MPI_Win_start(MPI_GROUP_EMPTY, 0, window.win));
            SUCCEEDS(MPI_Win_complete(window.win));
            SUCCEEDS(round ? MPI_Win_wait(window.win) : MPI_Win_test(window.win, &over));
        }
        CHECK(over);
        close_window(&window);
    }
}

static void groups_must_lie_within_the_window(void)
{
    MPI_Win win;
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK(class_of(MPI_Win_post(world, 0, win)) == MPI_ERR_GROUP);
    CHECK(class_of(MPI_Win_start(world, 0, win)) == MPI_ERR_GROUP);
    SUCCEEDS(MPI_Win_post(MPI_GROUP_EMPTY, 0, win));
    SUCCEEDS(MPI_Win_wait(win));
    SUCCEEDS(MPI_Win_free(&win));
    MPI_Group_free(&world);
}

/* Only the last rank of each host gives memory. */
static void query_first_memory(MPI_Comm comm)
{
    int rank, size, unit, *own, *found;
    MPI_Aint bytes;
    MPI_Comm host;
    MPI_Win win;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &rank);
    MPI_Comm_size(host, &size);
    MPI_Win_allocate_shared(rank == size - 1 ? 8 : 0, 4, MPI_INFO_NULL, host, &own, &win);
    if (rank == size - 1)
        own[1] = 77;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &found);
    CHECK(bytes == 8 && unit == 4 && found[1] == 77);
    MPI_Win_free(&win);
    MPI_Win_allocate_shared(0, 1, MPI_INFO_NULL, host, &own, &win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &found);
    CHECK(bytes == 0);
    MPI_Win_free(&win);
    MPI_Comm_free(&host);
}

static void no_rank_stands_for_the_first_with_memory(void)
{
    query_first_memory(MPI_COMM_WORLD);
    query_first_memory(MPI_COMM_SELF);
}

static void allocated_memory_is_aligned(void)
{
    void *base;
    MPI_Win win;
    MPI_Win_allocate(3 + world_rank(), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    CHECK((uintptr_t) base % _Alignof(long double) == 0);
    MPI_Win_free(&win);
}

static void a_bad_hint_is_an_error(void)
{
    MPI_Comm comm = lenient_world();
    MPI_Info info;
    MPI_Win win;
    void *base;
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ordering", "any");
    CHECK(class_of(MPI_Win_create_dynamic(info, comm, &win)) == MPI_ERR_ARG);
    CHECK(class_of(MPI_Win_allocate(8, 1, info, comm, &base, &win)) == MPI_ERR_ARG);
    CHECK(class_of(MPI_Win_create(NULL, 0, 1, info, comm, &win)) == MPI_ERR_ARG);
    MPI_Info_free(&info);
    MPI_Comm_free(&comm);
}

static void too_much_memory_is_an_error(void)
{
    const MPI_Aint too_much = ((MPI_Aint) 1 << 56) + 1;
    MPI_Comm comm = lenient_world(), host;
    MPI_Win win;
    void *base;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    CHECK(MPI_Win_allocate(too_much, 1, MPI_INFO_NULL, comm, &base, &win) != MPI_SUCCESS);
    CHECK(MPI_Win_allocate_shared(too_much, 1, MPI_INFO_NULL, host, &base, &win) != MPI_SUCCESS);
    MPI_Comm_free(&host);
    MPI_Comm_free(&comm);
}

static void intercommunicators_have_no_windows(void)
{
    MPI_Comm inter = intercomm_at(1);
    MPI_Win win;
    void *base;
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    CHECK(class_of(MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, inter, &win)) == MPI_ERR_COMM);
    CHECK(class_of(MPI_Win_create_dynamic(MPI_INFO_NULL, inter, &win)) == MPI_ERR_COMM);
    CHECK(class_of(MPI_Win_allocate(8, 1, MPI_INFO_NULL, inter, &base, &win)) == MPI_ERR_COMM);
    CHECK(class_of(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, inter, &base, &win)) ==
          MPI_ERR_COMM);
    MPI_Comm_free(&inter);
}

/* The upper rank sets its flag only after a send that needs the lower one's progress. */
static void polling_a_window_makes_progress(void)
{
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++) {
        struct window window = open_window(flavour, 1, MPI_COMM_WORLD);
        MPI_Request receive, get;
        MPI_Win_lock_all(MPI_MODE_NOCHECK, window.win);
        if (is_upper()) {
            usleep(20000);
            MPI_Ssend(NULL, 0, MPI_INT, partner(), 1, MPI_COMM_WORLD);
            window.cells[0] = -1;
            MPI_Win_sync(window.win);
        } else {
            MPI_Irecv(NULL, 0, MPI_INT, partner(), 1, MPI_COMM_WORLD, &receive);
            for (int flag = 0; flag != -1;) {
                MPI_Rget(&flag, 1, MPI_INT, partner(), window.there, 1, MPI_INT, window.win, &get);
                MPI_Wait(&get, MPI_STATUS_IGNORE);
            }
            MPI_Wait(&receive, MPI_STATUS_IGNORE);
        }
        MPI_Win_unlock_all(window.win);
        close_window(&window);
    }
}

static void a_flush_makes_progress(void)
{
    struct window window = open_window(ALLOCATED, 1, MPI_COMM_WORLD);
    MPI_Request receive;
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window.win);
    if (is_upper()) {
        usleep(20000);
        MPI_Ssend(NULL, 0, MPI_INT, partner(), 1, MPI_COMM_WORLD);
        window.cells[0] = -1;
        MPI_Win_sync(window.win);
    } else {
        MPI_Irecv(NULL, 0, MPI_INT, partner(), 1, MPI_COMM_WORLD, &receive);
        for (int flag = 0; flag != -1; MPI_Win_flush(partner(), window.win))
            MPI_Fetch_and_op(NULL, &flag, MPI_INT, partner(), 0, MPI_NO_OP, window.win);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
    }
    MPI_Win_unlock_all(window.win);
    close_window(&window);
}

static void refuses_every_access(MPI_Win win, int rank, int error_class)
{
    int a = 0, b = 0;
    CHECK(class_of(MPI_Put(&a, 1, MPI_INT, rank, 0, 1, MPI_INT, win)) == error_class);
    CHECK(class_of(MPI_Get(&a, 1, MPI_INT, rank, 0, 1, MPI_INT, win)) == error_class);
    CHECK(class_of(MPI_Accumulate(&a, 1, MPI_INT, rank, 0, 1, MPI_INT, MPI_SUM, win)) ==
          error_class);
    CHECK(class_of(MPI_Fetch_and_op(&a, &b, MPI_INT, rank, 0, MPI_SUM, win)) == error_class);
    CHECK(class_of(MPI_Compare_and_swap(&a, &a, &b, MPI_INT, rank, 0, win)) == error_class);
    CHECK(class_of(MPI_Win_flush(rank, win)) == error_class);
}

static void a_rank_is_out_of_reach_once_its_epoch_has_ended(void)
{
    struct window window = open_window(ALLOCATED, 1, MPI_COMM_WORLD);
    MPI_Group world, other;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, (int[]){partner()}, &other);
    MPI_Win_lock(MPI_LOCK_SHARED, partner(), 0, window.win);
    refuses_every_access(window.win, world_size(), MPI_ERR_RANK);
    MPI_Win_unlock(partner(), window.win);
    refuses_every_access(window.win, partner(), MPI_ERR_RMA_SYNC);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_post(other, 0, window.win);
    MPI_Win_start(other, 0, window.win);
    MPI_Win_complete(window.win);
    MPI_Win_wait(window.win);
    MPI_Win_start(MPI_GROUP_EMPTY, 0, window.win);
    refuses_every_access(window.win, partner(), MPI_ERR_RMA_SYNC);
    MPI_Win_complete(window.win);
    CHECK(window.cells[0] == first_cell(world_rank()));
    MPI_Group_free(&world), MPI_Group_free(&other);
    close_window(&window);
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {
        CASE(windows_outlive_their_communicators),
        CASE(an_unchecked_lock_leaves_no_trace),
        CASE(only_a_locked_rank_is_unlocked),
        CASE(epochs_may_have_empty_groups),
        CASE(groups_must_lie_within_the_window),
        CASE(no_rank_stands_for_the_first_with_memory),
        CASE(allocated_memory_is_aligned),
        CASE(a_bad_hint_is_an_error),
        CASE(too_much_memory_is_an_error),
        CASE(intercommunicators_have_no_windows),
        CASE(polling_a_window_makes_progress),
        CASE(a_flush_makes_progress),
        CASE(a_rank_is_out_of_reach_once_its_epoch_has_ended),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
