/* A tool can walk through all of MPI_T: before MPI_Init, during the job, and after it. */
#include "bindings/cases.h"

static void walk_control_variables(void)
{
    int count;
    CHECK(!MPI_T_cvar_get_num(&count) && count > 0);
    for (int i = 0; i < count; i++) {
        char name[256], cut[4] = "###";
        int length = sizeof name, needed = 0, binding, index, items;
        MPI_Datatype datatype;
        CHECK(!MPI_T_cvar_get_info(i, name, &length, NULL, &datatype, NULL, NULL, NULL, &binding,
                                   NULL));
        CHECK(length == (int) strlen(name) + 1);
        CHECK(!MPI_T_cvar_get_info(i, NULL, &needed, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
        CHECK(needed == length);
        length = 2;
        CHECK(!MPI_T_cvar_get_info(i, cut, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
        CHECK(cut[0] == name[0] && cut[1] == '\0' && cut[2] == '#');
        CHECK(!MPI_T_cvar_get_index(name, &index) && index == i);
        if (binding != MPI_T_BIND_NO_OBJECT)
            continue;
        MPI_T_cvar_handle handle;
        CHECK(!MPI_T_cvar_handle_alloc(i, NULL, &handle, &items) && items > 0);
        void *value = zeroed((size_t) items * (datatype == MPI_CHAR ? 1 : 8));
        CHECK(!MPI_T_cvar_read(handle, value));
        CHECK(datatype != MPI_CHAR || (int) strlen(value) < items);
        free(value);
        CHECK(!MPI_T_cvar_handle_free(&handle) && handle == MPI_T_CVAR_HANDLE_NULL);
    }
    CHECK(MPI_T_cvar_get_info(count, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL) ==
          MPI_T_ERR_INVALID_INDEX);
    CHECK(MPI_T_cvar_get_index("absent", &count) == MPI_T_ERR_INVALID_NAME);
}

static void walk_performance_variables(void)
{
    int count;
    MPI_T_pvar_session session;
    CHECK(!MPI_T_pvar_get_num(&count) && !MPI_T_pvar_session_create(&session));
    for (int i = 0; i < count; i++) {
        char name[256];
        int length = sizeof name, kind, binding, index, items;
        CHECK(!MPI_T_pvar_get_info(i, name, &length, NULL, &kind, NULL, NULL, NULL, NULL, &binding,
                                   NULL, NULL, NULL));
        CHECK(!MPI_T_pvar_get_index(name, kind, &index) && index == i);
        if (binding != MPI_T_BIND_NO_OBJECT)
            continue;
        MPI_T_pvar_handle handle;
        CHECK(!MPI_T_pvar_handle_alloc(session, i, NULL, &handle, &items));
        void *value = zeroed((size_t) items * 8);
        CHECK(!MPI_T_pvar_read(session, handle, value));
        free(value);
    }
    CHECK(!MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    CHECK(!MPI_T_pvar_stop(session, MPI_T_PVAR_ALL_HANDLES));
    CHECK(!MPI_T_pvar_session_free(&session) && session == MPI_T_PVAR_SESSION_NULL);
}

static void walk_categories(void)
{
    int count, variables;
    CHECK(!MPI_T_category_get_num(&count) && count > 0 && !MPI_T_cvar_get_num(&variables));
    for (int i = 0; i < count; i++) {
        char name[256];
        int length = sizeof name, members, index, first[2] = {-1, -1};
        CHECK(!MPI_T_category_get_info(i, name, &length, NULL, NULL, &members, NULL, NULL));
        CHECK(!MPI_T_category_get_index(name, &index) && index == i);
        CHECK(!MPI_T_category_get_cvars(i, 1, first));
        CHECK(first[1] == -1 && first[0] < variables && (first[0] >= 0) == (members > 0));
    }
}

static void walk(void)
{
    int provided, count;
    CHECK(MPI_T_cvar_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
    CHECK(!MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    walk_control_variables();
    walk_performance_variables();
    walk_categories();
    CHECK(!MPI_T_finalize());
}

int main(int argc, char **argv)
{
    int provided, index;
    walk();
    walk();
    MPI_Init(&argc, &argv);
    walk();
    /* What MPI_Init registered has outlived that tool. */
    CHECK(!MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    CHECK(!MPI_T_cvar_get_index("VMI_EAGERLEN", &index));
    CHECK(!MPI_T_finalize());
    int result = finish();
    walk();
    return result;
}
