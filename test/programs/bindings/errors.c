/* Error handlers, and the codes and strings of errors. */
#include "bindings/cases.h"

#include <stdbool.h>

static int handled;

static void use_mpi(int code)
{
    MPI_Datatype pair;
    CHECK(MPI_Type_contiguous(2, MPI_INT, &pair) == MPI_SUCCESS);
    CHECK(MPI_Type_free(&pair) == MPI_SUCCESS);
    handled = class_of(code);
}

/* Communicators, windows and sessions all have an int for a handle. */
static void handle(int *object, int *code, ...)
{
    (void) object;
    use_mpi(*code);
}

static void handlers_that_call_mpi(void)
{
    MPI_Errhandler handler;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_create_errhandler(handle, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    CHECK(MPI_Bcast(&handled, 1, MPI_INT, world_size(), comm) && handled == MPI_ERR_ROOT);
    CHECK(MPI_Send(&handled, 1, MPI_INT, 0, -5, comm) && handled == MPI_ERR_TAG);
    CHECK(!MPI_Comm_call_errhandler(comm, MPI_ERR_IO) && handled == MPI_ERR_IO);
    MPI_Comm_free(&comm);

    MPI_Win window;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_create_errhandler(handle, &handler);
    MPI_Win_set_errhandler(window, handler);
    MPI_Errhandler_free(&handler);
    CHECK(MPI_Win_lock(MPI_LOCK_SHARED, world_size(), 0, window) && handled == MPI_ERR_RANK);
    MPI_Win_free(&window);

    MPI_Session session;
    int length = 0;
    MPI_Session_create_errhandler(handle, &handler);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Session_set_errhandler(session, handler);
    MPI_Errhandler_free(&handler);
    CHECK(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 999, &length, (char[1]){0}));
    CHECK(handled == MPI_ERR_ARG);
    MPI_Session_finalize(&session);
}

static void rewind_file(MPI_File *file, int *code, ...)
{
    CHECK(MPI_File_seek(*file, 0, MPI_SEEK_SET) == MPI_SUCCESS);
    use_mpi(*code);
}

static void handler_that_uses_its_file(void)
{
    MPI_Errhandler handler;
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_create_errhandler(rewind_file, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    handled = MPI_SUCCESS;
    CHECK(MPI_File_seek(file, -1, MPI_SEEK_SET) && handled == MPI_ERR_ARG);
    CHECK(MPI_File_close(&file) == MPI_SUCCESS);
}

static bool has_string(int code, const char *expected)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    return MPI_Error_string(code, text, &length) == MPI_SUCCESS && strcmp(text, expected) == 0 &&
           length == (int) strlen(expected);
}

static void replaced_strings(void)
{
    int error_class, code;
    MPI_Add_error_class(&error_class);
    MPI_Add_error_code(error_class, &code);
    CHECK(class_of(code) == error_class && has_string(code, ""));
    for (int i = 0; i < 2; i++) {
        int which = i == 0 ? code : error_class;
        MPI_Add_error_string(which, "first");
        MPI_Add_error_string(which, "second");
        CHECK(has_string(which, "second"));
        CHECK(MPI_Remove_error_string(which) == MPI_SUCCESS && has_string(which, ""));
    }
    CHECK(MPI_Remove_error_class(error_class) != MPI_SUCCESS);
    CHECK(MPI_Remove_error_code(code) == MPI_SUCCESS);
    CHECK(MPI_Remove_error_class(error_class) == MPI_SUCCESS);
}

static void predefined_strings(void)
{
    int error_class;
    MPI_Add_error_class(&error_class);
    MPI_Add_error_string(error_class, "mine");
    for (int predefined = 1; predefined <= MPI_ERR_IO; predefined++)
        CHECK(class_of(MPI_Add_error_string(predefined, "other")) == MPI_ERR_ARG);
    CHECK(has_string(error_class, "mine"));
}

static void unknown_codes(void)
{
    int removed;
    MPI_Add_error_code(MPI_ERR_OTHER, &removed);
    MPI_Remove_error_code(removed);
    const int codes[] = {removed, -1, 0x7ff01, 0x7fffffff, MPI_ERR_LASTCODE};
    for (size_t i = 0; i < sizeof codes / sizeof *codes; i++) {
        char text[MPI_MAX_ERROR_STRING];
        int length = 0;
        CHECK(MPI_Error_string(codes[i], text, &length) != MPI_SUCCESS || length > 0);
    }
}

static void too_many_codes(void)
{
    static int codes[10000];
    int count = 0, error_class;
    char text[16];
    for (; count < 10000 && MPI_Add_error_code(MPI_ERR_OTHER, &codes[count]) == 0; count++) {
        snprintf(text, sizeof text, "%d", count);
        CHECK(MPI_Add_error_string(codes[count], text) == MPI_SUCCESS);
    }
    CHECK(count >= 2000);
    while (count-- > 0) {
        snprintf(text, sizeof text, "%d", count);
        CHECK(has_string(codes[count], text) && class_of(codes[count]) == MPI_ERR_OTHER);
    }
    for (int i = 0; i < 1000; i++)
        CHECK(MPI_Add_error_class(&error_class) == MPI_SUCCESS || i > 100);
}

/* MPICH exports this for its own libraries. No one call makes stacks of every length. */
int MPIR_Err_create_code(int last, int is_fatal, const char *function, int line, int error_class,
                         const char *generic, const char *specific, ...);

static void long_stacks(void)
{
    char filler[200] = "";
    for (size_t size = 0; size + 1 < sizeof filler; size++) {
        int code = MPI_SUCCESS, length;
        filler[size] = 'x';
        for (int depth = 0; depth < 8; depth++)
            code = MPIR_Err_create_code(code, 0, __func__, 1, MPI_ERR_ARG, "**fail", "**fail %s",
                                        filler);
        char text[MPI_MAX_ERROR_STRING + 9] = "";
        memset(text, '#', sizeof text - 1);
        MPI_Error_string(code, text, &length);
        CHECK(length < MPI_MAX_ERROR_STRING && length == (int) strlen(text));
        CHECK(strcmp(text + MPI_MAX_ERROR_STRING, "########") == 0);
    }
}

static void first_session(void)
{
    CHECK(class_of(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, NULL)) == MPI_ERR_ARG);
}

static void fatal_open(void)
{
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_SELF, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
}

int main(int argc, char **argv)
{
    int provided;
    RUN(first_session);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    return_errors();
    RUN(handlers_that_call_mpi);
    RUN(handler_that_uses_its_file);
    RUN(replaced_strings);
    RUN(predefined_strings);
    RUN(unknown_codes);
    RUN(long_stacks);
    RUN(too_many_codes);
    if (argc > 1)
        RUN(fatal_open);
    return finish();
}
