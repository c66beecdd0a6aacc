/* Constants, statuses and arrays, in both directions. It holds on any MPI with the standard ABI. */
#include "netmod/check.h"

enum { MANY = 300 };

static int next_rank, previous_rank;

static int class_of(int error)
{
    int error_class;
    MPI_Error_class(error, &error_class);
    return error_class;
}

static void check_calls_before_init(void)
{
    int major, minor, flag;
    MPI_Get_version(&major, &minor);
    CHECK(major == MPI_VERSION && minor == MPI_SUBVERSION);
#ifdef MPI_ABI_VERSION /* the linters read this file with the native header */
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
#endif
    CHECK(MPI_T_cvar_get_num(&flag) == MPI_T_ERR_NOT_INITIALIZED);
    MPI_Info info;
    char key[MPI_MAX_INFO_KEY + 1];
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "value");
    MPI_Info_get_nthkey(info, 0, key);
    MPI_Info_free(&info);
    MPI_Initialized(&flag);
    CHECK(!flag && info == MPI_INFO_NULL && strcmp(key, "key") == 0);
}

static void check_wildcards_and_statuses(void)
{
    int sent[3] = {1, 2, 3}, received[3], count, source;
    MPI_Status status = {.MPI_ERROR = 70};
    MPI_Sendrecv(sent, 3, MPI_INT, next_rank, 5, received, 3, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
                 MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(status.MPI_SOURCE == previous_rank && status.MPI_TAG == 5 && status.MPI_ERROR == 70);
    CHECK(count == 3 && received[2] == 3);
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Recv(received, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &status);
    MPI_Status_get_source(&status, &source);
    CHECK(source == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG);
    MPI_Message message;
    MPI_Mprobe(MPI_PROC_NULL, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(received, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    CHECK(message == MPI_MESSAGE_NULL);
}

static void check_many_requests(void)
{
    MPI_Request requests[2 * MANY];
    MPI_Status statuses[2 * MANY];
    int sent[MANY], received[MANY];
    for (int i = 0; i < MANY; i++) {
        sent[i] = i;
        MPI_Irecv(&received[i], 1, MPI_INT, previous_rank, i, MPI_COMM_WORLD, &requests[i]);
        MPI_Isend(&sent[i], 1, MPI_INT, next_rank, i, MPI_COMM_WORLD, &requests[MANY + i]);
    }
    MPI_Waitall(2 * MANY, requests, statuses);
    for (int i = 0; i < MANY; i++)
        CHECK(received[i] == i && statuses[i].MPI_TAG == i && requests[i] == MPI_REQUEST_NULL &&
              requests[MANY + i] == MPI_REQUEST_NULL);
}

static void check_errors(void)
{
    MPI_Comm comm = MPI_COMM_SELF;
    MPI_Errhandler handler;
    /* MPICH 5 raises the error of MPI_Waitall there. */
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_get_errhandler(comm, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
    int items[2] = {0};
    CHECK(class_of(MPI_Bcast(items, 1, MPI_INT, 1, comm)) == MPI_ERR_ROOT);
    CHECK(class_of(MPI_Send(items, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm)) == MPI_ERR_RANK);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(items, 0, MPI_INT, 0, 0, comm, &requests[0]);
    MPI_Isend(items + 1, 1, MPI_INT, 0, 0, comm, &requests[1]);
    CHECK(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS);
    CHECK(class_of(statuses[0].MPI_ERROR) == MPI_ERR_TRUNCATE);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

/* The library's copy of the datatypes is gone by the time that the request runs. */
static void check_persistent_datatypes(void)
{
    int size = world_size(), *ones = zeroed(4 * size * sizeof(int)), *offsets = ones + size;
    int *sent = offsets + size, *received = sent + size;
    MPI_Datatype *types = zeroed(size * sizeof(MPI_Datatype));
    for (int i = 0; i < size; i++)
        ones[i] = 1, offsets[i] = i * (int) sizeof(int), types[i] = MPI_INT;
    MPI_Request request;
    MPI_Alltoallw_init(sent, ones, offsets, types, received, ones, offsets, types, MPI_COMM_WORLD,
                       MPI_INFO_NULL, &request);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < size; i++)
            sent[i] = 1000 * round + world_rank();
        MPI_Startall(1, &request);
        MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
        for (int i = 0; i < size; i++)
            CHECK(received[i] == 1000 * round + i);
    }
    MPI_Request_free(&request);
    MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, received, ones, offsets, types, MPI_COMM_WORLD);
    CHECK(received[0] == 2000 + world_rank());
    free(types);
    free(ones);
}

static void check_topologies(void)
{
    MPI_Comm line;
    int size = world_size(), rank = world_rank(), topology, left, right, relation;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){0}, 0, &line);
    MPI_Topo_test(line, &topology);
    MPI_Comm_compare(line, MPI_COMM_WORLD, &relation);
    MPI_Cart_shift(line, 0, 1, &left, &right);
    CHECK(topology == MPI_CART && relation == MPI_CONGRUENT);
    CHECK(left == (rank ? rank - 1 : MPI_PROC_NULL));
    int ranks[2] = {rank, rank}, neighbours[2] = {MPI_PROC_NULL, MPI_PROC_NULL}, ones[2] = {1, 1};
    MPI_Aint offsets[2] = {0, sizeof(int)};
    MPI_Datatype types[2] = {MPI_INT, MPI_INT};
    MPI_Request request;
    MPI_Neighbor_alltoallw_init(ranks, ones, offsets, types, neighbours, ones, offsets, types, line,
                                MPI_INFO_NULL, &request);
    MPI_Startall(1, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    CHECK(neighbours[0] == left && neighbours[1] == right);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(line)) == line);
    MPI_Comm_free(&line);

    int in, out, is_weighted;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &previous_rank, MPI_UNWEIGHTED, 1, &next_rank,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &line);
    MPI_Dist_graph_neighbors_count(line, &in, &out, &is_weighted);
    CHECK(in == 1 && out == 1 && !is_weighted);
    MPI_Comm_free(&line);
}

static void check_datatype_contents(void)
{
    MPI_Datatype array, element;
    int integers[8], integer_count, addresses, types, combiner;
    MPI_Type_create_darray(1, 0, 1, (int[]){8}, (int[]){MPI_DISTRIBUTE_CYCLIC},
                           (int[]){MPI_DISTRIBUTE_DFLT_DARG}, (int[]){1}, MPI_ORDER_FORTRAN,
                           MPI_DOUBLE_INT, &array);
    MPI_Type_get_envelope(array, &integer_count, &addresses, &types, &combiner);
    CHECK(combiner == MPI_COMBINER_DARRAY && integer_count == 8);
    MPI_Type_get_contents(array, 8, 0, 1, integers, NULL, &element);
    CHECK(element == MPI_DOUBLE_INT && integers[4] == MPI_DISTRIBUTE_CYCLIC &&
          integers[5] == MPI_DISTRIBUTE_DFLT_DARG && integers[7] == MPI_ORDER_FORTRAN);
    MPI_Type_free(&array);
}

static void check_attributes_and_windows(void)
{
    int *value, found, cell = 0, rank = world_rank(), size;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_IO, &value, &found);
    CHECK(found && *value == MPI_ANY_SOURCE);
    MPI_Win window;
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_get_attr(window, MPI_WIN_CREATE_FLAVOR, &value, &found);
    CHECK(found && *value == MPI_WIN_FLAVOR_CREATE);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Accumulate(&rank, 1, MPI_INT, next_rank, 0, 1, MPI_INT, MPI_REPLACE, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_free(&window);
    CHECK(cell == previous_rank && window == MPI_WIN_NULL);

    void *buffer;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Buffer_detach(&buffer, &size);
    CHECK(buffer == MPI_BUFFER_AUTOMATIC);
}

static void check_files(void)
{
    const int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    int rank = world_rank(), found_mode, read;
    MPI_File file;
    MPI_Offset end;
    CHECK(class_of(MPI_File_open(MPI_COMM_SELF, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file)) ==
          MPI_ERR_NO_SUCH_FILE);
    CHECK(MPI_File_open(MPI_COMM_WORLD, "ranks", mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_get_amode(file, &found_mode);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(file, rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_get_position(file, &end);
    MPI_File_read_at(file, next_rank, &read, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(found_mode == mode && end == world_size() && read == next_rank);
    CHECK(MPI_File_fromint(MPI_File_toint(file)) == file);
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);
}

/* A variable that is bound to an object would need its handle converted. */
static void check_tool_variables(void)
{
    int provided, count, verbosity, binding, scope;
    MPI_Datatype type;
    MPI_T_init_thread(MPI_THREAD_FUNNELED, &provided);
    MPI_T_cvar_get_num(&count);
    CHECK(count > 0 && provided >= MPI_THREAD_FUNNELED);
    for (int i = 0; i < count; i++) {
        MPI_T_cvar_get_info(i, NULL, NULL, &verbosity, &type, NULL, NULL, NULL, &binding, &scope);
        CHECK(binding == MPI_T_BIND_NO_OBJECT);
        CHECK(scope >= MPI_T_SCOPE_CONSTANT && scope <= MPI_T_SCOPE_ALL_EQ);
        CHECK(verbosity >= MPI_T_VERBOSITY_USER_BASIC && verbosity <= MPI_T_VERBOSITY_MPIDEV_ALL);
    }
    MPI_T_finalize();
}

int main(void)
{
    check_calls_before_init();
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    CHECK(provided == MPI_THREAD_SERIALIZED);
    next_rank = (world_rank() + 1) % world_size();
    previous_rank = (world_rank() + world_size() - 1) % world_size();
    check_wildcards_and_statuses();
    check_many_requests();
    check_errors();
    check_persistent_datatypes();
    check_topologies();
    check_datatype_contents();
    check_attributes_and_windows();
    check_files();
    check_tool_variables();

    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(library, &(int){0});
    if (world_rank() == 0)
        printf("%d ranks on %.*s\n", world_size(), (int) strcspn(library, "\n"), library);
    return finish();
}
