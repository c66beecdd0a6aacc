/* The constructors and reductions that take another way between sites, on seeded random groups. */
#include "requests/cases.h"

enum { ROUNDS = 12, MODULUS = 65521 };

/* A map x -> scale * x + shift. Composing them does not commute. */
struct map {
    int scale, shift;
};

static struct map compose(struct map first, struct map second)
{
    return (struct map){(int) ((long) first.scale * second.scale % MODULUS),
                        (int) (((long) first.shift * second.scale + second.shift) % MODULUS)};
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
static void compose_all(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void) type;
    for (int i = 0; i < *count; i++)
        ((struct map *) right)[i] = compose(((struct map *) left)[i], ((struct map *) right)[i]);
}

static struct map map_of(int rank, int index)
{
    return (struct map){2 + rank, (rank + index) % MODULUS};
}

/* All ranks, in an order that each finds by itself. */
static int *shuffled_ranks(int seed)
{
    uint64_t random = (uint64_t) seed;
    int *ranks = numbered(world_size(), 0);
    for (int i = world_size() - 1; seed > 0 && i > 0; i--) {
        int other = (int) (next_random(&random) % (uint64_t) (i + 1)), moved = ranks[i];
        ranks[i] = ranks[other];
        ranks[other] = moved;
    }
    return ranks;
}

static void expect_members(MPI_Comm comm, const int *ranks, int count)
{
    int size, own = world_rank(), *members = zeroed((size_t) count * sizeof *members);
    MPI_Comm_size(comm, &size);
    CHECK(size == count);
    MPI_Allgather(&own, 1, MPI_INT, members, 1, MPI_INT, comm);
    CHECK(memcmp(members, ranks, (size_t) count * sizeof *members) == 0);
    free(members);
}

struct side {
    const int *ranks;
    int size;
};

/* Two groups that share out all ranks. */
struct sides {
    int *ranks;
    struct side own, other;
    bool is_second;
    MPI_Comm between;
};

static struct sides draw_sides(int seed)
{
    struct sides sides = {.ranks = shuffled_ranks(seed)};
    int border = seed == 0 ? world_size() / 2 : 1 + seed * 7 % (world_size() - 1), place = 0;
    while (sides.ranks[place] != world_rank())
        place++;
    struct side first = {sides.ranks, border},
                second = {sides.ranks + border, world_size() - border};
    sides.is_second = place >= border;
    sides.own = sides.is_second ? second : first;
    sides.other = sides.is_second ? first : second;
    MPI_Comm own, spare = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, sides.is_second, place, &own);
    expect_members(own, sides.own.ranks, sides.own.size);
    /* The two groups then receive in different contexts. */
    if (sides.is_second)
        MPI_Comm_dup(own, &spare);
    MPI_Intercomm_create(own, 0, MPI_COMM_WORLD, sides.other.ranks[0], 0, &sides.between);
    if (sides.is_second)
        MPI_Comm_free(&spare);
    MPI_Comm_free(&own);
    return sides;
}

static void free_sides(struct sides *sides)
{
    MPI_Comm_free(&sides->between);
    free(sides->ranks);
}

static void reduce_in_form(int form, const void *input, void *output, int count, MPI_Datatype type,
                           MPI_Op op, MPI_Comm comm)
{
    MPI_Request request;
    if (form == 0) {
        MPI_Allreduce(input, output, count, type, op, comm);
    } else if (form == 1) {
        MPI_Iallreduce(input, output, count, type, op, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Allreduce_init(input, output, count, type, op, comm, MPI_INFO_NULL, &request);
        for (int run = 0; run < 2; run++) {
            MPI_Start(&request);
            MPI_Wait(&request,
                     MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
        }
        MPI_Request_free(&request);
    }
}

static void check_reductions(const struct sides *sides, int form, int count, MPI_Op composition)
{
    struct map *input = zeroed((size_t) count * sizeof *input);
    struct map *sum = zeroed((size_t) count * sizeof *sum),
               *product = zeroed((size_t) count * sizeof *product);
    for (int i = 0; i < count; i++)
        input[i] = map_of(world_rank(), i);
    reduce_in_form(form, input, sum, 2 * count, MPI_INT, MPI_SUM, sides->between);
    reduce_in_form(form, input, product, count, MPI_2INT, composition, sides->between);
    for (int i = 0; i < count; i++) {
        struct map total = {0, 0}, composed = {1, 0};
        for (int member = 0; member < sides->other.size; member++) {
            struct map map = map_of(sides->other.ranks[member], i);
            total = (struct map){total.scale + map.scale, total.shift + map.shift};
            composed = compose(composed, map);
        }
        CHECK(sum[i].scale == total.scale && sum[i].shift == total.shift);
        CHECK(product[i].scale == composed.scale && product[i].shift == composed.shift);
    }
    free(input);
    free(sum);
    free(product);
}

static void each_group_gets_the_total_of_the_other(void)
{
    static const int counts[] = {1, 0, 5000, 40000};
    MPI_Op composition;
    MPI_Op_create(compose_all, 0, &composition);
    for (int round = 0; round < ROUNDS; round++) {
        struct sides sides = draw_sides(round);
        check_reductions(&sides, round % 3, 1, composition);
        MPI_Barrier(sides.between);
        check_reductions(&sides, round % 3, counts[round % LENGTH(counts)], composition);
        free_sides(&sides);
    }
    MPI_Op_free(&composition);
}

static void the_high_group_comes_last_in_a_merge(void)
{
    int *expected = zeroed((size_t) world_size() * sizeof *expected);
    for (int round = 0; round < ROUNDS; round++) {
        struct sides sides = draw_sides(round / 4);
        const bool highs[] = {round & 1, round & 2};
        bool own_high = highs[sides.is_second], other_high = highs[!sides.is_second];
        MPI_Comm merged;
        MPI_Intercomm_merge(sides.between, own_high ? 5 : 0, &merged);
        bool is_last =
            own_high != other_high ? own_high : sides.own.ranks[0] > sides.other.ranks[0];
        struct side first = is_last ? sides.other : sides.own,
                    last = is_last ? sides.own : sides.other;
        memcpy(expected, first.ranks, (size_t) first.size * sizeof *expected);
        memcpy(expected + first.size, last.ranks, (size_t) last.size * sizeof *expected);
        expect_members(merged, expected, world_size());
        MPI_Comm_free(&merged);
        free_sides(&sides);
    }
    free(expected);
}

static void any_group_makes_its_communicator_alone(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct sides sides = draw_sides(round);
        MPI_Group world, own;
        MPI_Comm backwards, made;
        MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank(), &backwards);
        MPI_Comm_group(MPI_COMM_WORLD, &world);
        MPI_Group_incl(world, sides.own.size, sides.own.ranks, &own);
        MPI_Comm_create_group(backwards, own, round, &made);
        expect_members(made, sides.own.ranks, sides.own.size);
        MPI_Comm_free(&made);
        MPI_Comm_free(&backwards);
        MPI_Group_free(&own);
        MPI_Group_free(&world);
        free_sides(&sides);
    }
}

/* A message on each communicator must be found on no other, the held ones included. */
static void expect_own_contexts(const MPI_Comm *made, int count, const MPI_Comm *held,
                                int held_count)
{
    MPI_Request *requests = zeroed((size_t) count * sizeof *requests);
    int *numbers = numbered(count, 0), found, own;
    for (int i = 0; i < count; i++) {
        MPI_Comm_rank(made[i], &own);
        MPI_Isend(&numbers[i], 1, MPI_INT, own, 0, made[i], &requests[i]);
        MPI_Probe(own, 0, made[i], MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < held_count; i++) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, held[i], &found, MPI_STATUS_IGNORE);
        CHECK(!found);
    }
    for (int i = count - 1; i >= 0; i--) {
        MPI_Recv(&found, 1, MPI_INT, MPI_ANY_SOURCE, 0, made[i], MPI_STATUS_IGNORE);
        CHECK(found == i);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Barrier(made[i]);
    }
    free(numbers);
    free(requests);
}

static void context_ids_stay_apart_however_many_each_rank_holds(void)
{
    static const int holdings[][2] = {{2040, 2040}, {4500, 4500}, {0, 2500}, {4500, 2500}};
    for (int round = 0; round < LENGTH(holdings); round++) {
        int count = holdings[round][world_rank() == 1];
        MPI_Comm *held = zeroed((size_t) count * sizeof *held), made[12];
        MPI_Request requests[LENGTH(made) / 3];
        for (int i = 0; i < count; i++)
            MPI_Comm_dup(MPI_COMM_SELF, &held[i]);
        for (size_t i = 0; i < LENGTH(requests); i++) {
            MPI_Comm_idup(MPI_COMM_WORLD, &made[3 * i], &requests[i]);
            MPI_Comm_dup(MPI_COMM_SELF, &made[3 * i + 1]);
            MPI_Comm_split(MPI_COMM_WORLD, world_rank() == 0 ? MPI_UNDEFINED : 0, 0,
                           &made[3 * i + 2]);
            if (world_rank() == 0)
                MPI_Comm_dup(MPI_COMM_SELF, &made[3 * i + 2]);
        }
        for (int i = 0; i < LENGTH(requests); i++)
            MPI_Wait(&requests[i],
                     MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
        expect_own_contexts(made, LENGTH(made), held, count);
        for (int i = 0; i < LENGTH(made); i++)
            MPI_Comm_free(&made[i]);
        while (count > 0)
            MPI_Comm_free(&held[--count]);
        free(held);
    }
}

static void graphs_made_in_a_row_keep_their_own_edges(void)
{
    MPI_Comm graphs[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        int source = (world_rank() + round) % world_size(), target = (source + 1) % world_size(),
            one = 1;
        if (world_rank() == round % world_size())
            usleep(2000);
        MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &source, &one, &target, &round, MPI_INFO_NULL, 0,
                              &graphs[round]);
    }
    for (int round = 0; round < ROUNDS; round++) {
        int source, target, weights[2];
        MPI_Dist_graph_neighbors(graphs[round], 1, &source, &weights[0], 1, &target, &weights[1]);
        CHECK((source + 1) % world_size() == world_rank() && weights[0] == round);
        CHECK((world_rank() + 1) % world_size() == target && weights[1] == round);
        MPI_Comm_free(&graphs[round]);
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(each_group_gets_the_total_of_the_other),
        CASE(the_high_group_comes_last_in_a_merge),
        CASE(any_group_makes_its_communicator_alone),
        CASE(context_ids_stay_apart_however_many_each_rank_holds),
        CASE(graphs_made_in_a_row_keep_their_own_edges),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
