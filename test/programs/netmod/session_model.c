/* usage: session_model threads | errors | inside | after
 * Sessions beside the world model: one that asks for more threads than MPI_Init gave, the errors of
 * one, one that is open during MPI_Finalize, and one that starts after it. */
#include "check.h"

#include <pthread.h>

enum { THREADS = 4, ROUNDS = 1000 };

static MPI_Comm comm;
static int calls;

static int start_session(const char *level, MPI_Errhandler handler, MPI_Session *session)
{
    MPI_Info info;
    MPI_Info_create(&info);
    if (level)
        MPI_Info_set(info, "thread_level", level);
    int error = MPI_Session_init(info, handler, session);
    MPI_Info_free(&info);
    return error;
}

static void check_level(MPI_Session session, const char *expected)
{
    char level[MPI_MAX_INFO_VAL];
    int size = sizeof level, found;
    MPI_Info info;
    MPI_Session_get_info(session, &info);
    MPI_Info_get_string(info, "thread_level", &size, level, &found);
    CHECK(found && strcmp(level, expected) == 0);
    MPI_Info_free(&info);
}

static void *exchange(void *context)
{
    int tag = *(int *) context, rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request request;
        int got = -1, sent = round * THREADS + tag;
        MPI_Irecv(&got, 1, MPI_INT, (rank + size - 1) % size, tag, comm, &request);
        MPI_Send(&sent, 1, MPI_INT, (rank + 1) % size, tag, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(got == sent);
    }
    return NULL;
}

/* Prints "ok" at the first rank. */
static void use_with_threads(MPI_Session session)
{
    MPI_Group group;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    pthread_t threads[THREADS];
    int tags[THREADS], rank;
    for (int index = 0; index < THREADS; index++) {
        tags[index] = index;
        CHECK(pthread_create(&threads[index], NULL, exchange, &tags[index]) == 0);
    }
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    MPI_Comm_rank(comm, &rank);
    MPI_Barrier(comm);
    if (rank == 0)
        puts("ok");
    MPI_Comm_free(&comm);
}

static void threads_come_when_asked_for(void)
{
    MPI_Session plain, threaded;
    MPI_Init(NULL, NULL);
    /* The short cuts of a single thread are in use before the level rises. */
    comm = MPI_COMM_WORLD;
    exchange(&(int){0});
    start_session(NULL, MPI_ERRORS_ARE_FATAL, &plain);
    check_level(plain, "MPI_THREAD_SINGLE");
    start_session("MPI_THREAD_MULTIPLE", MPI_ERRORS_ARE_FATAL, &threaded);
    check_level(threaded, "MPI_THREAD_MULTIPLE");
    use_with_threads(threaded);
    MPI_Session_finalize(&threaded);
    MPI_Session_finalize(&plain);
    MPI_Finalize();
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the types */
static void count_error(MPI_Session *session, int *error, ...)
{
    calls += session && *error != MPI_SUCCESS;
}

static void errors_reach_the_handler(void)
{
    MPI_Session session;
    MPI_Errhandler handler;
    MPI_Group group;
    MPI_Init(NULL, NULL);
    CHECK(start_session("many", MPI_ERRORS_RETURN, &session) != MPI_SUCCESS);
    MPI_Session_create_errhandler(count_error, &handler);
    CHECK(start_session(NULL, handler, &session) == MPI_SUCCESS);
    MPI_Errhandler_free(&handler);
    MPI_Group_from_session_pset(session, "mpi://nowhere", &group);
    CHECK(calls == 1);
    MPI_Session_finalize(&session);
    finish();
}

static int count_deletion(MPI_Comm owner, int key, void *value, void *state)
{
    (void) key, (void) value, (void) state;
    calls += owner == MPI_COMM_SELF;
    return MPI_SUCCESS;
}

static void finalize_ends_only_the_world(void)
{
    MPI_Session session;
    int key;
    start_session("MPI_THREAD_MULTIPLE", MPI_ERRORS_ARE_FATAL, &session);
    MPI_Init(NULL, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Finalize();
    CHECK(calls == 1);
    use_with_threads(session);
    MPI_Session_finalize(&session);
    CHECK(calls == 1);
}

static void a_session_follows_finalize(void)
{
    MPI_Session session;
    MPI_Init(NULL, NULL);
    comm = MPI_COMM_WORLD;
    exchange(&(int){0});
    MPI_Barrier(comm);
    MPI_Finalize();
    start_session("MPI_THREAD_MULTIPLE", MPI_ERRORS_ARE_FATAL, &session);
    use_with_threads(session);
    MPI_Session_finalize(&session);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    if (strcmp(argv[1], "threads") == 0)
        threads_come_when_asked_for();
    else if (strcmp(argv[1], "errors") == 0)
        errors_reach_the_handler();
    else if (strcmp(argv[1], "inside") == 0)
        finalize_ends_only_the_world();
    else
        a_session_follows_finalize();
    return 0;
}
