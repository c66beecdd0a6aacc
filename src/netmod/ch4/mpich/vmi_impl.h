/* The glue's entry points that MPICH's inline code and our patches call. */
#ifndef VMI_IMPL_H_INCLUDED
#define VMI_IMPL_H_INCLUDED

#include <mpidimpl.h>

int vmi_ch4_progress(int *made_progress);

/* The blocking forms may finish the operation and give no request. */
int vmi_ch4_send(const void *buffer, MPI_Aint count, MPI_Datatype datatype, int rank, int tag,
                 MPIR_Comm *comm, int attributes, MPIR_Request **request);
int vmi_ch4_recv(void *buffer, MPI_Aint count, MPI_Datatype datatype, int rank, int tag,
                 MPIR_Comm *comm, int attributes, MPI_Status *status, MPIR_Request **request);

int vmi_ch4_isend(const void *buffer, MPI_Aint count, MPI_Datatype datatype, int tag,
                  MPIR_Comm *comm, int attributes, MPIDI_av_entry_t *address,
                  MPIR_Request **request);
int vmi_ch4_cancel_send(MPIR_Request *request);

int vmi_ch4_irecv(void *buffer, MPI_Aint count, MPI_Datatype datatype, int rank, int tag,
                  MPIR_Comm *comm, int attributes, MPIR_Request **request);
int vmi_ch4_imrecv(void *buffer, MPI_Aint count, MPI_Datatype datatype, MPIR_Request *message);
int vmi_ch4_cancel_recv(MPIR_Request *request);
/* With message, a matched probe. */
int vmi_ch4_probe(int rank, int tag, MPIR_Comm *comm, int attributes, int *found,
                  MPIR_Request **message, MPI_Status *status);

/* With no request, a header alone, which is copied. */
int vmi_ch4_active_send(MPIR_Comm *comm, int rank, int handler, const void *header,
                        MPI_Aint header_size, const void *data, MPI_Aint count,
                        MPI_Datatype datatype, MPIR_Request *request);
MPI_Aint vmi_ch4_active_header_limit(void);

int vmi_ch4_win_start(MPIR_Group *group, int assertions, MPIR_Win *win);
int vmi_ch4_win_fence(int assertions, MPIR_Win *win);
int vmi_ch4_win_lock(int lock_type, int rank, int assertions, MPIR_Win *win);
int vmi_ch4_win_lock_all(int assertions, MPIR_Win *win);
int vmi_ch4_win_unlock(int rank, MPIR_Win *win);
int vmi_ch4_win_flush(int rank, MPIR_Win *win);
int vmi_ch4_win_flush_all(MPIR_Win *win);
int vmi_ch4_put(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                MPI_Datatype target_type, MPIR_Win *win);
int vmi_ch4_rput(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                 int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                 MPI_Datatype target_type, MPIR_Win *win, MPIR_Request **request);
int vmi_ch4_get(void *origin, MPI_Aint origin_count, MPI_Datatype origin_type, int target_rank,
                MPI_Aint displacement, MPI_Aint target_count, MPI_Datatype target_type,
                MPIR_Win *win);
int vmi_ch4_rget(void *origin, MPI_Aint origin_count, MPI_Datatype origin_type, int target_rank,
                 MPI_Aint displacement, MPI_Aint target_count, MPI_Datatype target_type,
                 MPIR_Win *win, MPIR_Request **request);
int vmi_ch4_accumulate(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                       int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                       MPI_Datatype target_type, MPI_Op op, MPIR_Win *win);
int vmi_ch4_raccumulate(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                        int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                        MPI_Datatype target_type, MPI_Op op, MPIR_Win *win, MPIR_Request **request);
int vmi_ch4_get_accumulate(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                           void *result, MPI_Aint result_count, MPI_Datatype result_type,
                           int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                           MPI_Datatype target_type, MPI_Op op, MPIR_Win *win);
int vmi_ch4_rget_accumulate(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                            void *result, MPI_Aint result_count, MPI_Datatype result_type,
                            int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                            MPI_Datatype target_type, MPI_Op op, MPIR_Win *win,
                            MPIR_Request **request);
int vmi_ch4_fetch_and_op(const void *origin, void *result, MPI_Datatype type, int target_rank,
                         MPI_Aint displacement, MPI_Op op, MPIR_Win *win);
int vmi_ch4_compare_and_swap(const void *origin, const void *compared, void *result,
                             MPI_Datatype type, int target_rank, MPI_Aint displacement,
                             MPIR_Win *win);

int vmi_ch4_process_id(MPIR_Comm *comm, int rank, uint64_t *id, bool is_remote);

/* Whether our plans serve the communicator, and its ranks are at several sites. All agree on it. */
bool vmi_ch4_spans_sites(MPIR_Comm *comm);

/* These two replace a mask by the bitwise AND of all members' masks, in one crossing. */
struct MPIDU_Sched;
int vmi_ch4_combine_masks(uint32_t *mask, int words, MPIR_Comm *comm, MPIR_Group *group, int tag);
int vmi_ch4_schedule_masks(uint32_t *mask, int words, MPIR_Comm *comm,
                           struct MPIDU_Sched *schedule);
/* An Allgather in place, of so many bytes a rank, and MPIR_Get_contextid_sparse beside it. */
int vmi_ch4_gather_with_context_id(void *table, int size, MPIR_Comm *comm, bool ignores_id,
                                   MPIR_Context_id_t *id);
/* both holds the two groups of comm, in the order that *is_second gives. That becomes the order
 * which their leaders ask for. */
int vmi_ch4_agree_on_merge(MPIR_Comm *comm, MPIR_Comm *both, int high, int *is_second,
                           MPIR_Context_id_t *id);

/* Whether topologies of the communicator honour `reorder`. All ranks agree on it. */
bool vmi_ch4_reorders(MPIR_Comm *comm);
/* The new rank of one of the first size ranks. These two do not communicate. */
int vmi_ch4_rank_in_grid(MPIR_Comm *comm, int size, int dimensions, const int *sides,
                         const int *periods);
int vmi_ch4_rank_in_graph(MPIR_Comm *comm, int size, const int *ends, const int *neighbours);
int vmi_ch4_dist_graph_create(MPIR_Comm *comm, int count, const int *sources, const int *degrees,
                              const int *destinations, const int *weights, MPIR_Info *info,
                              MPIR_Comm **graph);
int vmi_ch4_dist_graph_create_adjacent(MPIR_Comm *comm, int in_degree, const int *sources,
                                       const int *source_weights, int out_degree,
                                       const int *destinations, const int *destination_weights,
                                       MPIR_Info *info, MPIR_Comm **graph);

/* A persistent collective that has no schedule of MPICH's. */
int vmi_ch4_persistent_start(void *operation, MPIR_Request **request);
void vmi_ch4_persistent_free(void *operation);

/* These do nothing without -progress thread. */
void vmi_ch4_progress_thread_start(void);
void vmi_ch4_progress_thread_stop(void);
/* From now on, several threads may call MPI at once. No other may be inside it yet. */
void vmi_ch4_allow_threads(void);

#endif
