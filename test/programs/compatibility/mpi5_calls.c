/* The functions that MPI 5.0 added, and the extensions that applications import. 2 ranks or more.
 */
#include "compatibility/expect.h"

static bool has_value(MPI_Info info, const char *key, const char *expected)
{
    char value[16];
    int size = sizeof value, found;
    MPI_Info_get_string(info, key, &size, value, &found);
    return found && strcmp(value, expected) == 0;
}

static void abi_is_described(void)
{
    int major = 0, minor = 0;
    CHECK(MPI_Abi_get_version(&major, &minor) == MPI_SUCCESS && major == -1 && minor == -1);
    MPI_Info info;
    CHECK(MPI_Abi_get_info(&info) == MPI_SUCCESS);
    CHECK(has_value(info, "mpi_aint_size", "8") && has_value(info, "mpi_count_size", "8") &&
          has_value(info, "mpi_offset_size", "8"));
    MPI_Info_free(&info);
    CHECK(MPI_Abi_get_fortran_info(&info) == MPI_SUCCESS);
    int keys;
    MPI_Info_get_nkeys(info, &keys);
    CHECK(keys == 23 && has_value(info, "mpi_logical_size", "4") &&
          has_value(info, "mpi_double_precision_size", "8") &&
          has_value(info, "mpi_integer16_supported", "true"));
    MPI_Info_free(&info);
}

static void fortran_logicals_are_described(void)
{
    for (int size = 1; size <= 16; size *= 2) {
        unsigned char yes[17], no[17];
        memset(yes, 9, sizeof yes);
        memset(no, 9, sizeof no);
        int is_set = 0, sum = 0;
        CHECK(MPI_Abi_get_fortran_booleans(size, yes, no, &is_set) == MPI_SUCCESS && is_set);
        for (int i = 0; i < size; i++)
            sum += yes[i] + 2 * no[i];
        CHECK(yes[0] == 1 && sum == 1 && yes[size] == 9 && no[size] == 9);
    }
}

static void abi_cannot_be_changed(void)
{
    int yes = -1, no = 0, is_set;
    CHECK(is_error(MPI_Abi_set_fortran_booleans(4, &yes, &no), MPI_ERR_ABI, "Fortran"));
    CHECK(is_error(MPI_Abi_set_fortran_info(MPI_INFO_ENV), MPI_ERR_ABI, "Fortran"));
    CHECK(is_error(MPI_ERR_ABI, MPI_ERR_ABI, "Fortran ABI"));
    CHECK(is_error(MPI_Abi_get_fortran_booleans(3, &yes, &no, &is_set), MPI_ERR_ARG, "LOGICAL"));
    CHECK(is_error(MPI_Abi_get_version(NULL, &no), MPI_ERR_ARG, "null"));
    CHECK(is_error(MPI_Abi_get_info(NULL), MPI_ERR_ARG, "null"));
}

/* The parentheses call the functions where mpi.h has macros too. */
#define CHECK_CONVERSIONS(kind, handle, null)                                                      \
    CHECK(MPI_##kind##_fromint(MPI_##kind##_toint(handle)) == (handle) &&                          \
          PMPI_##kind##_fromint(PMPI_##kind##_toint(null)) == (null) &&                            \
          (MPI_##kind##_c2f)(handle) == MPI_##kind##_toint(handle) &&                              \
          (MPI_##kind##_f2c)(MPI_##kind##_toint(handle)) == (handle))

static void handles_survive_as_integers(void)
{
    MPI_Session session;
    MPI_File file;
    MPI_Win window;
    MPI_Request request;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    CHECK(MPI_File_open(MPI_COMM_WORLD, "handles", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                        &file) == MPI_SUCCESS);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Send_init(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    CHECK_CONVERSIONS(Comm, MPI_COMM_SELF, MPI_COMM_NULL);
    CHECK_CONVERSIONS(Errhandler, MPI_ERRORS_ABORT, MPI_ERRHANDLER_NULL);
    CHECK_CONVERSIONS(File, file, MPI_FILE_NULL);
    CHECK_CONVERSIONS(Group, MPI_GROUP_EMPTY, MPI_GROUP_NULL);
    CHECK_CONVERSIONS(Info, MPI_INFO_ENV, MPI_INFO_NULL);
    CHECK_CONVERSIONS(Message, MPI_MESSAGE_NO_PROC, MPI_MESSAGE_NULL);
    CHECK_CONVERSIONS(Op, MPI_SUM, MPI_OP_NULL);
    CHECK_CONVERSIONS(Request, request, MPI_REQUEST_NULL);
    CHECK_CONVERSIONS(Session, session, MPI_SESSION_NULL);
    CHECK_CONVERSIONS(Type, MPI_DOUBLE_INT, MPI_DATATYPE_NULL);
    CHECK_CONVERSIONS(Win, window, MPI_WIN_NULL);
    MPI_Request_free(&request);
    MPI_Win_free(&window);
    MPI_File_close(&file);
    MPI_Session_finalize(&session);
}

static void watch_receive(MPI_Request *request, const int *received)
{
    CHECK(!MPIX_Request_is_complete(*request));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(&(int){7}, 1, MPI_INT, (world_rank() + 1) % world_size(), 0, MPI_COMM_WORLD);
    while (!MPIX_Request_is_complete(*request))
        MPIX_Stream_progress(MPIX_STREAM_NULL);
    CHECK(*received == 7);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    CHECK(MPIX_Request_is_complete(*request));
}

static void completion_can_be_watched(void)
{
    int received = 0;
    MPI_Request request;
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
    watch_receive(&request, &received);
    received = 0;
    MPI_Recv_init(&received, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
    CHECK(MPIX_Request_is_complete(request));
    MPI_Start(&request);
    watch_receive(&request, &received);
    MPI_Request_free(&request);
}

static void calls_for_a_gpu_are_refused(void)
{
    int value = 0, supported = 1;
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request;
    CHECK(!MPIX_Query_cuda_support() && !MPIX_Query_hip_support() && !MPIX_Query_ze_support());
    CHECK(MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported) == MPI_SUCCESS && !supported);
    const int errors[] = {
        MPIX_Send_enqueue(&value, 1, MPI_INT, 0, 0, world),
        MPIX_Recv_enqueue(&value, 1, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE),
        MPIX_Isend_enqueue(&value, 1, MPI_INT, 0, 0, world, &request),
        MPIX_Irecv_enqueue(&value, 1, MPI_INT, 0, 0, world, &request),
        MPIX_Allreduce_enqueue(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, world),
    };
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        CHECK(is_error(errors[i], MPI_ERR_OTHER, "GPU"));
    MPI_Irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    CHECK(is_error(MPIX_Wait_enqueue(&request, MPI_STATUS_IGNORE), MPI_ERR_OTHER, "GPU"));
    MPI_Status status;
    CHECK(is_error(MPIX_Waitall_enqueue(1, &request, &status), MPI_ERR_OTHER, "GPU"));
    MPI_Send(&(int){7}, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    CHECK(MPI_Wait(&request, &status) == MPI_SUCCESS && value == 7);
}

static void other_extensions_are_refused(void)
{
    MPI_Comm comm;
    MPIX_Stream stream;
    MPI_Info info;
    MPI_Info_create(&info);
    CHECK(is_error(MPIX_Stream_create(info, &stream), MPI_ERR_OTHER, "no streams"));
    MPI_Info_set(info, "type", "cudaStream_t");
    CHECK(is_error(MPIX_Stream_create(info, &stream), MPI_ERR_OTHER, "GPU"));
    MPI_Info_free(&info);
    const int unsupported = MPI_ERR_UNSUPPORTED_OPERATION;
    CHECK(is_error(MPIX_Threadcomm_init(MPI_COMM_WORLD, 2, &comm), unsupported, "thread"));
    CHECK(is_error(MPIX_Comm_revoke(MPI_COMM_WORLD), unsupported, "failures"));
    CHECK(is_error(MPIX_Comm_shrink(MPI_COMM_WORLD, &comm), unsupported, "failures"));
    CHECK(is_error(MPIX_Comm_agree(MPI_COMM_WORLD, &(int){1}), unsupported, "failures"));
}

int main(void)
{
    abi_is_described();
    MPI_Init(NULL, NULL);
    return_errors();
    abi_is_described();
    fortran_logicals_are_described();
    abi_cannot_be_changed();
    handles_survive_as_integers();
    completion_can_be_watched();
    calls_for_a_gpu_are_refused();
    other_extensions_are_refused();
    return finish();
}
