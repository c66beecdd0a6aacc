/* Preloaded, this lets OSU's programs, as built for MPICH's ABI, run on Open MPI. It translates the
 * handles in the calls that their validation makes, and stops at a handle that it does not know. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* MPICH's handles are ints. Its statuses are smaller than Open MPI's, and OSU reads none. */
enum {
    THEIR_WORLD = 0x44000000,
    THEIR_CHAR = 0x4c000101,
    THEIR_INT = 0x4c000405,
    THEIR_FLOAT = 0x4c00040a,
    THEIR_DOUBLE = 0x4c00080b,
    THEIR_MAX = 0x58000001,
    THEIR_MIN,
    THEIR_SUM,
    THEIR_NO_REQUEST = 0x2c000000,
    FIRST_MADE_COMM = 0x1000,
};

static _Noreturn void refuse(const char *kind, int handle)
{
    fprintf(stderr, "mpich_abi: no translation for the %s %#x\n", kind, (unsigned) handle);
    exit(1);
}

static MPI_Comm comm_of(int handle)
{
    if (handle == THEIR_WORLD)
        return MPI_COMM_WORLD;
    if (handle < FIRST_MADE_COMM || handle >= 2 * FIRST_MADE_COMM)
        refuse("communicator", handle);
    return MPI_Comm_f2c(handle - FIRST_MADE_COMM);
}

static MPI_Datatype type_of(int handle)
{
    switch (handle) {
    case THEIR_CHAR:
        return MPI_CHAR;
    case THEIR_INT:
        return MPI_INT;
    case THEIR_FLOAT:
        return MPI_FLOAT;
    case THEIR_DOUBLE:
        return MPI_DOUBLE;
    default:
        refuse("datatype", handle);
    }
}

static MPI_Op op_of(int handle)
{
    if (handle < THEIR_MAX || handle > THEIR_SUM)
        refuse("operation", handle);
    return handle == THEIR_MAX ? MPI_MAX : handle == THEIR_MIN ? MPI_MIN : MPI_SUM;
}

static const void *input_of(const void *buffer)
{
    return (intptr_t) buffer == -1 ? MPI_IN_PLACE : buffer;
}

static MPI_Request request_of(int handle)
{
    return handle == THEIR_NO_REQUEST ? MPI_REQUEST_NULL : MPI_Request_f2c(handle);
}

static int give_request(int result, const MPI_Request *request, int *handle)
{
    *handle = *request == MPI_REQUEST_NULL ? THEIR_NO_REQUEST : MPI_Request_c2f(*request);
    return result;
}

/* mpi.h has declared each of these names with other types. */
#define THEIRS(name, ...)                                                                          \
    int their_##name(__VA_ARGS__) __asm__("MPI_" #name);                                           \
    int their_##name(__VA_ARGS__)

THEIRS(Abort, int comm, int code)
{
    return PMPI_Abort(comm_of(comm), code);
}

THEIRS(Comm_rank, int comm, int *rank)
{
    return PMPI_Comm_rank(comm_of(comm), rank);
}

THEIRS(Comm_size, int comm, int *size)
{
    return PMPI_Comm_size(comm_of(comm), size);
}

THEIRS(Comm_split, int comm, int colour, int key, int *handle)
{
    MPI_Comm made;
    int result = PMPI_Comm_split(comm_of(comm), colour, key, &made);
    *handle = FIRST_MADE_COMM + MPI_Comm_c2f(made);
    return result;
}

THEIRS(Comm_free, const int *handle)
{
    return PMPI_Comm_free(&(MPI_Comm){comm_of(*handle)});
}

THEIRS(Type_size, int type, int *size)
{
    return PMPI_Type_size(type_of(type), size);
}

THEIRS(Type_get_name, int type, char *name, int *length)
{
    return PMPI_Type_get_name(type_of(type), name, length);
}

THEIRS(Send, const void *out, int count, int type, int peer, int tag, int comm)
{
    return PMPI_Send(out, count, type_of(type), peer, tag, comm_of(comm));
}

THEIRS(Recv, void *in, int count, int type, int peer, int tag, int comm)
{
    return PMPI_Recv(in, count, type_of(type), peer, tag, comm_of(comm), MPI_STATUS_IGNORE);
}

THEIRS(Isend, const void *out, int count, int type, int peer, int tag, int comm, int *handle)
{
    MPI_Request request;
    return give_request(PMPI_Isend(out, count, type_of(type), peer, tag, comm_of(comm), &request),
                        &request, handle);
}

THEIRS(Irecv, void *in, int count, int type, int peer, int tag, int comm, int *handle)
{
    MPI_Request request;
    return give_request(PMPI_Irecv(in, count, type_of(type), peer, tag, comm_of(comm), &request),
                        &request, handle);
}

THEIRS(Test, int *handle, int *is_over)
{
    MPI_Request request = request_of(*handle);
    return give_request(PMPI_Test(&request, is_over, MPI_STATUS_IGNORE), &request, handle);
}

THEIRS(Wait, int *handle)
{
    MPI_Request request = request_of(*handle);
    return give_request(PMPI_Wait(&request, MPI_STATUS_IGNORE), &request, handle);
}

THEIRS(Waitall, int count, int *handles)
{
    int result = MPI_SUCCESS;
    for (int i = 0; i < count && result == MPI_SUCCESS; i++)
        result = their_Wait(&handles[i]);
    return result;
}

THEIRS(Barrier, int comm)
{
    return PMPI_Barrier(comm_of(comm));
}

THEIRS(Bcast, void *buffer, int count, int type, int root, int comm)
{
    return PMPI_Bcast(buffer, count, type_of(type), root, comm_of(comm));
}

THEIRS(Reduce, const void *out, void *in, int count, int type, int op, int root, int comm)
{
    return PMPI_Reduce(input_of(out), in, count, type_of(type), op_of(op), root, comm_of(comm));
}

THEIRS(Allreduce, const void *out, void *in, int count, int type, int op, int comm)
{
    return PMPI_Allreduce(input_of(out), in, count, type_of(type), op_of(op), comm_of(comm));
}

#define THEIR_BUFFERS                                                                              \
    const void *out, int out_count, int out_type, void *in, int in_count, int in_type
#define OUR_BUFFERS input_of(out), out_count, type_of(out_type), in, in_count, type_of(in_type)

THEIRS(Gather, THEIR_BUFFERS, int root, int comm)
{
    return PMPI_Gather(OUR_BUFFERS, root, comm_of(comm));
}

THEIRS(Scatter, THEIR_BUFFERS, int root, int comm)
{
    return PMPI_Scatter(OUR_BUFFERS, root, comm_of(comm));
}

THEIRS(Allgather, THEIR_BUFFERS, int comm)
{
    return PMPI_Allgather(OUR_BUFFERS, comm_of(comm));
}

THEIRS(Alltoall, THEIR_BUFFERS, int comm)
{
    return PMPI_Alltoall(OUR_BUFFERS, comm_of(comm));
}

THEIRS(Ialltoallv, const void *out, const int *out_counts, const int *out_places, int out_type,
       void *in, const int *in_counts, const int *in_places, int in_type, int comm, int *handle)
{
    MPI_Request request;
    return give_request(PMPI_Ialltoallv(input_of(out), out_counts, out_places, type_of(out_type),
                                        in, in_counts, in_places, type_of(in_type), comm_of(comm),
                                        &request),
                        &request, handle);
}
