/* MPICH's collective entry points. Each collective describes its arguments once, for its blocking,
 * nonblocking and persistent forms. */
#include "netmod/ch4/coll/communicator.h"
#include "netmod/ch4/coll/operation.h"

#include "netmod/ch4/coll/shared_board.h"
#include "util/memory.h"

/* One buffer's arguments. */
struct data {
    const void *address;
    MPI_Aint count;
    MPI_Datatype datatype;
};

static inline uint64_t open_data(struct vmi_ch4_buffer *buffer, struct data data)
{
    return vmi_ch4_buffer_open(buffer, data.address, data.count, data.datatype);
}

/* data gives the count of each block. */
static inline struct vmi_blocks open_even_blocks(struct vmi_ch4_buffer *buffer, struct data data,
                                                 MPIR_Comm *comm)
{
    data.count *= comm->local_size;
    return (struct vmi_blocks){open_data(buffer, data) / (uint64_t) comm->local_size, NULL};
}

static struct vmi_blocks open_blocks(struct vmi_ch4_buffer *buffer, const void *address,
                                     struct vmi_ch4_block_list list, MPIR_Comm *comm)
{
    return vmi_ch4_buffer_open_blocks(buffer, address, (uint32_t) comm->local_size, list);
}

static inline void set_operation(struct vmi_ch4_arguments *arguments, MPI_Op op,
                                 MPI_Datatype datatype)
{
    MPI_Aint element;
    MPIR_Datatype_get_size_macro(datatype, element);
    arguments->call.element = (uint64_t) element;
    arguments->call.commutative = HANDLE_IS_BUILTIN(op) || MPIR_Op_is_commutative(op);
    arguments->call.is_users_operation = !HANDLE_IS_BUILTIN(op);
    arguments->kernel = vmi_ch4_kernel(op, datatype);
    if (!arguments->kernel)
        vmi_ch4_reducer_open(&arguments->reducer, op, datatype);
}

/* A rank's own block is copied, not sent, so no receive would notice that it does not fit. */
static void check_own_block(struct vmi_ch4_arguments *arguments, uint64_t sent, uint64_t received)
{
    if (VMI_UNLIKELY(sent > received))
        arguments->error = vmi_ch4_error(
            MPI_ERR_TRUNCATE, "this rank's own block is larger than the room that it gives it");
}

static inline void describe_bcast(struct vmi_ch4_arguments *arguments, struct data data, int root)
{
    arguments->call.root = (uint32_t) root;
    arguments->call.size = open_data(&arguments->output, data);
}

static inline void describe_reduction(struct vmi_ch4_arguments *arguments, struct data send,
                                      void *result, MPI_Op op, bool has_result)
{
    arguments->input_is_output = arguments->call.in_place = send.address == MPI_IN_PLACE;
    if (!arguments->call.in_place)
        arguments->call.size = open_data(&arguments->input, send);
    send.address = result;
    if (has_result)
        arguments->call.size = open_data(&arguments->output, send);
    if (arguments->call.size > 0)
        set_operation(arguments, op, send.datatype);
}

static inline void describe_reduce(struct vmi_ch4_arguments *arguments, struct data send,
                                   void *result, MPI_Op op, int root, MPIR_Comm *comm)
{
    arguments->call.root = (uint32_t) root;
    describe_reduction(arguments, send, result, op, comm->rank == root);
}

/* counts is NULL where all are own.count. In place, the result would overwrite input that other
 * ranks still need. */
static void describe_reduce_scatter(struct vmi_ch4_arguments *arguments, const void *send,
                                    struct data own, const MPI_Aint *counts, MPI_Op op,
                                    MPIR_Comm *comm)
{
    struct vmi_coll_call *call = &arguments->call;
    struct data all = {send == MPI_IN_PLACE ? own.address : send, own.count, own.datatype};
    struct vmi_ch4_block_list list = {.counts = counts, .datatype = own.datatype};
    call->input = counts ? open_blocks(&arguments->input, all.address, list, comm)
                         : open_even_blocks(&arguments->input, all, comm);
    call->size = vmi_blocks_size(&call->input, (uint32_t) comm->rank);
    arguments->output_is_staged = send == MPI_IN_PLACE;
    if (arguments->output_is_staged)
        arguments->output.stream.base = vmi_allocate(call->size + 1);
    else
        open_data(&arguments->output, own);
    if (vmi_blocks_start(&call->input, (uint32_t) comm->local_size) > 0)
        set_operation(arguments, op, own.datatype);
}

/* The buffer with a block for each rank: even blocks, unless the list has counts. */
struct all_blocks {
    struct data data;
    struct vmi_ch4_block_list list;
};

static inline struct vmi_blocks open_all(struct vmi_ch4_buffer *buffer, struct all_blocks all,
                                         MPIR_Comm *comm)
{
    return all.list.counts ? open_blocks(buffer, all.data.address, all.list, comm)
                           : open_even_blocks(buffer, all.data, comm);
}

/* Allgather passes its own rank as the root. */
static inline void describe_gather(struct vmi_ch4_arguments *arguments, struct data own,
                                   struct all_blocks all, int root, MPIR_Comm *comm)
{
    struct vmi_coll_call *call = &arguments->call;
    call->root = (uint32_t) root;
    call->in_place = own.address == MPI_IN_PLACE;
    if (!call->in_place)
        call->output.size = call->size = open_data(&arguments->input, own);
    if (comm->rank != root)
        return;
    call->output = open_all(&arguments->output, all, comm);
    uint64_t room = vmi_blocks_size(&call->output, call->root);
    check_own_block(arguments, call->size, room);
    call->size = call->in_place ? room : call->size;
}

static inline void describe_scatter(struct vmi_ch4_arguments *arguments, struct all_blocks all,
                                    struct data own, int root, MPIR_Comm *comm)
{
    struct vmi_coll_call *call = &arguments->call;
    call->root = (uint32_t) root;
    call->in_place = own.address == MPI_IN_PLACE;
    if (!call->in_place)
        call->input.size = call->size = open_data(&arguments->output, own);
    if (comm->rank != root)
        return;
    call->input = open_all(&arguments->input, all, comm);
    if (!call->in_place)
        check_own_block(arguments, vmi_blocks_size(&call->input, call->root), call->size);
}

static inline void describe_alltoall(struct vmi_ch4_arguments *arguments, struct all_blocks send,
                                     struct all_blocks receive, MPIR_Comm *comm)
{
    struct vmi_coll_call *call = &arguments->call;
    arguments->input_is_output = call->in_place = send.data.address == MPI_IN_PLACE;
    call->output = open_all(&arguments->output, receive, comm);
    call->input = call->in_place ? call->output : open_all(&arguments->input, send, comm);
    check_own_block(arguments, vmi_blocks_size(&call->input, (uint32_t) comm->rank),
                    vmi_blocks_size(&call->output, (uint32_t) comm->rank));
}

static inline bool is_ours(MPIR_Comm *comm)
{
    return vmi_ch4_collectives_of(comm)->layout != NULL;
}

/* MPICH's own algorithms call us again, on the parts of a communicator. */
static inline void count_call(const MPIR_Comm *comm)
{
    vmi_engine_counters(vmi_ch4.engine)->collective_calls +=
        comm->hierarchy_kind <= MPIR_COMM_HIERARCHY_KIND__PARENT;
}

static inline bool allreduce_at_once(struct data send, void *result, MPI_Op op, MPIR_Comm *comm)
{
    struct vmi_board *board = vmi_ch4_collectives_of(comm)->board;
    if (!board || !HANDLE_IS_BUILTIN(send.datatype))
        return false;
    uint64_t size = vmi_ch4_builtin_size(send.count, send.datatype);
    if (!vmi_board_allreduce_pair(board, vmi_ch4_kernel(op, send.datatype),
                                  send.address == MPI_IN_PLACE ? result : send.address, result,
                                  size))
        return false;
    vmi_ch4_board_end_call(board);
    return true;
}

#define UNWRAP(...) __VA_ARGS__

/* Defines MPIR_name, which falls back on MPICH's function of that name; our patch renames it. */
#define FORM(name, kind, parameters, names, describe, counted, short_cut, run)                     \
    __typeof__(MPIR_##name) vmi_flat_##name;                                                       \
    int MPIR_##name parameters                                                                     \
    {                                                                                              \
        if (counted)                                                                               \
            count_call(comm_ptr);                                                                  \
        if (short_cut)                                                                             \
            return MPI_SUCCESS;                                                                    \
        if (!is_ours(comm_ptr))                                                                    \
            return vmi_flat_##name names;                                                          \
        struct vmi_ch4_arguments described, *arguments = &described;                               \
        vmi_ch4_arguments_init(arguments, kind);                                                   \
        describe;                                                                                  \
        return run;                                                                                \
    }

/* parameters and names each end with the communicator. describe fills in `arguments`. */
#define COLLECTIVE(...) COLLECTIVE_UNLESS(false, __VA_ARGS__)
/* The blocking form is over if short_cut is true. */
#define COLLECTIVE_UNLESS(short_cut, name, nonblocking_name, kind, parameters, names, describe)    \
    FORM(name, kind, (UNWRAP parameters, MPIR_Errflag_t errflag), (UNWRAP names, errflag),         \
         describe, true, short_cut, vmi_ch4_run_blocking(arguments, comm_ptr))                     \
    FORM(nonblocking_name, kind, (UNWRAP parameters, MPIR_Request * *request),                     \
         (UNWRAP names, request), describe, true, false,                                           \
         vmi_ch4_run_nonblocking(arguments, comm_ptr, request))                                    \
    FORM(name##_init, kind, (UNWRAP parameters, MPIR_Info * info_ptr, MPIR_Request * *request),    \
         (UNWRAP names, info_ptr, request), describe, false, false,                                \
         vmi_ch4_run_persistent(arguments, comm_ptr, request))

/* clang-format off */
#define DATA(address, count, datatype) ((struct data){address, count, datatype})
#define EVEN(address, count, datatype) ((struct all_blocks){{address, count, datatype}, {0}})
#define UNEVEN(address, counts, displacements, datatype, datatypes) \
    ((struct all_blocks){{address, 0, datatype}, {counts, displacements, datatype, datatypes}})

#define SEND const void *sendbuf, MPI_Aint sendcount, MPI_Datatype sendtype
#define SEND_NAMES sendbuf, sendcount, sendtype
#define RECEIVE void *recvbuf, MPI_Aint recvcount, MPI_Datatype recvtype
#define RECEIVE_NAMES recvbuf, recvcount, recvtype
#define REDUCTION const void *sendbuf, void *recvbuf, MPI_Aint count, MPI_Datatype datatype, MPI_Op op
#define REDUCTION_NAMES sendbuf, recvbuf, count, datatype, op
#define COMM MPIR_Comm *comm_ptr

COLLECTIVE(Barrier, Ibarrier, VMI_BARRIER, (COMM), (comm_ptr), (void) 0)

COLLECTIVE(Bcast, Ibcast, VMI_BCAST,
           (void *buffer, MPI_Aint count, MPI_Datatype datatype, int root, COMM),
           (buffer, count, datatype, root, comm_ptr),
           describe_bcast(arguments, DATA(buffer, count, datatype), root))

COLLECTIVE(Reduce, Ireduce, VMI_REDUCE, (REDUCTION, int root, COMM), (REDUCTION_NAMES, root, comm_ptr),
           describe_reduce(arguments, DATA(sendbuf, count, datatype), recvbuf, op, root, comm_ptr))

COLLECTIVE_UNLESS(allreduce_at_once(DATA(sendbuf, count, datatype), recvbuf, op, comm_ptr),
           Allreduce, Iallreduce, VMI_ALLREDUCE, (REDUCTION, COMM), (REDUCTION_NAMES, comm_ptr),
           describe_reduction(arguments, DATA(sendbuf, count, datatype), recvbuf, op, true))

COLLECTIVE(Scan, Iscan, VMI_SCAN, (REDUCTION, COMM), (REDUCTION_NAMES, comm_ptr),
           describe_reduction(arguments, DATA(sendbuf, count, datatype), recvbuf, op, true))

COLLECTIVE(Exscan, Iexscan, VMI_EXSCAN, (REDUCTION, COMM), (REDUCTION_NAMES, comm_ptr),
           describe_reduction(arguments, DATA(sendbuf, count, datatype), recvbuf, op, true))

COLLECTIVE(Reduce_scatter, Ireduce_scatter, VMI_REDUCE_SCATTER,
           (const void *sendbuf, void *recvbuf, const MPI_Aint recvcounts[], MPI_Datatype datatype,
            MPI_Op op, COMM),
           (sendbuf, recvbuf, recvcounts, datatype, op, comm_ptr),
           describe_reduce_scatter(arguments, sendbuf,
                                   DATA(recvbuf, recvcounts[comm_ptr->rank], datatype), recvcounts,
                                   op, comm_ptr))

COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, VMI_REDUCE_SCATTER,
           (const void *sendbuf, void *recvbuf, MPI_Aint recvcount, MPI_Datatype datatype, MPI_Op op,
            COMM),
           (sendbuf, recvbuf, recvcount, datatype, op, comm_ptr),
           describe_reduce_scatter(arguments, sendbuf, DATA(recvbuf, recvcount, datatype), NULL, op,
                                   comm_ptr))

COLLECTIVE(Gather, Igather, VMI_GATHER, (SEND, RECEIVE, int root, COMM),
           (SEND_NAMES, RECEIVE_NAMES, root, comm_ptr),
           describe_gather(arguments, DATA(sendbuf, sendcount, sendtype),
                           EVEN(recvbuf, recvcount, recvtype), root, comm_ptr))

COLLECTIVE(Gatherv, Igatherv, VMI_GATHERV,
           (SEND, void *recvbuf, const MPI_Aint recvcounts[], const MPI_Aint displs[],
            MPI_Datatype recvtype, int root, COMM),
           (SEND_NAMES, recvbuf, recvcounts, displs, recvtype, root, comm_ptr),
           describe_gather(arguments, DATA(sendbuf, sendcount, sendtype),
                           UNEVEN(recvbuf, recvcounts, displs, recvtype, NULL), root, comm_ptr))

COLLECTIVE(Allgather, Iallgather, VMI_ALLGATHER, (SEND, RECEIVE, COMM),
           (SEND_NAMES, RECEIVE_NAMES, comm_ptr),
           describe_gather(arguments, DATA(sendbuf, sendcount, sendtype),
                           EVEN(recvbuf, recvcount, recvtype), comm_ptr->rank, comm_ptr))

COLLECTIVE(Allgatherv, Iallgatherv, VMI_ALLGATHER,
           (SEND, void *recvbuf, const MPI_Aint recvcounts[], const MPI_Aint displs[],
            MPI_Datatype recvtype, COMM),
           (SEND_NAMES, recvbuf, recvcounts, displs, recvtype, comm_ptr),
           describe_gather(arguments, DATA(sendbuf, sendcount, sendtype),
                           UNEVEN(recvbuf, recvcounts, displs, recvtype, NULL), comm_ptr->rank,
                           comm_ptr))

COLLECTIVE(Scatter, Iscatter, VMI_SCATTER, (SEND, RECEIVE, int root, COMM),
           (SEND_NAMES, RECEIVE_NAMES, root, comm_ptr),
           describe_scatter(arguments, EVEN(sendbuf, sendcount, sendtype),
                            DATA(recvbuf, recvcount, recvtype), root, comm_ptr))

COLLECTIVE(Scatterv, Iscatterv, VMI_SCATTERV,
           (const void *sendbuf, const MPI_Aint sendcounts[], const MPI_Aint displs[],
            MPI_Datatype sendtype, RECEIVE, int root, COMM),
           (sendbuf, sendcounts, displs, sendtype, RECEIVE_NAMES, root, comm_ptr),
           describe_scatter(arguments, UNEVEN(sendbuf, sendcounts, displs, sendtype, NULL),
                            DATA(recvbuf, recvcount, recvtype), root, comm_ptr))

COLLECTIVE(Alltoall, Ialltoall, VMI_ALLTOALL, (SEND, RECEIVE, COMM),
           (SEND_NAMES, RECEIVE_NAMES, comm_ptr),
           describe_alltoall(arguments, EVEN(sendbuf, sendcount, sendtype),
                             EVEN(recvbuf, recvcount, recvtype), comm_ptr))

COLLECTIVE(Alltoallv, Ialltoallv, VMI_ALLTOALLV,
           (const void *sendbuf, const MPI_Aint sendcounts[], const MPI_Aint sdispls[],
            MPI_Datatype sendtype, void *recvbuf, const MPI_Aint recvcounts[],
            const MPI_Aint rdispls[], MPI_Datatype recvtype, COMM),
           (sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts, rdispls, recvtype, comm_ptr),
           describe_alltoall(arguments, UNEVEN(sendbuf, sendcounts, sdispls, sendtype, NULL),
                             UNEVEN(recvbuf, recvcounts, rdispls, recvtype, NULL), comm_ptr))

COLLECTIVE(Alltoallw, Ialltoallw, VMI_ALLTOALLV,
           (const void *sendbuf, const MPI_Aint sendcounts[], const MPI_Aint sdispls[],
            const MPI_Datatype sendtypes[], void *recvbuf, const MPI_Aint recvcounts[],
            const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], COMM),
           (sendbuf, sendcounts, sdispls, sendtypes, recvbuf, recvcounts, rdispls, recvtypes, comm_ptr),
           describe_alltoall(arguments, UNEVEN(sendbuf, sendcounts, sdispls, MPI_BYTE, sendtypes),
                             UNEVEN(recvbuf, recvcounts, rdispls, MPI_BYTE, recvtypes), comm_ptr))
/* clang-format on */
