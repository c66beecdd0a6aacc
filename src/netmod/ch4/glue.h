/* What the glue's files share: the one engine of this process, and the way from MPICH's objects to
 * ours. MPICH's global lock keeps threads apart. */
#ifndef VMI_NETMOD_CH4_GLUE_H
#define VMI_NETMOD_CH4_GLUE_H

#include "netmod/ch4/mpich_release.h"

#include "netmod/job/job.h"
#include "netmod/protocol/protocol.h"

struct vmi_ch4 {
    struct vmi_engine *engine;
    struct vmi_links *links;
    bool has_lost_guests; /* that a communicator still holds */
    const struct vmi_job *job;
    struct vmi_config config;
};

extern struct vmi_ch4 vmi_ch4 __attribute__((visibility("hidden")));

/* What a rank says of itself, at the end of its address. */
struct vmi_ch4_traits {
    uint8_t long_double_digits, has_flat_collectives, reorders;
};
struct vmi_ch4_traits vmi_ch4_traits_of(uint32_t rank);

/* An MPI error code that carries this text. */
int vmi_ch4_error(int error_class, const char *text);
/* The error of a call that found no request left. */
int vmi_ch4_out_of_requests(void);

/* The callback of a receive that a call waits for. It sets receive->done to NULL. */
void vmi_ch4_on_blocking_received(struct vmi_receive *receive);

/* vmi_ch4_wait_step, for the only thread, when all that it waits for comes in frames. */
int vmi_ch4_await_frames(MPIDI_VMI_wait_t *storage);

/* For the progress thread, which has MPICH's lock: makes progress, or else sleeps at once. */
void vmi_ch4_background_step(uint64_t longest_sleep);

/* Fills in the peer of an address that has not been used before. */
struct vmi_peer *vmi_ch4_first_use(MPIDI_av_entry_t *address);

static inline struct vmi_peer *vmi_ch4_peer_at(MPIDI_av_entry_t *address)
{
    return VMI_LIKELY(address->netmod.vmi.peer) ? address->netmod.vmi.peer
                                                : vmi_ch4_first_use(address);
}

static inline struct vmi_peer *vmi_ch4_peer(MPIR_Comm *comm, int rank)
{
    return vmi_ch4_peer_at(MPIDIU_comm_rank_to_av(comm, rank));
}

static inline struct vmi_vc *vmi_ch4_vc(MPIR_Comm *comm, int rank)
{
    return vmi_engine_vc(vmi_ch4.engine, vmi_ch4_peer(comm, rank));
}

/* A message's match bits are its context and its tag, and its data is the sender's rank. MPICH's
 * collectives report a failure in a tag's top bit, which must not stop a match, so it goes there
 * too. */
enum { VMI_CH4_TAG_BITS = 31, VMI_CH4_TAG_MASK = (1 << 29) - 1 };
#define VMI_CH4_MARK_FAILED (UINT32_C(1) << VMI_CH4_TAG_BITS)
/* Its sender knows that a member of this collective's communicator has died. */
#define VMI_CH4_MARK_LOST (VMI_CH4_MARK_FAILED >> 1)

static inline int vmi_ch4_sender(const struct vmi_arrival *arrival)
{
    return (int) (arrival->data & (VMI_CH4_MARK_LOST - 1));
}

static inline uint64_t vmi_ch4_bits(uint32_t context, int tag)
{
    return (uint64_t) context << 32 | (uint32_t) tag;
}

static inline uint64_t vmi_ch4_ignored_bits(int tag)
{
    return tag == MPI_ANY_TAG ? VMI_LOW_BITS : 0;
}

static inline struct vmi_match vmi_ch4_match(MPIR_Comm *comm, uint32_t context, int rank, int tag)
{
    bool is_any = rank == MPI_ANY_SOURCE;
    return (struct vmi_match){vmi_ch4_bits(context, tag), vmi_ch4_ignored_bits(tag),
                              is_any ? VMI_ANY_PEER : vmi_ch4_peer(comm, rank)->id,
                              is_any ? 0 : (uint32_t) rank};
}

/* Our share of a request. MPICH holds one reference, and the operation another until it is over. */
static inline void *vmi_ch4_storage(MPIR_Request *request)
{
    return request->dev.ch4.netmod.vmi.storage;
}

static inline MPIR_Request *vmi_ch4_request_of(void *storage)
{
    return VMI_CONTAINER_OF(storage, MPIR_Request, dev.ch4.netmod.vmi.storage);
}

/* NULL if the process holds as many as it may. */
static inline MPIR_Request *vmi_ch4_request_create(MPIR_Request_kind_t kind, MPIR_Comm *comm)
{
    MPIR_Request *request = vmi_ch4_request_allocate(kind, 2);
    if (VMI_UNLIKELY(!request))
        return NULL;
    request->comm = comm;
    MPIR_Comm_add_ref(comm);
    return request;
}

#endif
