/* Copy and delete functions that fail, or that use the object which is being freed. */
#include "bindings/cases.h"

enum { KEYS = 3 };
static int keyvals[KEYS], alive, failing = MPI_KEYVAL_INVALID, deletions[KEYS];

static int count_copy(MPI_Comm comm, int keyval, void *state, void *value, void *copy, int *flag)
{
    (void) comm, (void) state;
    if (keyval == failing)
        return MPI_ERR_UNKNOWN;
    *(void **) copy = value;
    *flag = 1;
    alive++;
    return MPI_SUCCESS;
}

static int count_deletion(MPI_Comm comm, int keyval, void *value, void *state)
{
    (void) comm, (void) value, (void) state;
    alive--;
    return keyval == failing ? MPI_ERR_UNKNOWN : MPI_SUCCESS;
}

/* Each attribute is there until its function has returned, and never after. */
static int read_others(MPI_Comm comm, int keyval, void *value, void *state)
{
    (void) keyval, (void) state;
    for (int i = 0; i < KEYS; i++) {
        void *other;
        int found;
        CHECK(MPI_Comm_get_attr(comm, keyvals[i], &other, &found) == MPI_SUCCESS);
        CHECK(found == (deletions[i] == 0) && (!found || other == &deletions[i]));
    }
    ++*(int *) value;
    return MPI_SUCCESS;
}

static int delete_others(MPI_Comm comm, int keyval, void *value, void *state)
{
    (void) keyval, (void) state;
    ++*(int *) value;
    for (int i = 0; i < KEYS; i++)
        if (deletions[i] == 0)
            CHECK(MPI_Comm_delete_attr(comm, keyvals[i]) == MPI_SUCCESS);
    return MPI_SUCCESS;
}

static MPI_Comm comm_with_attributes(MPI_Comm_delete_attr_function *on_delete)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < KEYS; i++) {
        MPI_Comm_create_keyval(count_copy, on_delete, &keyvals[i], NULL);
        MPI_Comm_set_attr(comm, keyvals[i], &deletions[i]);
        deletions[i] = 0;
    }
    alive = KEYS;
    return comm;
}

static void free_keyvals(void)
{
    failing = MPI_KEYVAL_INVALID;
    for (int i = 0; i < KEYS; i++)
        MPI_Comm_free_keyval(&keyvals[i]);
}

static void expect_one_deletion_each(MPI_Comm_delete_attr_function *on_delete)
{
    MPI_Comm comm = comm_with_attributes(on_delete);
    CHECK(MPI_Comm_free(&comm) == MPI_SUCCESS);
    for (int i = 0; i < KEYS; i++)
        CHECK(deletions[i] == 1);
    free_keyvals();
}

static void reading_while_freed(void)
{
    expect_one_deletion_each(read_others);
}

static void deleting_while_freed(void)
{
    expect_one_deletion_each(delete_others);
}

static void failed_deletion(void)
{
    for (int i = 0; i < KEYS; i++) {
        MPI_Comm comm = comm_with_attributes(count_deletion);
        failing = keyvals[i];
        CHECK(class_of(MPI_Comm_free(&comm)) == MPI_ERR_UNKNOWN);
        CHECK(MPI_Comm_free(&comm) == MPI_SUCCESS && alive == 0);
        free_keyvals();
    }
}

static void failed_copy(void)
{
    for (int i = 0; i < KEYS; i++) {
        MPI_Comm comm = comm_with_attributes(count_deletion), copy;
        failing = keyvals[i];
        CHECK(class_of(MPI_Comm_dup(comm, &copy)) == MPI_ERR_UNKNOWN && alive == KEYS);
        free_keyvals();
        CHECK(MPI_Comm_free(&comm) == MPI_SUCCESS && alive == 0);
    }
}

static void wrong_keyvals(void)
{
    int keyval, found, predefined = MPI_TAG_UB;
    void *value;
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &keyval, NULL);
    CHECK(class_of(MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, NULL)) == MPI_ERR_KEYVAL);
    CHECK(class_of(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_WIN_BASE, &value, &found)) ==
          MPI_ERR_KEYVAL);
    CHECK(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, NULL) != MPI_SUCCESS);
    CHECK(MPI_Comm_free_keyval(&predefined) != MPI_SUCCESS);
    MPI_Type_free_keyval(&keyval);
    /* More errors than MPICH remembers, after one of a user's. */
    for (int i = 0; i < 300; i++)
        CHECK(class_of(MPI_Type_get_attr(MPI_INT, keyval, &value, &found)) == MPI_ERR_KEYVAL);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    return_errors();
    RUN(reading_while_freed);
    RUN(deleting_while_freed);
    RUN(failed_deletion);
    RUN(failed_copy);
    RUN(wrong_keyvals);
    return finish();
}
