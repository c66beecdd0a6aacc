/* The inline half of the netmod interface. Every MPICH source includes this file, so it holds
 * only forwards into the glue. */
#ifndef NETMOD_INLINE_H_INCLUDED
#define NETMOD_INLINE_H_INCLUDED

#include "vmi_impl.h"

#include "mpidch4r.h"
#include "netmod_am_fallback_coll.h"
#include "netmod_am_fallback_part.h"
#define MPIDIG_mpi_win_start vmi_ch4_win_start
#define MPIDIG_mpi_win_fence vmi_ch4_win_fence
#define MPIDIG_mpi_win_lock vmi_ch4_win_lock
#define MPIDIG_mpi_win_lock_all vmi_ch4_win_lock_all
#define MPIDIG_mpi_win_unlock vmi_ch4_win_unlock
#define MPIDIG_mpi_win_flush vmi_ch4_win_flush
#define MPIDIG_mpi_win_flush_all vmi_ch4_win_flush_all
#define MPIDIG_mpi_put vmi_ch4_put
#define MPIDIG_mpi_rput vmi_ch4_rput
#define MPIDIG_mpi_get vmi_ch4_get
#define MPIDIG_mpi_rget vmi_ch4_rget
#define MPIDIG_mpi_accumulate vmi_ch4_accumulate
#define MPIDIG_mpi_raccumulate vmi_ch4_raccumulate
#define MPIDIG_mpi_get_accumulate vmi_ch4_get_accumulate
#define MPIDIG_mpi_rget_accumulate vmi_ch4_rget_accumulate
#define MPIDIG_mpi_fetch_and_op vmi_ch4_fetch_and_op
#define MPIDIG_mpi_compare_and_swap vmi_ch4_compare_and_swap
#include "netmod_am_fallback_rma.h"
#undef MPIDIG_mpi_win_start
#undef MPIDIG_mpi_win_fence
#undef MPIDIG_mpi_win_lock
#undef MPIDIG_mpi_win_lock_all
#undef MPIDIG_mpi_win_unlock
#undef MPIDIG_mpi_win_flush
#undef MPIDIG_mpi_win_flush_all
#undef MPIDIG_mpi_put
#undef MPIDIG_mpi_rput
#undef MPIDIG_mpi_get
#undef MPIDIG_mpi_rget
#undef MPIDIG_mpi_accumulate
#undef MPIDIG_mpi_raccumulate
#undef MPIDIG_mpi_get_accumulate
#undef MPIDIG_mpi_rget_accumulate
#undef MPIDIG_mpi_fetch_and_op
#undef MPIDIG_mpi_compare_and_swap
#include "vmi_noinline.h"

static inline int MPIDI_NM_progress(int vci, int *made_progress)
{
    return vmi_ch4_progress(made_progress);
}

static inline int MPIDI_NM_mpi_isend(const void *buffer, MPI_Aint count, MPI_Datatype datatype,
                                     int rank, int tag, MPIR_Comm *comm, int attributes,
                                     MPIDI_av_entry_t *address, MPIR_Request **request)
{
    return vmi_ch4_isend(buffer, count, datatype, tag, comm, attributes, address, request);
}

static inline int MPIDI_NM_mpi_cancel_send(MPIR_Request *request)
{
    return vmi_ch4_cancel_send(request);
}

static inline int MPIDI_NM_mpi_irecv(void *buffer, MPI_Aint count, MPI_Datatype datatype, int rank,
                                     int tag, MPIR_Comm *comm, int attributes,
                                     MPIDI_av_entry_t *address, MPIR_Request **request,
                                     MPIR_Request *partner)
{
    return vmi_ch4_irecv(buffer, count, datatype, rank, tag, comm, attributes, request);
}

static inline int MPIDI_NM_mpi_imrecv(void *buffer, MPI_Aint count, MPI_Datatype datatype,
                                      MPIR_Request *message)
{
    return vmi_ch4_imrecv(buffer, count, datatype, message);
}

static inline int MPIDI_NM_mpi_cancel_recv(MPIR_Request *request, bool is_blocking)
{
    return vmi_ch4_cancel_recv(request);
}

static inline int MPIDI_NM_mpi_iprobe(int rank, int tag, MPIR_Comm *comm, int attributes,
                                      MPIDI_av_entry_t *address, int *found, MPI_Status *status)
{
    return vmi_ch4_probe(rank, tag, comm, attributes, found, NULL, status);
}

static inline int MPIDI_NM_mpi_improbe(int rank, int tag, MPIR_Comm *comm, int attributes,
                                       MPIDI_av_entry_t *address, int *found,
                                       MPIR_Request **message, MPI_Status *status)
{
    return vmi_ch4_probe(rank, tag, comm, attributes, found, message, status);
}

static inline int MPIDI_NM_am_send_hdr(int rank, MPIR_Comm *comm, int handler, const void *header,
                                       MPI_Aint header_size, int source_vci, int target_vci)
{
    return vmi_ch4_active_send(comm, rank, handler, header, header_size, NULL, 0, MPI_BYTE, NULL);
}

static inline int MPIDI_NM_am_send_hdr_reply(MPIR_Comm *comm, int rank, int handler,
                                             const void *header, MPI_Aint header_size,
                                             int source_vci, int target_vci)
{
    return vmi_ch4_active_send(comm, rank, handler, header, header_size, NULL, 0, MPI_BYTE, NULL);
}

static inline int MPIDI_NM_am_isend(int rank, MPIR_Comm *comm, int handler, const void *header,
                                    MPI_Aint header_size, const void *data, MPI_Aint count,
                                    MPI_Datatype datatype, int source_vci, int target_vci,
                                    MPIR_Request *request)
{
    return vmi_ch4_active_send(comm, rank, handler, header, header_size, data, count, datatype,
                               request);
}

static inline int MPIDI_NM_am_isend_reply(MPIR_Comm *comm, int rank, int handler,
                                          const void *header, MPI_Aint header_size,
                                          const void *data, MPI_Aint count, MPI_Datatype datatype,
                                          int source_vci, int target_vci, MPIR_Request *request)
{
    return vmi_ch4_active_send(comm, rank, handler, header, header_size, data, count, datatype,
                               request);
}

static inline MPI_Aint MPIDI_NM_am_hdr_max_sz(void)
{
    return vmi_ch4_active_header_limit();
}

/* The next four serve MPICH's own matching over active messages, which ours replaces. */
static inline MPI_Aint MPIDI_NM_am_eager_limit(void)
{
    return vmi_ch4_active_header_limit();
}

static inline MPI_Aint MPIDI_NM_am_eager_buf_limit(void)
{
    return vmi_ch4_active_header_limit();
}

static inline bool MPIDI_NM_am_check_eager(MPI_Aint header_size, MPI_Aint data_size,
                                           const void *data, MPI_Aint count, MPI_Datatype datatype,
                                           MPIR_Request *request)
{
    return true;
}

static inline MPIDIG_recv_data_copy_cb MPIDI_NM_am_get_data_copy_cb(uint32_t attributes)
{
    return NULL;
}

static inline void MPIDI_NM_am_request_init(MPIR_Request *request)
{
}

static inline void MPIDI_NM_am_request_finalize(MPIR_Request *request)
{
}

static inline int MPIDI_NM_comm_get_gpid(MPIR_Comm *comm, int rank, uint64_t *id, bool is_remote)
{
    return vmi_ch4_process_id(comm, rank, id, is_remote);
}

static inline int MPIDI_NM_rank_is_local(int rank, MPIR_Comm *comm)
{
    return MPIDIU_av_is_local(MPIDIU_comm_rank_to_av(comm, rank));
}

#endif
