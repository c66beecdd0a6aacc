/* MPICH's internal headers, and the glue's words for what in them changes from release to
 * release. */
#ifndef VMI_NETMOD_CH4_MPICH_RELEASE_H
#define VMI_NETMOD_CH4_MPICH_RELEASE_H

/* As in MPICH's own build. */
#define NETMOD_INLINE __netmod_inline_vmi__ /* NOLINT(bugprone-reserved-identifier) */
#include <mpidimpl.h>

_Static_assert(MPICH_NUMVERSION == MPICH_CALC_VERSION(4, 2, 1, MPICH_RELEASE_TYPE_PATCH, 0),
               "the glue is written for this release");
_Static_assert(MPICH_THREAD_GRANULARITY == MPICH_THREAD_GRANULARITY__GLOBAL &&
                   MPIDI_CH4_MAX_VCIS == 1,
               "one lock keeps threads apart");

/* The lock nests. To tell whether it has it, a thread reads the owner without it, which is sound:
 * no other thread writes that thread's id there. */
__attribute__((no_sanitize("thread"))) static inline void vmi_ch4_lock(void)
{
    MPID_THREAD_CS_ENTER(GLOBAL, MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX);
}

static inline void vmi_ch4_unlock(void)
{
    MPID_THREAD_CS_EXIT(GLOBAL, MPIR_THREAD_GLOBAL_ALLFUNC_MUTEX);
}

/* Contexts above these bits are ours. */
enum { VMI_CH4_CONTEXT_BITS = MPIR_CONTEXT_ID_BITS };

/* The same for a communicator, its collectives, its local group and its parts on each host. */
static inline uint32_t vmi_ch4_context_family(uint32_t context)
{
    return context >> MPIR_CONTEXT_PREFIX_SHIFT;
}

/* MPI_Intercomm_merge first makes a communicator in one group's family, which at the other group
 * may be that of a stranger. */
static inline bool vmi_ch4_context_is_borrowed(uint32_t context)
{
    return MPIR_CONTEXT_READ_FIELD(SUBCOMM, context) == 3;
}

/* MPICH passes a word of attributes with each send, receive and probe. It is 0 for a plain one of
 * the application's. */
static inline uint32_t vmi_ch4_context_offset(int attributes)
{
    return MPIR_PT2PT_ATTR_CONTEXT_OFFSET(attributes);
}

static inline bool vmi_ch4_is_synchronous(int attributes)
{
    return MPIR_PT2PT_ATTR_GET_SYNCFLAG(attributes);
}

/* Whether the collective that sends this has failed. */
static inline bool vmi_ch4_reports_failure(int attributes)
{
    return MPIR_PT2PT_ATTR_GET_ERRFLAG(attributes) != MPIR_ERR_NONE;
}

/* NULL if the process holds as many as it may. */
static inline MPIR_Request *vmi_ch4_request_allocate(MPIR_Request_kind_t kind, int references)
{
    return MPIR_Request_create_from_pool(kind, 0, references);
}

/* Gives up the operation's reference. */
static inline void vmi_ch4_request_complete(MPIR_Request *request)
{
    MPIDI_Request_complete_fast(request);
}

/* The counter of its window's unfinished operations, or NULL. */
static inline MPIR_cc_t *vmi_ch4_request_window_counter(const MPIR_Request *request)
{
    return request->dev.completion_notification;
}

/* comm may be NULL. */
static inline bool vmi_ch4_returns_errors(const MPIR_Comm *comm)
{
    return comm && comm->errhandler && comm->errhandler->handle != MPI_ERRORS_ARE_FATAL &&
           comm->errhandler->handle != MPI_ERRORS_ABORT;
}

static inline bool vmi_ch4_has_partitioned_requests(const MPIR_Comm *comm)
{
    for (const MPIR_Request *request = comm->persistent_requests; request;
         request = request->hh.next)
        if (request->kind == MPIR_REQUEST_KIND__PART_SEND ||
            request->kind == MPIR_REQUEST_KIND__PART_RECV)
            return true;
    return false;
}

/* Of every group that exists. A free one has no reference. */
static inline void vmi_ch4_visit_group_members(void (*visit)(uint64_t id))
{
    const MPIR_Object_alloc_t *pool = &MPIR_Group_mem;
    for (int block = -1; block < pool->indirect_size; block++) {
        MPIR_Group *groups = block < 0 ? pool->direct : pool->indirect[block];
        for (int index = 0; index < (block < 0 ? pool->direct_size : HANDLE_NUM_INDICES); index++)
            for (int rank = 0; MPIR_Object_get_ref(&groups[index]) > 0 && rank < groups[index].size;
                 rank++)
                visit(groups[index].lrank_to_lpid[rank].lpid);
    }
}

/* These two copy size bytes, at offset in the elements' packed form, and return how many. */
static inline MPI_Aint vmi_ch4_pack(const void *elements, MPI_Aint count, MPI_Datatype datatype,
                                    MPI_Aint offset, void *bytes, MPI_Aint size)
{
    MPI_Aint copied = 0;
    MPIR_Typerep_pack(elements, count, datatype, offset, bytes, size, &copied,
                      MPIR_TYPEREP_FLAG_NONE);
    return copied;
}

static inline MPI_Aint vmi_ch4_unpack(const void *bytes, MPI_Aint size, void *elements,
                                      MPI_Aint count, MPI_Datatype datatype, MPI_Aint offset)
{
    MPI_Aint copied = 0;
    MPIR_Typerep_unpack(bytes, size, elements, count, datatype, offset, &copied,
                        MPIR_TYPEREP_FLAG_NONE);
    return copied;
}

#endif
