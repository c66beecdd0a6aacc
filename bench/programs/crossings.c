/* usage: crossings CALLS CASE...
 * Everyday calls that are more than one collective. Each is made CALLS times, and its time is the
 * median, from a common start to the last rank's finish. So the ranks must share a clock, as they
 * do in the lab. The cases are in the table at the end. Variants:
 *
 *   CASE/halves      an intercommunicator joins the lower half of the ranks to the upper, instead
 * of the even ranks to the odd CASE/dealt       the ranks of the two halves alternate CASE/crowded
 * each rank already holds 30,000 communicators
 *
 * In the one-sided cases, each rank works on the rank that is half the job away. */
#include "bench.h"

enum { CROWD = 30000 };

struct scene {
    const char *name;
    MPI_Comm comm, half, between; /* all ranks; this rank's group; the two groups */
    MPI_Group group;
    MPI_Win window;
    long *cell;
    int rank, size, target, other_leader;
    /* What a call leaves to be freed, after the clock has stopped. */
    MPI_Comm made;
    MPI_Win made_window;
};

static void duplicate(struct scene *scene)
{
    MPI_Comm_dup(scene->comm, &scene->made);
}

static void duplicate_without_blocking(struct scene *scene)
{
    MPI_Request request;
    MPI_Comm_idup(scene->comm, &scene->made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
}

static void create_group(struct scene *scene)
{
    MPI_Comm_create_group(scene->comm, scene->group, 0, &scene->made);
}

static void split(struct scene *scene)
{
    MPI_Comm_split(scene->comm, scene->rank % 2, 0, &scene->made);
}

static void split_by_host(struct scene *scene)
{
    MPI_Comm_split_type(scene->comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &scene->made);
}

static void create_grid(struct scene *scene)
{
    int sides[2] = {0, 0};
    MPI_Dims_create(scene->size, 2, sides);
    MPI_Cart_create(scene->comm, 2, sides, (int[]){1, 1}, 1, &scene->made);
}

static void create_graph(struct scene *scene)
{
    const int one = 1, next = (scene->target + 1) % scene->size;
    MPI_Dist_graph_create(scene->comm, 1, &scene->target, &one, &next, &one, MPI_INFO_NULL, 0,
                          &scene->made);
}

static void merge(struct scene *scene)
{
    MPI_Intercomm_merge(scene->between, scene->other_leader > 0, &scene->made);
}

static void reduce_between_groups(struct scene *scene)
{
    int one = 1, count = 0, others;
    MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, scene->between);
    MPI_Comm_remote_size(scene->between, &others);
    if (count != others)
        bench_fail(scene->name, "the sum is wrong");
}

static void allocate_window(struct scene *scene)
{
    void *base;
    MPI_Win_allocate(4096, 1, MPI_INFO_NULL, scene->comm, &base, &scene->made_window);
}

static void put(struct scene *scene)
{
    static const long value = 1;
    MPI_Put(&value, 1, MPI_LONG, scene->target, 0, 1, MPI_LONG, scene->window);
}

static void fence(struct scene *scene)
{
    MPI_Win_fence(0, scene->window);
}

static void put_and_fence(struct scene *scene)
{
    put(scene);
    fence(scene);
    if (*scene->cell != 1)
        bench_fail(scene->name, "the value has not arrived");
}

static void put_under_lock(struct scene *scene)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, scene->target, 0, scene->window);
    put(scene);
    MPI_Win_unlock(scene->target, scene->window);
}

static void fetch_and_flush(struct scene *scene)
{
    long one = 1, old;
    MPI_Fetch_and_op(&one, &old, MPI_LONG, scene->target, 0, MPI_SUM, scene->window);
    MPI_Win_flush(scene->target, scene->window);
}

enum needs { NOTHING, TWO_GROUPS, WINDOW, FENCED_WINDOW, LOCKED_WINDOW };

static const struct call {
    const char *name;
    void (*run)(struct scene *scene);
    enum needs needs;
} calls[] = {
    {"dup", duplicate, NOTHING},
    {"idup", duplicate_without_blocking, NOTHING},
    {"create-group", create_group, NOTHING},
    {"split", split, NOTHING},
    {"split-shared", split_by_host, NOTHING},
    {"cart-create", create_grid, NOTHING},
    {"dist-graph-create", create_graph, NOTHING},
    {"merge", merge, TWO_GROUPS},
    {"inter-allreduce", reduce_between_groups, TWO_GROUPS},
    {"win-allocate", allocate_window, NOTHING},
    {"fence", fence, FENCED_WINDOW},
    {"put-fence", put_and_fence, FENCED_WINDOW},
    {"lock-put-unlock", put_under_lock, WINDOW},
    {"fetch-flush", fetch_and_flush, LOCKED_WINDOW},
};

static void join_two_groups(struct scene *scene)
{
    int second_leader = strstr(scene->name, "/halves") ? scene->size / 2 : 1;
    bool is_second = second_leader > 1 ? scene->rank >= second_leader : scene->rank % 2;
    scene->other_leader = is_second ? 0 : second_leader;
    MPI_Comm_split(scene->comm, is_second, 0, &scene->half);
    MPI_Intercomm_create(scene->half, 0, scene->comm, scene->other_leader, 0, &scene->between);
}

static void set_scene(struct scene *scene, enum needs needs)
{
    int half = (bench_size() + 1) / 2;
    scene->comm = MPI_COMM_WORLD;
    if (strstr(scene->name, "/dealt"))
        MPI_Comm_split(MPI_COMM_WORLD, 0, bench_rank() % half, &scene->comm);
    MPI_Comm_rank(scene->comm, &scene->rank);
    MPI_Comm_size(scene->comm, &scene->size);
    MPI_Comm_group(scene->comm, &scene->group);
    scene->target = (scene->rank + half) % scene->size;
    if (needs == TWO_GROUPS)
        join_two_groups(scene);
    if (needs >= WINDOW) {
        MPI_Win_allocate(sizeof(long), 1, MPI_INFO_NULL, scene->comm, &scene->cell, &scene->window);
        *scene->cell = 0;
    }
    if (needs == FENCED_WINDOW)
        MPI_Win_fence(0, scene->window);
    if (needs == LOCKED_WINDOW)
        MPI_Win_lock_all(0, scene->window);
}

static void clear_scene(struct scene *scene, enum needs needs)
{
    if (needs == LOCKED_WINDOW)
        MPI_Win_unlock_all(scene->window);
    if (needs >= WINDOW)
        MPI_Win_free(&scene->window);
    if (needs == TWO_GROUPS) {
        MPI_Comm_free(&scene->between);
        MPI_Comm_free(&scene->half);
    }
    MPI_Group_free(&scene->group);
    if (scene->comm != MPI_COMM_WORLD)
        MPI_Comm_free(&scene->comm);
}

static double time_once(struct scene *scene, const struct call *call, double notice)
{
    scene->made = MPI_COMM_NULL;
    scene->made_window = MPI_WIN_NULL;
    double start = bench_start_together(MPI_COMM_WORLD, notice);
    call->run(scene);
    double seconds = bench_latest_since(MPI_COMM_WORLD, start);
    if (scene->made != MPI_COMM_NULL)
        MPI_Comm_free(&scene->made);
    if (scene->made_window != MPI_WIN_NULL)
        MPI_Win_free(&scene->made_window);
    return seconds;
}

static void time_case(const char *name, int count, double notice)
{
    const struct call *call = calls, *end = calls + sizeof calls / sizeof *calls;
    while (call < end && !bench_case_is(name, call->name))
        call++;
    if (call == end)
        bench_fail(name, "no such case");
    int held = strstr(name, "/crowded") ? CROWD : 0;
    MPI_Comm *crowd = bench_allocate((size_t) held * sizeof(MPI_Comm), 0);
    for (int i = 0; i < held; i++)
        MPI_Comm_dup(MPI_COMM_SELF, &crowd[i]);
    struct scene scene = {.name = name};
    set_scene(&scene, call->needs);
    MPI_Barrier(MPI_COMM_WORLD);

    double *times = bench_allocate((size_t) count * sizeof *times, 0);
    for (int i = 0; i < count; i++)
        times[i] = time_once(&scene, call, notice);
    bench_report(name, 1e3 * bench_median(times, count), "ms");

    free(times);
    clear_scene(&scene, call->needs);
    while (held > 0)
        MPI_Comm_free(&crowd[--held]);
    free(crowd);
}

/* Long enough for a broadcast to reach every rank. */
static double find_notice(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    return 0.03 + 1.5 * bench_latest_since(MPI_COMM_WORLD, bench_start_together(MPI_COMM_WORLD, 0));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int count = argc > 1 ? (int) strtol(argv[1], NULL, 10) : 0;
    if (count < 1)
        bench_fail(argv[0], "the first argument is the number of calls");
    double notice = find_notice();
    for (int i = 2; i < argc; i++)
        time_case(argv[i], count, notice);
    MPI_Finalize();
    return 0;
}
