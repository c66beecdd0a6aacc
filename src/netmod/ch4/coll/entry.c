/* MPICH's collective entry points. Each collective describes its arguments once, for its blocking,
 * nonblocking and persistent forms. */
#include "netmod/ch4/coll/communicator.h"
#include "netmod/ch4/coll/describe.h"
#include "netmod/ch4/coll/shm_coll.h"
#include "netmod/ch4/coll/small_input.h"
#include "netmod/ch4/ungranted.h"

static inline bool is_ours(MPIR_Comm *comm)
{
    return vmi_ch4_collectives_of(comm)->layout != NULL;
}

static bool has_negative_extent(MPI_Aint count, MPI_Datatype datatype)
{
    MPI_Aint extent = 0;
    if (count > 1)
        MPIR_Datatype_get_extent_macro(datatype, extent);
    return extent < 0;
}

/* Among many sites, a long vector is better reduced to one of them than sent to each. What MPICH's
 * algorithms refuse stays refused, wherever the ranks are. */
static bool reduces_between_groups(MPI_Aint count, MPI_Datatype datatype, MPI_Op op,
                                   MPIR_Comm *comm)
{
    const struct vmi_ch4_collectives *collectives = vmi_ch4_collectives_of(comm);
    if (!collectives->other_group || has_negative_extent(count, datatype))
        return false;
    MPI_Aint element;
    MPIR_Datatype_get_size_macro(datatype, element);
    const struct vmi_layout *own = collectives->own_group, *other = collectives->other_group;
    bool commutes = HANDLE_IS_BUILTIN(op) || MPIR_Op_is_commutative(op);
    uint32_t sites =
        commutes ? VMI_MAX(own->site_count, other->site_count)
                 : VMI_MAX(own->in_rank_order->site_count, other->in_rank_order->site_count);
    return sites <= 2 ||
           (uint64_t) (count * element) <= vmi_plan_defaults.wan_latency / (sites - 2);
}

/* MPICH's own algorithms call us again, on the parts of a communicator. */
static inline void count_call(const MPIR_Comm *comm)
{
    vmi_engine_counters(vmi_ch4.engine)->collective_calls +=
        comm->hierarchy_kind <= MPIR_COMM_HIERARCHY_KIND__PARENT;
}

static inline bool allreduce_at_once(struct data send, void *result, MPI_Op op, MPIR_Comm *comm)
{
    struct vmi_shm_coll *area = vmi_ch4_collectives_of(comm)->area;
    if (!area || comm->local_size != 2 || !HANDLE_IS_BUILTIN(send.datatype))
        return false;
    uint64_t size = vmi_ch4_builtin_size(send.count, send.datatype);
    if (!vmi_shm_coll_allreduce_pair(area, vmi_ch4_kernel(op, send.datatype),
                                     send.address == MPI_IN_PLACE ? result : send.address, result,
                                     size))
        return false;
    vmi_ch4_shm_coll_end_call(area);
    return true;
}

static inline bool sends_as_root(int root, const MPIR_Comm *comm)
{
    return comm->comm_kind == MPIR_COMM_KIND__INTERCOMM ? root == MPI_ROOT : root == comm->rank;
}

static inline bool sends_to_root(int root)
{
    return root != MPI_ROOT && root != MPI_PROC_NULL;
}

/* MPICH's reductions would write below the buffers that they allocate. */
static int refuse_negative_extent(MPI_Aint count, MPI_Datatype datatype)
{
    if (!has_negative_extent(count, datatype))
        return MPI_SUCCESS;
    return vmi_ch4_error(MPI_ERR_TYPE, "between groups or jobs, and under -coll flat, a reduction "
                                       "needs a datatype whose extent is not negative");
}

#define UNWRAP(...) __VA_ARGS__

/* Defines MPIR_name, which falls back on MPICH's function of that name; our patch renames it. */
#define FORM(name, kind, parameters, describe, counted, short_cut, is_served, refusal, fall_back,  \
             run)                                                                                  \
    __typeof__(MPIR_##name) vmi_flat_##name;                                                       \
    int MPIR_##name parameters                                                                     \
    {                                                                                              \
        int error = vmi_ch4_await_locks();                                                         \
        if (error)                                                                                 \
            return error;                                                                          \
        if (counted)                                                                               \
            count_call(comm_ptr);                                                                  \
        if (short_cut)                                                                             \
            return MPI_SUCCESS;                                                                    \
        if (!(is_served)) {                                                                        \
            error = refusal;                                                                       \
            if (error)                                                                             \
                return error;                                                                      \
            fall_back;                                                                             \
        }                                                                                          \
        struct vmi_ch4_arguments described, *arguments = &described;                               \
        vmi_ch4_arguments_init(arguments, kind);                                                   \
        describe;                                                                                  \
        return run;                                                                                \
    }

/* parameters and names each end with the communicator. describe fills in `arguments`. copy_input is
 * for MPICH's nonblocking form, as in small_input.h. */
#define COLLECTIVE(...) ALL_FORMS(false, is_ours(comm_ptr), MPI_SUCCESS, __VA_ARGS__)
/* MPICH's algorithms would hold up to this many elements. */
#define REDUCING(elements, ...) REDUCING_UNLESS(false, is_ours(comm_ptr), elements, __VA_ARGS__)
/* The blocking form is over if short_cut is true. Our plans run if is_served is. */
#define REDUCING_UNLESS(short_cut, is_served, elements, ...)                                       \
    ALL_FORMS(short_cut, is_served, refuse_negative_extent(elements, datatype), __VA_ARGS__)

/* clang-format off */
#define ALL_FORMS(short_cut, is_served, refusal, name, nonblocking_name, kind, parameters, names, \
                  describe, copy_input) \
    FORM(name, kind, (UNWRAP parameters, MPIR_Errflag_t errflag), describe, true, short_cut, \
         is_served, refusal, \
         return vmi_flat_##name(UNWRAP names, errflag), \
         vmi_ch4_run_blocking(arguments, comm_ptr)) \
    FORM(nonblocking_name, kind, (UNWRAP parameters, MPIR_Request **request), describe, true, false, \
         is_served, refusal, \
         void *copy = copy_input; \
         return vmi_ch4_leave_copy(copy, vmi_flat_##nonblocking_name(UNWRAP names, request), request), \
         vmi_ch4_run_nonblocking(arguments, comm_ptr, request)) \
    FORM(name##_init, kind, (UNWRAP parameters, MPIR_Info *info_ptr, MPIR_Request **request), \
         describe, false, false, is_served, refusal, \
         return vmi_flat_##name##_init(UNWRAP names, info_ptr, request), \
         vmi_ch4_run_persistent(arguments, comm_ptr, request))

#define DATA(address, count, datatype) ((struct data){address, count, datatype})
#define EVEN(address, count, datatype) (&(struct all_blocks){{address, count, datatype}, {0}})
#define UNEVEN(address, counts, displacements, datatype, datatypes) \
    (&(struct all_blocks){{address, 0, datatype}, {counts, displacements, datatype, datatypes}})

#define SEND const void *sendbuf, MPI_Aint sendcount, MPI_Datatype sendtype
#define SEND_NAMES sendbuf, sendcount, sendtype
#define RECEIVE void *recvbuf, MPI_Aint recvcount, MPI_Datatype recvtype
#define RECEIVE_NAMES recvbuf, recvcount, recvtype
#define REDUCTION const void *sendbuf, void *recvbuf, MPI_Aint count, MPI_Datatype datatype, MPI_Op op
#define REDUCTION_NAMES sendbuf, recvbuf, count, datatype, op
#define COMM MPIR_Comm *comm_ptr

#define COPY_OPERAND vmi_ch4_copy_operands(&sendbuf, 1, count, NULL, datatype)
#define COPY_EVEN(blocks) vmi_ch4_copy_even_blocks(&sendbuf, blocks, &sendcount, &sendtype)
#define COPY_UNEVEN(displacements, datatype, datatypes) \
    vmi_ch4_copy_blocks(&sendbuf, comm_ptr->remote_size, &sendcounts, displacements, datatype, datatypes)

COLLECTIVE(Barrier, Ibarrier, VMI_BARRIER, (COMM), (comm_ptr), (void) 0, NULL)

COLLECTIVE(Bcast, Ibcast, VMI_BCAST,
           (void *buffer, MPI_Aint count, MPI_Datatype datatype, int root, COMM),
           (buffer, count, datatype, root, comm_ptr),
           describe_bcast(arguments, DATA(buffer, count, datatype), root),
           sends_as_root(root, comm_ptr)
               ? vmi_ch4_copy_even_blocks((const void **) &buffer, 1, &count, &datatype) : NULL)

REDUCING(root == MPI_PROC_NULL ? 0 : count,
         Reduce, Ireduce, VMI_REDUCE, (REDUCTION, int root, COMM), (REDUCTION_NAMES, root, comm_ptr),
         describe_reduce(arguments, DATA(sendbuf, count, datatype), recvbuf, op, root, comm_ptr),
         sends_to_root(root) ? COPY_OPERAND : NULL)

REDUCING_UNLESS(allreduce_at_once(DATA(sendbuf, count, datatype), recvbuf, op, comm_ptr),
         is_ours(comm_ptr) || reduces_between_groups(count, datatype, op, comm_ptr), count,
         Allreduce, Iallreduce, VMI_ALLREDUCE, (REDUCTION, COMM), (REDUCTION_NAMES, comm_ptr),
         describe_reduction(arguments, DATA(sendbuf, count, datatype), recvbuf, op, true),
         COPY_OPERAND)

REDUCING(count, Scan, Iscan, VMI_SCAN, (REDUCTION, COMM), (REDUCTION_NAMES, comm_ptr),
         describe_reduction(arguments, DATA(sendbuf, count, datatype), recvbuf, op, true),
         COPY_OPERAND)

REDUCING(count, Exscan, Iexscan, VMI_EXSCAN, (REDUCTION, COMM), (REDUCTION_NAMES, comm_ptr),
         describe_reduction(arguments, DATA(sendbuf, count, datatype), recvbuf, op, true),
         COPY_OPERAND)

REDUCING(MPIR_AINT_MAX, Reduce_scatter, Ireduce_scatter, VMI_REDUCE_SCATTER,
         (const void *sendbuf, void *recvbuf, const MPI_Aint recvcounts[], MPI_Datatype datatype,
          MPI_Op op, COMM),
         (sendbuf, recvbuf, recvcounts, datatype, op, comm_ptr),
         describe_reduce_scatter(arguments, sendbuf,
                                 DATA(recvbuf, recvcounts[comm_ptr->rank], datatype), recvcounts,
                                 op, comm_ptr),
         vmi_ch4_copy_operands(&sendbuf, comm_ptr->local_size, 0, recvcounts, datatype))

REDUCING(recvcount * comm_ptr->local_size, Reduce_scatter_block, Ireduce_scatter_block, VMI_REDUCE_SCATTER,
         (const void *sendbuf, void *recvbuf, MPI_Aint recvcount, MPI_Datatype datatype, MPI_Op op,
          COMM),
         (sendbuf, recvbuf, recvcount, datatype, op, comm_ptr),
         describe_reduce_scatter(arguments, sendbuf, DATA(recvbuf, recvcount, datatype), NULL, op,
                                 comm_ptr),
         vmi_ch4_copy_operands(&sendbuf, comm_ptr->local_size, recvcount, NULL, datatype))

COLLECTIVE(Gather, Igather, VMI_GATHER, (SEND, RECEIVE, int root, COMM),
           (SEND_NAMES, RECEIVE_NAMES, root, comm_ptr),
           describe_gather(arguments, DATA(sendbuf, sendcount, sendtype),
                           EVEN(recvbuf, recvcount, recvtype), root, comm_ptr),
           sends_to_root(root) ? COPY_EVEN(1) : NULL)

COLLECTIVE(Gatherv, Igatherv, VMI_GATHERV,
           (SEND, void *recvbuf, const MPI_Aint recvcounts[], const MPI_Aint displs[],
            MPI_Datatype recvtype, int root, COMM),
           (SEND_NAMES, recvbuf, recvcounts, displs, recvtype, root, comm_ptr),
           describe_gather(arguments, DATA(sendbuf, sendcount, sendtype),
                           UNEVEN(recvbuf, recvcounts, displs, recvtype, NULL), root, comm_ptr),
           sends_to_root(root) ? COPY_EVEN(1) : NULL)

COLLECTIVE(Allgather, Iallgather, VMI_ALLGATHER, (SEND, RECEIVE, COMM),
           (SEND_NAMES, RECEIVE_NAMES, comm_ptr),
           describe_gather(arguments, DATA(sendbuf, sendcount, sendtype),
                           EVEN(recvbuf, recvcount, recvtype), comm_ptr->rank, comm_ptr),
           COPY_EVEN(1))

COLLECTIVE(Allgatherv, Iallgatherv, VMI_ALLGATHER,
           (SEND, void *recvbuf, const MPI_Aint recvcounts[], const MPI_Aint displs[],
            MPI_Datatype recvtype, COMM),
           (SEND_NAMES, recvbuf, recvcounts, displs, recvtype, comm_ptr),
           describe_gather(arguments, DATA(sendbuf, sendcount, sendtype),
                           UNEVEN(recvbuf, recvcounts, displs, recvtype, NULL), comm_ptr->rank,
                           comm_ptr),
           COPY_EVEN(1))

COLLECTIVE(Scatter, Iscatter, VMI_SCATTER, (SEND, RECEIVE, int root, COMM),
           (SEND_NAMES, RECEIVE_NAMES, root, comm_ptr),
           describe_scatter(arguments, EVEN(sendbuf, sendcount, sendtype),
                            DATA(recvbuf, recvcount, recvtype), root, comm_ptr),
           sends_as_root(root, comm_ptr) ? COPY_EVEN(comm_ptr->remote_size) : NULL)

COLLECTIVE(Scatterv, Iscatterv, VMI_SCATTERV,
           (const void *sendbuf, const MPI_Aint sendcounts[], const MPI_Aint displs[],
            MPI_Datatype sendtype, RECEIVE, int root, COMM),
           (sendbuf, sendcounts, displs, sendtype, RECEIVE_NAMES, root, comm_ptr),
           describe_scatter(arguments, UNEVEN(sendbuf, sendcounts, displs, sendtype, NULL),
                            DATA(recvbuf, recvcount, recvtype), root, comm_ptr),
           sends_as_root(root, comm_ptr) ? COPY_UNEVEN(&displs, &sendtype, NULL) : NULL)

COLLECTIVE(Alltoall, Ialltoall, VMI_ALLTOALL, (SEND, RECEIVE, COMM),
           (SEND_NAMES, RECEIVE_NAMES, comm_ptr),
           describe_alltoall(arguments, EVEN(sendbuf, sendcount, sendtype),
                             EVEN(recvbuf, recvcount, recvtype), comm_ptr),
           COPY_EVEN(comm_ptr->remote_size))

COLLECTIVE(Alltoallv, Ialltoallv, VMI_ALLTOALLV,
           (const void *sendbuf, const MPI_Aint sendcounts[], const MPI_Aint sdispls[],
            MPI_Datatype sendtype, void *recvbuf, const MPI_Aint recvcounts[],
            const MPI_Aint rdispls[], MPI_Datatype recvtype, COMM),
           (sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts, rdispls, recvtype, comm_ptr),
           describe_alltoall(arguments, UNEVEN(sendbuf, sendcounts, sdispls, sendtype, NULL),
                             UNEVEN(recvbuf, recvcounts, rdispls, recvtype, NULL), comm_ptr),
           COPY_UNEVEN(&sdispls, &sendtype, NULL))

COLLECTIVE(Alltoallw, Ialltoallw, VMI_ALLTOALLV,
           (const void *sendbuf, const MPI_Aint sendcounts[], const MPI_Aint sdispls[],
            const MPI_Datatype sendtypes[], void *recvbuf, const MPI_Aint recvcounts[],
            const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], COMM),
           (sendbuf, sendcounts, sdispls, sendtypes, recvbuf, recvcounts, rdispls, recvtypes, comm_ptr),
           describe_alltoall(arguments, UNEVEN(sendbuf, sendcounts, sdispls, MPI_BYTE, sendtypes),
                             UNEVEN(recvbuf, recvcounts, rdispls, MPI_BYTE, recvtypes), comm_ptr),
           COPY_UNEVEN(&sdispls, NULL, &sendtypes))
/* clang-format on */
