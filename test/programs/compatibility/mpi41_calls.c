/* The functions that MPI 4.1 added, and the conversions of a status. 2 ranks or more. */
#include "compatibility/expect.h"

#include <sched.h>

enum { LENGTH = 1 << 20 };

static int next_rank(void)
{
    return (world_rank() + 1) % world_size();
}

/* Too large to leave before the receive is posted, so only a buffer lets the send return. */
static void send_buffered(MPI_Comm comm)
{
    static char sent[LENGTH];
    memset(sent, next_rank() + 1, LENGTH);
    CHECK(MPI_Bsend(sent, LENGTH, MPI_CHAR, next_rank(), 0, comm) == MPI_SUCCESS);
    memset(sent, 0, LENGTH);
    MPI_Barrier(comm);
}

/* Takes what send_buffered sent, around a flush that cannot finish before that. */
static void receive_buffered(MPI_Comm comm, MPI_Request *flush)
{
    static char received[LENGTH];
    memset(received, 0, LENGTH);
    MPI_Recv(received, LENGTH, MPI_CHAR, MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE);
    CHECK(received[0] == world_rank() + 1 && received[LENGTH - 1] == received[0]);
    CHECK(MPI_Wait(flush, MPI_STATUS_IGNORE) == MPI_SUCCESS);
}

static char space[LENGTH + MPI_BSEND_OVERHEAD];

static void process_buffer_is_flushed(void)
{
    void *address;
    int size;
    MPI_Request flush;
    void *const buffers[] = {space, MPI_BUFFER_AUTOMATIC};
    for (int i = 0; i < 2; i++) {
        MPI_Buffer_attach(buffers[i], sizeof space);
        send_buffered(MPI_COMM_WORLD);
        CHECK(MPI_Buffer_iflush(&flush) == MPI_SUCCESS);
        receive_buffered(MPI_COMM_WORLD, &flush);
        CHECK(MPI_Buffer_flush() == MPI_SUCCESS);
        MPI_Buffer_detach(&address, &size);
        CHECK(address == buffers[i]);
    }
}

static void communicator_has_its_own_buffer(void)
{
    void *address;
    int size;
    MPI_Count large_size;
    MPI_Request flush;
    MPI_Comm comm = MPI_COMM_WORLD;
    CHECK(MPI_Comm_attach_buffer(comm, space, sizeof space) == MPI_SUCCESS);
    for (int round = 0; round < 2; round++) {
        send_buffered(comm);
        CHECK(MPI_Comm_iflush_buffer(comm, &flush) == MPI_SUCCESS);
        receive_buffered(comm, &flush);
        CHECK(MPI_Comm_flush_buffer(comm) == MPI_SUCCESS);
    }
    MPI_Comm_detach_buffer_c(comm, &address, &large_size);
    CHECK(address == space && large_size == sizeof space);
    MPI_Comm_attach_buffer_c(comm, space, LENGTH);
    MPI_Comm_detach_buffer(comm, &address, &size);
    CHECK(address == space && size == LENGTH);
}

static void session_has_its_own_buffer(void)
{
    void *address;
    int size;
    MPI_Count large_size;
    MPI_Request flush;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "buffers", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Session_attach_buffer(session, space, sizeof space);
    for (int round = 0; round < 2; round++) {
        send_buffered(comm);
        MPI_Session_iflush_buffer(session, &flush);
        receive_buffered(comm, &flush);
        MPI_Session_flush_buffer(session);
    }
    MPI_Session_detach_buffer_c(session, &address, &large_size);
    CHECK(address == space && large_size == sizeof space);
    MPI_Session_attach_buffer_c(session, space, LENGTH);
    MPI_Session_detach_buffer(session, &address, &size);
    CHECK(address == space && size == LENGTH);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

static void requests_are_inspected_and_kept(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int flag, index, count, indices[2];
    for (int tag = 0; tag < 2; tag++)
        MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &requests[tag]);
    MPI_Send(NULL, 0, MPI_INT, next_rank(), 1, MPI_COMM_WORLD);
    for (flag = 0; !flag;)
        MPI_Request_get_status_any(2, requests, &index, &flag, statuses);
    CHECK(index == 1 && statuses[0].MPI_TAG == 1);
    MPI_Request_get_status_some(2, requests, &count, indices, statuses);
    CHECK(count == 1 && indices[0] == 1 && statuses[0].MPI_TAG == 1);
    MPI_Request_get_status_all(2, requests, &flag, statuses);
    CHECK(!flag);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(NULL, 0, MPI_INT, next_rank(), 0, MPI_COMM_WORLD);
    while (!flag)
        MPI_Request_get_status_all(2, requests, &flag, statuses);
    CHECK(statuses[0].MPI_TAG == 0 && statuses[1].MPI_TAG == 1);
    CHECK(requests[0] != MPI_REQUEST_NULL && requests[1] != MPI_REQUEST_NULL);
    MPI_Waitall(2, requests, statuses);
}

static void status_keeps_its_fields_in_every_form(void)
{
    const MPI_Count many = 5000000000;
    MPI_Status status = {0}, back;
    MPI_Status_set_source(&status, 3);
    MPI_Status_set_tag(&status, 4);
    MPI_Status_set_error(&status, MPI_ERR_TAG);
    MPI_Status_set_elements_c(&status, MPI_INT, many);
    MPI_F08_status first, second;
    MPI_Fint integers[MPI_F_STATUS_SIZE];
    MPI_Status_c2f08(&status, &first);
    MPI_Status_f082f(&first, integers);
    CHECK(first.MPI_TAG == 4 && integers[MPI_F_SOURCE] == 3);
    MPI_Status_f2f08(integers, &second);
    MPI_Status_f082c(&second, &back);
    int source, tag, error;
    MPI_Count count;
    MPI_Status_get_source(&back, &source);
    MPI_Status_get_tag(&back, &tag);
    MPI_Status_get_error(&back, &error);
    MPI_Get_count_c(&back, MPI_INT, &count);
    CHECK(source == 3 && tag == 4 && error == MPI_ERR_TAG && count == many);
}

static void added_errors_can_be_removed(void)
{
    int error_class, code, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Add_error_class(&error_class);
    MPI_Add_error_code(error_class, &code);
    MPI_Add_error_string(code, "ours");
    CHECK(is_error(code, error_class, "ours"));
    CHECK(MPI_Remove_error_class(error_class) != MPI_SUCCESS);
    CHECK(MPI_Remove_error_string(code) == MPI_SUCCESS);
    MPI_Error_string(code, text, &length);
    CHECK(length == 0);
    CHECK(MPI_Remove_error_code(code) == MPI_SUCCESS);
    CHECK(MPI_Remove_error_class(error_class) == MPI_SUCCESS);
    CHECK(MPI_Remove_error_class(MPI_ERR_TAG) != MPI_SUCCESS);
}

static void pair_types_are_found(void)
{
    MPI_Datatype pair;
    CHECK(MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &pair) == MPI_SUCCESS);
    CHECK(pair == MPI_DOUBLE_INT);
    CHECK(MPI_Type_get_value_index(MPI_INT, MPI_FLOAT, &pair) == MPI_SUCCESS);
    CHECK(pair == MPI_DATATYPE_NULL);
}

static bool is_within_one(const char *resource)
{
    MPI_Info info;
    char value[8];
    int size = sizeof value, found;
    CHECK(MPI_Get_hw_resource_info(&info) == MPI_SUCCESS);
    MPI_Info_get_string(info, resource, &size, value, &found);
    MPI_Info_free(&info);
    CHECK(found);
    return strcmp(value, "true") == 0;
}

static void hardware_follows_the_binding(void)
{
    cpu_set_t allowed, one;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    CHECK(is_within_one("hwloc://Machine"));
    CHECK(is_within_one("hwloc://PU") == (CPU_COUNT(&allowed) == 1));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    CHECK(is_within_one("hwloc://PU") && is_within_one("hwloc://Core"));
    CHECK(sched_setaffinity(0, sizeof allowed, &allowed) == 0);
}

static int ranks_sharing(const char *resource)
{
    MPI_Info info;
    MPI_Comm comm;
    int size = 0;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", resource);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &comm);
    MPI_Info_free(&info);
    if (comm != MPI_COMM_NULL) {
        MPI_Comm_size(comm, &size);
        MPI_Comm_free(&comm);
    }
    return size;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    return_errors();
    process_buffer_is_flushed();
    communicator_has_its_own_buffer();
    session_has_its_own_buffer();
    requests_are_inspected_and_kept();
    status_keeps_its_fields_in_every_form();
    added_errors_can_be_removed();
    pair_types_are_found();
    hardware_follows_the_binding();
    CHECK(ranks_sharing("hwloc://PU") == ranks_sharing("hwthread"));
    return finish();
}
