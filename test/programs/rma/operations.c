/* The corners of each one-sided operation, on each flavour of window. */
#include "rma/window.h"

enum { CELLS = 4000 };

static MPI_Win win;
static MPI_Aint there;
static int peer, first; /* the partner, and what its first cell starts with */

static void on_each_flavour(void (*access)(void))
{
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++) {
        struct window window = open_window(flavour, CELLS, MPI_COMM_WORLD);
        win = window.win, there = window.there, peer = partner(), first = first_cell(peer);
        MPI_Win_lock_all(0, win);
        access();
        SUCCEEDS(MPI_Win_unlock_all(win));
        close_window(&window);
    }
}

static const int *cells_there(void)
{
    static int cells[CELLS];
    MPI_Win_flush(peer, win);
    MPI_Get(cells, CELLS, MPI_INT, peer, there, CELLS, MPI_INT, win);
    MPI_Win_flush(peer, win);
    return cells;
}

/* Each operation in both its forms, none of which may move anything. */
static void access_in_vain(int *buffer, int count, MPI_Datatype type, int rank)
{
    MPI_Request requests[4];
    int result = -1;
    SUCCEEDS(MPI_Put(buffer, count, type, rank, there, count, type, win));
    SUCCEEDS(MPI_Get(&result, count, type, rank, there, count, type, win));
    SUCCEEDS(MPI_Accumulate(buffer, count, type, rank, there, count, type, MPI_SUM, win));
    SUCCEEDS(MPI_Get_accumulate(buffer, count, type, &result, count, type, rank, there, count, type,
                                MPI_SUM, win));
    SUCCEEDS(MPI_Rput(buffer, count, type, rank, there, count, type, win, &requests[0]));
    SUCCEEDS(MPI_Rget(&result, count, type, rank, there, count, type, win, &requests[1]));
    SUCCEEDS(
        MPI_Raccumulate(buffer, count, type, rank, there, count, type, MPI_SUM, win, &requests[2]));
    SUCCEEDS(MPI_Rget_accumulate(buffer, count, type, &result, count, type, rank, there, count,
                                 type, MPI_SUM, win, &requests[3]));
    SUCCEEDS(MPI_Waitall(4, requests, MPI_STATUSES_IGNORE));
    CHECK(is_numbered(cells_there(), CELLS, first) && result == -1);
}

static void move_nothing(void)
{
    int value = 5, result = -1;
    MPI_Datatype empty = strided_type(0);
    access_in_vain(&value, 1, MPI_INT, MPI_PROC_NULL);
    access_in_vain(NULL, 0, MPI_INT, peer);
    access_in_vain(&value, 2, empty, peer);
    SUCCEEDS(MPI_Fetch_and_op(&value, &result, MPI_INT, MPI_PROC_NULL, 0, MPI_SUM, win));
    SUCCEEDS(MPI_Compare_and_swap(&value, &value, &result, MPI_INT, MPI_PROC_NULL, 0, win));
    MPI_Win_flush_all(win);
    CHECK(result == -1);
    MPI_Type_free(&empty);
}

static void nothing_moves_with_no_peer_or_no_data(void)
{
    on_each_flavour(move_nothing);
}

/* Every second cell, in a list of blocks that is too long for a message's header. */
static MPI_Datatype listed_type(int count)
{
    int *places = numbered(count, 0), *lengths = numbered(count, 0);
    MPI_Datatype type;
    for (int i = 0; i < count; i++)
        places[i] = 2 * i, lengths[i] = 1;
    /* One gap more keeps it from being seen as a vector. */
    places[count - 1]++;
    MPI_Type_indexed(count, lengths, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    free(places), free(lengths);
    return type;
}

static void read_atomically(void)
{
    MPI_Datatype types[] = {strided_type(CELLS / 2), listed_type(CELLS / 2)};
    int result[CELLS / 2];
    MPI_Request request;
    for (int t = 0; t < LENGTH(types); t++) {
        memset(result, 0, sizeof result);
        SUCCEEDS(MPI_Rget_accumulate(NULL, 99, MPI_DATATYPE_NULL, result, CELLS / 2, MPI_INT, peer,
                                     there, 1, types[t], MPI_NO_OP, win, &request));
        MPI_Type_free(&types[t]);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < CELLS / 2 - 1; i++)
            CHECK(result[i] == first + 2 * i);
    }
    SUCCEEDS(MPI_Fetch_and_op(NULL, result, MPI_INT, peer, there + 4, MPI_NO_OP, win));
    CHECK(is_numbered(cells_there(), CELLS, first) && result[0] == first + 1);
}

static void no_op_ignores_the_origin(void)
{
    on_each_flavour(read_atomically);
}

static void access_from_the_bottom(void)
{
    int values[3] = {7, 8, 9}, result[3] = {0};
    MPI_Datatype origin = absolute_type(values, 3), into = absolute_type(result, 3);
    SUCCEEDS(MPI_Put(MPI_BOTTOM, 1, origin, peer, there, 3, MPI_INT, win));
    MPI_Win_flush(peer, win);
    SUCCEEDS(MPI_Get_accumulate(MPI_BOTTOM, 1, origin, MPI_BOTTOM, 1, into, peer, there, 3, MPI_INT,
                                MPI_SUM, win));
    MPI_Win_flush(peer, win);
    CHECK(is_numbered(result, 3, 7));
    SUCCEEDS(MPI_Get(MPI_BOTTOM, 1, into, peer, there, 3, MPI_INT, win));
    MPI_Win_flush(peer, win);
    CHECK(result[0] == 14 && result[1] == 16 && result[2] == 18);
    MPI_Type_free(&origin), MPI_Type_free(&into);
}

static void buffers_may_start_at_the_bottom(void)
{
    on_each_flavour(access_from_the_bottom);
}

static void send_less_than_fits(void)
{
    const int added[8] = {10, 20, 99, 99, 99, 99, 99, 99};
    MPI_Datatype types[] = {MPI_INT, strided_type(4), listed_type(CELLS / 2)};
    int *expected = numbered(CELLS, first), result[CELLS];
    for (int t = 0; t < LENGTH(types); t++) {
        int count = t ? 1 : 4, second = t ? 2 : 1;
        SUCCEEDS(MPI_Accumulate(added, 2, MPI_INT, peer, there, count, types[t], MPI_SUM, win));
        expected[0] += 10, expected[second] += 20;
        for (int sent = 0; sent <= 1; sent++) {
            result[CELLS - 1] = -1;
            SUCCEEDS(MPI_Get_accumulate(added, sent, MPI_INT, result, CELLS, MPI_INT, peer, there,
                                        count, types[t], MPI_SUM, win));
            MPI_Win_flush(peer, win);
            CHECK(result[0] == expected[0] && result[1] == expected[second]);
            CHECK(result[CELLS - 1] == -1);
        }
        expected[0] += 10;
        CHECK(memcmp(cells_there(), expected, sizeof result) == 0);
        SUCCEEDS(MPI_Put(added + 2, 1, MPI_INT, peer, there, count, types[t], win));
        expected[0] = 99;
        CHECK(memcmp(cells_there(), expected, sizeof result) == 0);
        if (t)
            MPI_Type_free(&types[t]);
    }
    free(expected);
}

static void data_need_not_fill_its_buffer(void)
{
    on_each_flavour(send_less_than_fits);
}

static void accumulate_wrongly(void)
{
    double values[2] = {1, 2}, result[2];
    MPI_Datatype mixed;
    MPI_Request request;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4},
                           (MPI_Datatype[]){MPI_INT, MPI_FLOAT}, &mixed);
    MPI_Type_commit(&mixed);
    CHECK(class_of(MPI_Accumulate(values, 1, MPI_DOUBLE, peer, there, 1, MPI_DOUBLE, MPI_BAND,
                                  win)) == MPI_ERR_OP);
    CHECK(class_of(MPI_Fetch_and_op(values, result, MPI_DOUBLE, peer, there, MPI_MAXLOC, win)) ==
          MPI_ERR_OP);
    CHECK(class_of(MPI_Accumulate(values, 1, mixed, peer, there, 1, mixed, MPI_SUM, win)) ==
          MPI_ERR_TYPE);
    CHECK(class_of(MPI_Raccumulate(values, 1, MPI_DOUBLE, peer, there, 2, MPI_INT, MPI_SUM, win,
                                   &request)) == MPI_ERR_TYPE);
    CHECK(class_of(MPI_Accumulate(values, 2, MPI_INT, peer, there, 1, MPI_INT, MPI_SUM, win)) ==
          MPI_ERR_TRUNCATE);
    CHECK(class_of(MPI_Get_accumulate(values, 2, MPI_INT, result, 1, MPI_INT, peer, there, 2,
                                      MPI_INT, MPI_SUM, win)) == MPI_ERR_TRUNCATE);
    CHECK(is_numbered(cells_there(), CELLS, first));
    MPI_Type_free(&mixed);
}

static void bad_accumulates_fail_at_the_origin(void)
{
    on_each_flavour(accumulate_wrongly);
}

static void fetch_into_the_origin(void)
{
    int value = 5, pair[2] = {1, 2};
    SUCCEEDS(MPI_Fetch_and_op(&value, &value, MPI_INT, peer, there, MPI_SUM, win));
    CHECK(cells_there()[0] == first + 5 && value == first);
    SUCCEEDS(MPI_Get_accumulate(pair, 2, MPI_INT, pair, 2, MPI_INT, peer, there + 4, 2, MPI_INT,
                                MPI_REPLACE, win));
    CHECK(is_numbered(cells_there() + 1, 2, 1) && is_numbered(pair, 2, first + 1));
    SUCCEEDS(MPI_Compare_and_swap(&value, &(int){1}, &value, MPI_INT, peer, there + 4, win));
    CHECK(cells_there()[1] == first && value == 1);
}

/* MPI forbids it, but it works between hosts, and so must on one. */
static void the_result_may_replace_the_origin(void)
{
    on_each_flavour(fetch_into_the_origin);
}

static void keep_the_larger_pair(void)
{
    enum { PAIRS = 40 };
    struct pair {
        double value;
        int place;
    } low[PAIRS], high[PAIRS], result[PAIRS];
    MPI_Datatype all;
    MPI_Type_contiguous(PAIRS, MPI_DOUBLE_INT, &all);
    MPI_Type_commit(&all);
    for (int i = 0; i < PAIRS; i++)
        low[i] = (struct pair){i, 1}, high[i] = (struct pair){PAIRS - i - 0.5, 2};
    SUCCEEDS(MPI_Accumulate(low, 1, all, peer, there, PAIRS, MPI_DOUBLE_INT, MPI_REPLACE, win));
    SUCCEEDS(MPI_Accumulate(high, PAIRS, MPI_DOUBLE_INT, peer, there, 1, all, MPI_MAXLOC, win));
    SUCCEEDS(MPI_Get_accumulate(NULL, 0, MPI_INT, result, 1, all, peer, there, PAIRS,
                                MPI_DOUBLE_INT, MPI_NO_OP, win));
    MPI_Win_flush(peer, win);
    for (int i = 0; i < PAIRS; i++) {
        const struct pair *larger = i < PAIRS / 2 ? &high[i] : &low[i];
        CHECK(result[i].value == larger->value && result[i].place == larger->place);
    }
    MPI_Type_free(&all);
}

static void pairs_are_accumulated(void)
{
    on_each_flavour(keep_the_larger_pair);
}

static void put_between_layouts(void)
{
    int *values = numbered(8, 0), result[8] = {0};
    MPI_Datatype sparse = strided_type(4), adjacent;
    MPI_Request request;
    MPI_Type_indexed(2, (int[]){2, 2}, (int[]){3, 5}, MPI_INT, &adjacent);
    MPI_Type_commit(&adjacent);
    SUCCEEDS(MPI_Rput(values, 1, sparse, peer, there, 1, adjacent, win, &request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    const int *cells = cells_there();
    CHECK(cells[2] == first + 2 && cells[3] == 0 && cells[6] == 6 && cells[7] == first + 7);
    SUCCEEDS(MPI_Rget(result, 4, MPI_INT, peer, there, 1, adjacent, win, &request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(result[1] == 2 && result[3] == 6);
    MPI_Type_free(&sparse), MPI_Type_free(&adjacent);
    free(values);
}

static void a_contiguous_target_keeps_its_offset(void)
{
    on_each_flavour(put_between_layouts);
}

/* Small whole numbers, which every operation leaves exact. */
static void fill(void *elements, int count, MPI_Datatype type, int seed)
{
    int size;
    MPI_Type_size(type, &size);
    memset(elements, 0, (size_t) count * (size_t) size);
    for (int i = 0; i < count; i++) {
        int value = (i * seed + seed) % 7 - 3;
        if (type == MPI_FLOAT)
            ((float *) elements)[i] = (float) value;
        else if (type == MPI_DOUBLE)
            ((double *) elements)[i] = value + 0.5;
        else
            memset((char *) elements + (size_t) i * (size_t) size, value, (size_t) size);
    }
}

static void compute_like_a_reduction(MPI_Datatype type, MPI_Op op, int count)
{
    enum { MOST = 67 };
    int64_t before[MOST], operands[MOST], old[MOST], after[MOST];
    int size;
    MPI_Type_size(type, &size);
    fill(before, count, type, 2), fill(operands, count, type, 3);
    MPI_Accumulate(before, count, type, peer, there, count, type, MPI_REPLACE, win);
    if (count == 1)
        MPI_Fetch_and_op(operands, old, type, peer, there, op, win);
    else
        MPI_Get_accumulate(operands, count, type, old, count, type, peer, there, count, type, op,
                           win);
    MPI_Get_accumulate(NULL, 0, type, after, count, type, peer, there, count, type, MPI_NO_OP, win);
    MPI_Win_flush(peer, win);
    CHECK(memcmp(old, before, (size_t) count * (size_t) size) == 0);
    MPI_Reduce_local(operands, before, count, type, op);
    CHECK(memcmp(after, before, (size_t) count * (size_t) size) == 0);
}

static void compute_everything(void)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN,  MPI_MAX, MPI_BAND,
                          MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    const MPI_Datatype types[] = {MPI_FLOAT, MPI_DOUBLE,   MPI_CHAR, MPI_UNSIGNED_CHAR, MPI_SHORT,
                                  MPI_INT,   MPI_UNSIGNED, MPI_LONG, MPI_UINT64_T};
    for (int count = 1; count <= 67; count += 66) {
        for (int t = 0; t < LENGTH(types); t++)
            for (int o = 0; o < (t < 2 ? 4 : LENGTH(ops)); o++)
                compute_like_a_reduction(types[t], ops[o], count);
        compute_like_a_reduction(MPI_2INT, MPI_MAXLOC, count);
    }
}

static void each_operation_computes_what_a_reduction_does(void)
{
    on_each_flavour(compute_everything);
}

static void an_access_may_span_attached_regions(void)
{
    enum { REGIONS = 50 };
    struct window window = open_window(DYNAMIC, REGIONS, MPI_COMM_WORLD);
    int cells[REGIONS];
    MPI_Win_detach(window.win, window.cells);
    for (int i = 0; i < REGIONS; i++)
        MPI_Win_attach(window.win, &window.cells[i * 7 % REGIONS], sizeof(int));
    MPI_Win_fence(0, window.win);
    MPI_Get(cells, REGIONS, MPI_INT, partner(), window.there, REGIONS, MPI_INT, window.win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    CHECK(is_numbered(cells, REGIONS, first_cell(partner())));
    for (int i = 1; i < REGIONS; i++)
        MPI_Win_detach(window.win, &window.cells[i]);
    close_window(&window);
}

/* More than a cache holds, in pieces that begin and end inside cache lines. */
static void a_long_run_of_pieces_arrives_whole(void)
{
    enum { PIECE = 100003, RUN = 27 * PIECE };
    struct window window = open_window(ALLOCATED, RUN + 1, MPI_COMM_WORLD);
    int *cells = zeroed((RUN + 1) * sizeof *cells);
    MPI_Win_fence(0, window.win);
    for (int at = 0; at < RUN; at += PIECE)
        MPI_Get(&cells[at], PIECE, MPI_INT, partner(), at * (MPI_Aint) sizeof(int), PIECE, MPI_INT,
                window.win);
    MPI_Win_fence(0, window.win);
    CHECK(is_numbered(cells, RUN, first_cell(partner())) && cells[RUN] == 0);
    for (int at = 0; at < RUN; at += PIECE)
        MPI_Put(&cells[at + 1], PIECE, MPI_INT, partner(), at * (MPI_Aint) sizeof(int), PIECE,
                MPI_INT, window.win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    CHECK(is_numbered(window.cells, RUN - 1, first_cell(world_rank()) + 1));
    CHECK(window.cells[RUN - 1] == 0 && window.cells[RUN] == first_cell(world_rank()) + RUN);
    free(cells);
    close_window(&window);
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {
        CASE(nothing_moves_with_no_peer_or_no_data),
        CASE(no_op_ignores_the_origin),
        CASE(buffers_may_start_at_the_bottom),
        CASE(data_need_not_fill_its_buffer),
        CASE(bad_accumulates_fail_at_the_origin),
        CASE(the_result_may_replace_the_origin),
        CASE(pairs_are_accumulated),
        CASE(a_contiguous_target_keeps_its_offset),
        CASE(each_operation_computes_what_a_reduction_does),
        CASE(an_access_may_span_attached_regions),
        CASE(a_long_run_of_pieces_arrives_whole),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
