/* Every constructor of communicators, on intercommunicators and with empty groups; and groups.
 * At least 4 ranks. */
#include "requests/cases.h"

#include <pthread.h>

static int size_of(MPI_Comm comm, bool is_remote)
{
    int size;
    (is_remote ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &size);
    return size;
}

static int rank_in(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static MPI_Group world_ranks(int first, int end)
{
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_range_incl(world, first < end, (int[][3]){{first, end - 1, 1}}, &group);
    MPI_Group_free(&world);
    return group;
}

static void free_group(MPI_Group group)
{
    if (group != MPI_GROUP_EMPTY)
        MPI_Group_free(&group);
}

/* Checks that messages come from the ranks that its groups list, and frees it. */
static void use(MPI_Comm comm)
{
    int is_inter, own = world_rank();
    MPI_Group group, world = world_ranks(0, world_size());
    CHECK(comm != MPI_COMM_NULL);
    MPI_Comm_test_inter(comm, &is_inter);
    int size = size_of(comm, is_inter), *ranks = numbered(size, 0);
    int *listed = numbered(size, 0), *heard = numbered(size, 0);
    (is_inter ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &group);
    MPI_Group_translate_ranks(group, size, ranks, world, listed);
    MPI_Allgather(&own, 1, MPI_INT, heard, 1, MPI_INT, comm);
    CHECK(memcmp(listed, heard, (size_t) size * sizeof *heard) == 0);
    free(ranks), free(listed), free(heard);
    free_group(group), free_group(world);
    MPI_Comm_free(&comm);
}

static void intercommunicators_are_duplicated(void)
{
    for (int border = 1; border <= 2; border++) {
        MPI_Comm inter = intercomm_at(border), copies[4];
        MPI_Request requests[2];
        MPI_Comm_dup(inter, &copies[0]);
        MPI_Comm_dup_with_info(inter, MPI_INFO_NULL, &copies[1]);
        MPI_Comm_idup(inter, &copies[2], &requests[0]);
        MPI_Comm_idup_with_info(inter, MPI_INFO_NULL, &copies[3], &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < LENGTH(copies); i++) {
            int relation;
            MPI_Comm_compare(inter, copies[i], &relation);
            CHECK(relation == MPI_CONGRUENT);
            use(copies[i]);
        }
        MPI_Comm_free(&inter);
    }
}

static void intercommunicators_are_split(void)
{
    MPI_Comm inter = intercomm_at(2), part, merged;
    MPI_Comm_split(inter, rank_in(inter) == 0 ? MPI_UNDEFINED : 1, -world_rank(), &part);
    CHECK((part == MPI_COMM_NULL) == (rank_in(inter) == 0));
    if (part != MPI_COMM_NULL) {
        CHECK(rank_in(part) == size_of(inter, false) - 1 - rank_in(inter));
        MPI_Intercomm_merge(part, 1, &merged);
        use(merged), use(part);
    }
    MPI_Comm_split(inter, world_rank() < 2, 0, &part);
    CHECK(part == MPI_COMM_NULL);
    MPI_Comm_split(inter, world_rank() < 2 ? MPI_UNDEFINED : 0, 0, &part);
    CHECK(part == MPI_COMM_NULL);
    MPI_Comm_free(&inter);
}

static void intercommunicators_take_subgroups(void)
{
    MPI_Comm inter = intercomm_at(2), part;
    for (int lower = 0; lower <= 2; lower++)
        for (int upper = 0; upper <= 2; upper++) {
            MPI_Group group =
                world_rank() < 2 ? world_ranks(2 - lower, 2) : world_ranks(4 - upper, 4);
            MPI_Comm_create(inter, group, &part);
            if (lower && upper && world_rank() >= (world_rank() < 2 ? 2 - lower : 4 - upper) &&
                world_rank() < 4)
                use(part);
            else
                CHECK(part == MPI_COMM_NULL);
            free_group(group);
        }
    MPI_Comm_free(&inter);
}

static MPI_Comm split_by_type(MPI_Comm comm, int type, const char *resource)
{
    MPI_Comm part;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    if (resource)
        MPI_Info_set(info, "mpi_hw_resource_type", resource);
    MPI_Comm_split_type(comm, type, 0, info, &part);
    MPI_Info_free(&info);
    return part;
}

/* How many of the ranks from `first` up to `end` share this host. */
static int neighbours_among(int first, int end)
{
    MPI_Comm host;
    int count = world_rank() >= first && world_rank() < end;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, host);
    MPI_Comm_free(&host);
    return count;
}

static void intercommunicators_are_split_by_host(void)
{
    for (int border = 1; border <= world_size() / 2; border += world_size() / 2 - 1) {
        MPI_Comm inter = intercomm_at(border), part;
        int lower = neighbours_among(0, border), upper = neighbours_among(border, world_size());
        MPI_Comm_split_type(inter, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &part);
        CHECK((part != MPI_COMM_NULL) == (lower && upper));
        if (part != MPI_COMM_NULL) {
            CHECK(size_of(part, world_rank() >= border) == lower);
            CHECK(size_of(part, world_rank() < border) == upper);
            use(part);
        }
        MPI_Comm_free(&inter);
    }
}

static const struct {
    int type;
    const char *resource;
} split_types[] = {
    {MPI_COMM_TYPE_SHARED, NULL},      {MPI_COMM_TYPE_HW_GUIDED, "mpi_shared_memory"},
    {MPI_COMM_TYPE_HW_GUIDED, "core"}, {MPI_COMM_TYPE_HW_GUIDED, "site"},
    {MPI_COMM_TYPE_HW_UNGUIDED, NULL}, {MPI_COMM_TYPE_RESOURCE_GUIDED, "core"}};

static void every_type_of_split_ends(void)
{
    for (int border = 1; border < 4; border++)
        for (int i = 0; i < LENGTH(split_types); i++) {
            MPI_Comm inter = intercomm_at(border);
            MPI_Comm part = split_by_type(inter, split_types[i].type, split_types[i].resource);
            if (part != MPI_COMM_NULL)
                use(part);
            MPI_Comm_free(&inter);
        }
}

static void one_side_may_abstain_from_a_split(void)
{
    MPI_Comm inter = intercomm_at(1);
    for (int i = 0; i < LENGTH(split_types); i++)
        CHECK(split_by_type(inter, world_rank() ? split_types[i].type : MPI_UNDEFINED,
                            split_types[i].resource) == MPI_COMM_NULL);
    MPI_Comm_free(&inter);
}

static void a_null_result_takes_no_hints(void)
{
    CHECK(split_by_type(MPI_COMM_WORLD, MPI_UNDEFINED, NULL) == MPI_COMM_NULL);
    CHECK(split_by_type(MPI_COMM_SELF, MPI_COMM_TYPE_HW_UNGUIDED, NULL) == MPI_COMM_NULL);
}

static void any_true_value_is_high(void)
{
    const int highs[][2] = {{0, 7}, {-1, 0}, {1, 2}, {0, 0}};
    MPI_Comm inter = intercomm_at(1), merged;
    for (int i = 0; i < LENGTH(highs); i++) {
        MPI_Intercomm_merge(inter, highs[i][world_rank() >= 1], &merged);
        CHECK(i != 0 || rank_in(merged) == world_rank());
        CHECK(i != 1 || rank_in(merged) == (world_rank() + world_size() - 1) % world_size());
        use(merged);
    }
    MPI_Comm_free(&inter);
}

static void empty_groups_give_no_communicator(void)
{
    MPI_Comm comms[5];
    MPI_Group self = world_ranks(world_rank(), world_rank() + 1);
    MPI_Comm_create(MPI_COMM_WORLD, MPI_GROUP_EMPTY, &comms[0]);
    MPI_Comm_create_group(MPI_COMM_WORLD, MPI_GROUP_EMPTY, 0, &comms[1]);
    MPI_Comm_create_from_group(MPI_GROUP_EMPTY, "a", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comms[2]);
    MPI_Intercomm_create_from_groups(self, 0, MPI_GROUP_EMPTY, 0, "b", MPI_INFO_NULL,
                                     MPI_ERRORS_RETURN, &comms[3]);
    MPI_Intercomm_create_from_groups(MPI_GROUP_EMPTY, 0, self, 0, "c", MPI_INFO_NULL,
                                     MPI_ERRORS_RETURN, &comms[4]);
    for (int i = 0; i < LENGTH(comms); i++)
        CHECK(comms[i] == MPI_COMM_NULL);
    free_group(self);
}

static void a_group_may_come_from_another_communicator(void)
{
    MPI_Comm comm = lenient_world(), self, made;
    MPI_Group all = world_ranks(0, world_size());
    CHECK(MPI_Comm_create_group(comm, all, 1, &made) == MPI_SUCCESS);
    use(made);
    MPI_Comm_split(comm, world_rank(), 0, &self);
    CHECK(class_of(MPI_Comm_create_group(self, all, 1, &made)) == MPI_ERR_GROUP);
    free_group(all);
    use(self), use(comm);
}

static void new_communicators_inherit_the_error_handler(void)
{
    MPI_Comm comm = lenient_world(), inter = intercomm_at(1), made[6];
    MPI_Group all = world_ranks(0, world_size()), side;
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    MPI_Comm_group(inter, &side);
    MPI_Comm_create(comm, all, &made[0]);
    MPI_Comm_create_group(comm, all, 1, &made[1]);
    MPI_Comm_create(inter, side, &made[2]);
    MPI_Intercomm_merge(inter, 0, &made[3]);
    MPI_Comm_split(inter, 0, 0, &made[4]);
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made[5]);
    for (int i = 0; i < LENGTH(made); i++) {
        CHECK(class_of(MPI_Send(NULL, -1, MPI_INT, 0, 0, made[i])) == MPI_ERR_COUNT);
        use(made[i]);
    }
    free_group(all), free_group(side);
    use(comm), use(inter);
}

static void intercommunicators_join_groups(void)
{
    MPI_Group lower = world_ranks(0, 2), upper = world_ranks(2, world_size());
    bool is_lower = world_rank() < 2;
    char value[8] = "";
    int found;
    MPI_Comm inter;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Intercomm_create_from_groups(is_lower ? lower : upper, is_lower, is_lower ? upper : lower,
                                     !is_lower, "join", info, MPI_ERRORS_RETURN, &inter);
    MPI_Info_free(&info);
    MPI_Comm_get_info(inter, &info);
    MPI_Info_get_string(info, "mpi_assert_no_any_tag", &(int){sizeof value}, value, &found);
    CHECK(found && strcmp(value, "true") == 0);
    MPI_Info_free(&info);
    use(inter);
    free_group(lower), free_group(upper);
}

struct joining {
    MPI_Comm local, inter;
    int tag;
};

static void *join_halves(void *argument)
{
    struct joining *joining = argument;
    /* The two leaders begin with different tags. */
    if (joining->tag == is_upper())
        usleep(100000);
    MPI_Intercomm_create(joining->local, 0, MPI_COMM_WORLD, is_upper() ? 0 : world_size() / 2,
                         joining->tag, &joining->inter);
    return NULL;
}

static void tags_keep_the_joins_of_two_threads_apart(void)
{
    struct joining halves = {.tag = 0}, leaders = {.local = MPI_COMM_SELF, .tag = 1};
    pthread_t thread;
    int level;
    MPI_Query_thread(&level);
    if (level != MPI_THREAD_MULTIPLE)
        return;
    MPI_Comm_split(MPI_COMM_WORLD, is_upper(), 0, &halves.local);
    CHECK(pthread_create(&thread, NULL, join_halves, &halves) == 0);
    if (rank_in(halves.local) == 0) {
        join_halves(&leaders);
        CHECK(size_of(leaders.inter, true) == 1);
        use(leaders.inter);
    }
    pthread_join(thread, NULL);
    CHECK(size_of(halves.inter, true) == world_size() / 2);
    use(halves.inter), use(halves.local);
}

static void the_empty_group_is_a_group(void)
{
    MPI_Group all = world_ranks(0, world_size()), results[5];
    int *ranks = numbered(world_size(), 0), translated[2], relation;
    MPI_Group_difference(all, all, &results[0]);
    MPI_Group_intersection(all, MPI_GROUP_EMPTY, &results[1]);
    MPI_Group_union(MPI_GROUP_EMPTY, MPI_GROUP_EMPTY, &results[2]);
    MPI_Group_excl(all, world_size(), ranks, &results[3]);
    MPI_Group_incl(MPI_GROUP_EMPTY, 0, NULL, &results[4]);
    for (int i = 0; i < LENGTH(results); i++) {
        MPI_Group_compare(results[i], MPI_GROUP_EMPTY, &relation);
        CHECK(relation == MPI_IDENT);
        MPI_Group_free(&results[i]);
    }
    MPI_Group_translate_ranks(all, 2, (int[]){1, MPI_PROC_NULL}, MPI_GROUP_EMPTY, translated);
    CHECK(translated[0] == MPI_UNDEFINED && translated[1] == MPI_PROC_NULL);
    free(ranks);
    free_group(all);
}

static void repeated_ranks_are_refused(void)
{
    MPI_Group all = world_ranks(0, world_size()), result;
    set_default_handler(MPI_ERRORS_RETURN);
    CHECK(class_of(MPI_Group_excl(all, 3, (int[]){3, 1, 3}, &result)) == MPI_ERR_RANK);
    CHECK(class_of(MPI_Group_incl(all, 2, (int[]){2, 2}, &result)) == MPI_ERR_RANK);
    set_default_handler(MPI_ERRORS_ARE_FATAL);
    free_group(all);
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {
        CASE(intercommunicators_are_duplicated),
        CASE(intercommunicators_are_split),
        CASE(intercommunicators_take_subgroups),
        CASE(intercommunicators_are_split_by_host),
        CASE(every_type_of_split_ends),
        CASE(one_side_may_abstain_from_a_split),
        CASE(a_null_result_takes_no_hints),
        CASE(any_true_value_is_high),
        CASE(empty_groups_give_no_communicator),
        CASE(a_group_may_come_from_another_communicator),
        CASE(new_communicators_inherit_the_error_handler),
        CASE(intercommunicators_join_groups),
        CASE(tags_keep_the_joins_of_two_threads_apart),
        CASE(the_empty_group_is_a_group),
        CASE(repeated_ranks_are_refused),
    };
    return run_cases(argc, argv, cases, LENGTH(cases));
}
