/* Random operations of all sizes and layouts, which take different paths, against a model. Each
 * origin has a slice of its own at every target. */
#include "rma/window.h"

enum epoch { FENCE, LOCK, LOCK_ALL, START, EPOCHS };
enum layout { ARRAY, SHIFTED, STRIDED, LISTED, LAYOUTS };
enum { OPERATIONS = 12, LONGEST = 100000 };

static uint64_t random_state;
static struct window window;
static MPI_Aint *bases;
static int slice; /* its length */

static int draw(int limit)
{
    return (int) (next_random(&random_state) % (uint64_t) limit);
}

static int draw_count(int most)
{
    return 1 + draw(1 + (most - 1) / (1 << 4 * draw(4)));
}

static void open_slices(enum flavour flavour, int length)
{
    slice = length;
    random_state = 1 + (uint64_t) (world_rank() * FLAVOURS + flavour);
    window = open_window(flavour, slice * world_size(), MPI_COMM_WORLD);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_ARE_FATAL);
    bases = zeroed((size_t) world_size() * sizeof *bases);
    if (flavour == DYNAMIC)
        MPI_Get_address(window.cells, &bases[world_rank()]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, bases, 1, MPI_AINT, MPI_COMM_WORLD);
}

static void close_slices(void)
{
    close_window(&window);
    free(bases);
}

static MPI_Aint place_of(int target, int cell)
{
    return bases[target] + (MPI_Aint) sizeof(int) * (slice * world_rank() + cell);
}

static MPI_Group group_of(int rank)
{
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &rank, &group);
    MPI_Group_free(&world);
    return group;
}

/* Every rank's target is the same distance on. */
static int begin(enum epoch epoch, int distance)
{
    int target = (world_rank() + distance) % world_size();
    if (epoch == FENCE) {
        MPI_Win_fence(0, window.win);
    } else if (epoch == LOCK) {
        MPI_Win_lock(draw(2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, window.win);
    } else if (epoch == LOCK_ALL) {
        MPI_Win_lock_all(0, window.win);
    } else {
        MPI_Group from = group_of((world_rank() + world_size() - distance) % world_size());
        MPI_Group to = group_of(target);
        MPI_Win_post(from, 0, window.win);
        MPI_Win_start(to, 0, window.win);
        MPI_Group_free(&from), MPI_Group_free(&to);
    }
    return target;
}

static void end(enum epoch epoch, int target)
{
    if (epoch == FENCE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    else if (epoch == LOCK)
        MPI_Win_unlock(target, window.win);
    else if (epoch == LOCK_ALL)
        MPI_Win_unlock_all(window.win);
    else
        MPI_Win_complete(window.win), MPI_Win_wait(window.win);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Some integers, which span at most twice their number and one. */
struct shape {
    enum layout layout;
    int integers, count;
    MPI_Datatype type;
};

static int cell_in(const struct shape *shape, int index)
{
    if (shape->layout == LISTED)
        return 2 * (shape->integers - 1 - index) + index % 3 / 2;
    return shape->layout == STRIDED ? 2 * index : index + (shape->layout == SHIFTED);
}

static struct shape draw_shape(int integers)
{
    struct shape shape = {draw(2) ? ARRAY : draw(LAYOUTS), integers, 1, MPI_INT};
    if (shape.layout == ARRAY) {
        shape.count = integers;
    } else if (shape.layout == STRIDED) {
        shape.type = strided_type(integers);
    } else {
        bool is_listed = shape.layout == LISTED;
        int *cells = numbered(integers, 0);
        for (int i = 0; i < integers; i++)
            cells[i] = cell_in(&shape, i);
        MPI_Type_create_indexed_block(is_listed ? integers : 1, is_listed ? 1 : integers, cells,
                                      MPI_INT, &shape.type);
        MPI_Type_commit(&shape.type);
        free(cells);
    }
    return shape;
}

struct operation {
    struct shape here, there;
    int *sent, *fetched, *expected; /* the last is NULL if nothing is fetched */
    MPI_Request request;
};

static struct operation draw_operation(int most)
{
    int integers = draw_count(most);
    return (struct operation){draw_shape(integers),
                              draw_shape(integers),
                              numbered(2 * integers + 1, draw(1000)),
                              numbered(2 * integers + 1, 0),
                              NULL,
                              MPI_REQUEST_NULL};
}

static void expect(struct operation *operation, const int *model)
{
    operation->expected = numbered(2 * operation->here.integers + 1, 0);
    for (int i = 0; i < operation->here.integers; i++)
        operation->expected[cell_in(&operation->here, i)] = model[cell_in(&operation->there, i)];
}

static void change(int *model, const struct operation *operation, MPI_Op op)
{
    for (int i = 0; op != MPI_NO_OP && i < operation->here.integers; i++) {
        int *cell = &model[cell_in(&operation->there, i)];
        *cell = (op == MPI_SUM ? *cell : 0) + operation->sent[cell_in(&operation->here, i)];
    }
}

static void check_fetched(const struct operation *operation)
{
    size_t size = sizeof(int) * (size_t) (2 * operation->here.integers + 1);
    CHECK(!operation->expected || memcmp(operation->fetched, operation->expected, size) == 0);
}

/* In a passive epoch, it may wait until the buffers are the caller's again, and then spoils them.
 */
static void after_start(struct operation *operation, bool is_passive, int target)
{
    if (operation->here.layout != ARRAY)
        MPI_Type_free(&operation->here.type);
    if (operation->there.layout != ARRAY)
        MPI_Type_free(&operation->there.type);
    if (!is_passive || draw(3) > 0)
        return;
    if (operation->request != MPI_REQUEST_NULL)
        MPI_Wait(&operation->request, MPI_STATUS_IGNORE);
    else if (draw(2))
        MPI_Win_flush_local(target, window.win);
    else
        MPI_Win_flush_local_all(window.win);
    memset(operation->sent, 0xff, sizeof(int) * (size_t) (2 * operation->here.integers + 1));
    check_fetched(operation);
}

/* Puts and gets keep no order, so each has a part of the slice to itself. */
static void start_copy(struct operation *made, int number, bool is_passive, int target, int *model)
{
    int part = slice / OPERATIONS, cell = number * part;
    *made = draw_operation((part - 1) / 2);
    const struct shape *here = &made->here, *there = &made->there;
    MPI_Aint place = place_of(target, cell);
    bool has_request = is_passive && draw(3) == 0, is_put = draw(2);
    if (is_put)
        change(model + cell, made, MPI_REPLACE);
    else
        expect(made, model + cell);
    if (is_put && has_request)
        MPI_Rput(made->sent, here->count, here->type, target, place, there->count, there->type,
                 window.win, &made->request);
    else if (is_put)
        MPI_Put(made->sent, here->count, here->type, target, place, there->count, there->type,
                window.win);
    else if (has_request)
        MPI_Rget(made->fetched, here->count, here->type, target, place, there->count, there->type,
                 window.win, &made->request);
    else
        MPI_Get(made->fetched, here->count, here->type, target, place, there->count, there->type,
                window.win);
}

static void start_single_update(struct operation *made, MPI_Op op, int target, int *model)
{
    const struct shape one = {ARRAY, 1, 1, MPI_INT};
    *made = (struct operation){
        one, one, numbered(3, draw(1000)), numbered(3, 0), NULL, MPI_REQUEST_NULL};
    expect(made, model);
    if (draw(2)) {
        change(model, made, op);
        MPI_Fetch_and_op(made->sent, made->fetched, MPI_INT, target, place_of(target, 0), op,
                         window.win);
        return;
    }
    made->sent[1] = model[0] + draw(2);
    change(model, made, made->sent[1] == model[0] ? MPI_REPLACE : MPI_NO_OP);
    MPI_Compare_and_swap(made->sent, made->sent + 1, made->fetched, MPI_INT, target,
                         place_of(target, 0), window.win);
}

/* Updates do keep their order, so all begin at the same cell. */
static void start_update(struct operation *made, int number, bool is_passive, int target,
                         int *model)
{
    MPI_Op op = (MPI_Op[]){MPI_SUM, MPI_REPLACE, MPI_NO_OP}[draw(3)];
    if (number % 3 == 2) {
        start_single_update(made, op, target, model);
        return;
    }
    *made = draw_operation((slice - 1) / 2);
    const struct shape *here = &made->here, *there = &made->there;
    MPI_Aint place = place_of(target, 0);
    bool has_request = is_passive && draw(3) == 0, fetches = op == MPI_NO_OP || draw(2);
    if (fetches)
        expect(made, model);
    change(model, made, op);
    if (fetches && has_request)
        MPI_Rget_accumulate(made->sent, here->count, here->type, made->fetched, here->count,
                            here->type, target, place, there->count, there->type, op, window.win,
                            &made->request);
    else if (fetches)
        MPI_Get_accumulate(made->sent, here->count, here->type, made->fetched, here->count,
                           here->type, target, place, there->count, there->type, op, window.win);
    else if (has_request)
        MPI_Raccumulate(made->sent, here->count, here->type, target, place, there->count,
                        there->type, op, window.win, &made->request);
    else
        MPI_Accumulate(made->sent, here->count, here->type, target, place, there->count,
                       there->type, op, window.win);
}

typedef void starter(struct operation *made, int number, bool is_passive, int target, int *model);

static void run_epoch(starter *start, enum epoch epoch, int distance, int *model)
{
    struct operation operations[OPERATIONS];
    bool is_passive = epoch == LOCK || epoch == LOCK_ALL;
    int target = begin(epoch, distance);
    for (int i = 0; i < OPERATIONS; i++) {
        start(&operations[i], i, is_passive, target, model);
        after_start(&operations[i], is_passive, target);
    }
    end(epoch, target);
    for (struct operation *operation = operations; operation < operations + OPERATIONS;
         operation++) {
        check_fetched(operation);
        MPI_Wait(&operation->request, MPI_STATUS_IGNORE);
        free(operation->sent), free(operation->fetched), free(operation->expected);
    }
}

static void follow_the_model(starter *start, int length)
{
    const int distances[] = {world_size() / 2, 1, 0};
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++)
        for (int d = 0; d < LENGTH(distances); d++) {
            open_slices(flavour, world_size() > 4 ? 4 * length / world_size() : length);
            random_state += (uint64_t) d << 32;
            int target = (world_rank() + distances[d]) % world_size();
            int origin = (world_rank() + world_size() - distances[d]) % world_size();
            int *model = numbered(slice, first_cell(target) + slice * world_rank());
            for (int round = 0; round < EPOCHS; round++)
                run_epoch(start, round % EPOCHS, distances[d], model);
            MPI_Sendrecv_replace(model, slice, MPI_INT, target, 0, origin, 0, MPI_COMM_WORLD,
                                 MPI_STATUS_IGNORE);
            CHECK(memcmp(model, window.cells + slice * origin, sizeof(int) * (size_t) slice) == 0);
            free(model);
            close_slices();
        }
}

static void puts_and_gets_move_the_right_bytes(void)
{
    follow_the_model(start_copy, OPERATIONS * 2 * LONGEST);
}

static void updates_keep_their_order(void)
{
    follow_the_model(start_update, 2 * LONGEST);
}

/* Returns the number that it took. */
static int take_a_number(MPI_Datatype pair)
{
    static const int ones[2] = {1, 1};
    int old[2], way = draw(3);
    if (way == 0)
        MPI_Get_accumulate(ones, 2, MPI_INT, old, 2, MPI_INT, 0, bases[0], 1, pair, MPI_SUM,
                           window.win);
    else
        MPI_Fetch_and_op(ones, old, MPI_INT, 0, bases[0], way == 1 ? MPI_SUM : MPI_NO_OP,
                         window.win);
    MPI_Win_flush(0, window.win);
    for (int seen = -1; way == 2 && seen != old[0];) {
        seen = old[0];
        int next = seen + 1;
        MPI_Compare_and_swap(&next, &seen, old, MPI_INT, 0, bases[0], window.win);
        MPI_Win_flush(0, window.win);
    }
    return old[0];
}

static void no_two_ranks_take_the_same_number(void)
{
    int turns = 4 + 2000 / world_size() / world_size(), total = turns * world_size();
    MPI_Datatype pair = strided_type(2);
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++) {
        int *takers = zeroed(sizeof(int) * (size_t) total);
        open_slices(flavour, 4);
        MPI_Win_lock_all(0, window.win);
        for (int turn = 0; turn < turns; turn++) {
            int number = take_a_number(pair);
            CHECK(number >= 0 && number < total);
            takers[number]++;
        }
        MPI_Win_unlock_all(window.win);
        MPI_Allreduce(MPI_IN_PLACE, takers, total, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        for (int number = 0; number < total; number++)
            CHECK(takers[number] == 1);
        close_slices();
        free(takers);
    }
    MPI_Type_free(&pair);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(puts_and_gets_move_the_right_bytes),
        CASE(updates_keep_their_order),
        CASE(no_two_ranks_take_the_same_number),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
