/* The one-sided calls for their commonest case inside a host: a window that every rank has mapped,
 * one thread, a predefined datatype, valid arguments. They take the place of MPICH's weak MPI_
 * symbols, and pass every other case, and so every report of a bad argument, to its PMPI_ ones. */
#include "netmod/ch4/rma/window.h"

#include "netmod/ch4/architectures.h"
#include "netmod/ch4/datatype.h"
#include "netmod/ch4/p2p/routes.h"
#include "netmod/ch4/rma/arithmetic.h"
#include "netmod/ch4/rma/long_copy.h"

#define SHORTCUT __attribute__((flatten, visibility("default")))

/* Nothing in such a window needs progress, but a rank that polls one in a loop still owes some. */
enum { FLUSHES_PER_STEP = 16 };

struct target {
    MPIR_Win *win;
    int rank;
    struct vmi_ch4_neighbour *neighbour;
};

/* False unless the rank is a neighbour that the current epoch may reach. */
static inline bool find_target(MPI_Win handle, int rank, struct target *target)
{
    if (!vmi_ch4_is_single_threaded() || vmi_ch4_has_ungranted_locks() ||
        vmi_ch4_has_unlike_peers || HANDLE_GET_MPI_KIND(handle) != MPIR_WIN)
        return false;
    MPIR_Win *win;
    MPIR_Win_get_ptr(handle, win);
    const struct vmi_ch4_window *window = win ? vmi_ch4_window_of(win) : NULL;
    if (!window || !window->neighbours || (unsigned) rank >= (unsigned) win->comm_ptr->local_size)
        return false;
    *target = (struct target){win, rank, &window->neighbours[rank]};
    int epoch = MPIDIG_WIN(win, sync).access_epoch_type;
    return target->neighbour->is_locked || epoch == MPIDIG_EPOTYPE_LOCK_ALL ||
           epoch == MPIDIG_EPOTYPE_FENCE ||
           (epoch == MPIDIG_EPOTYPE_START && target->neighbour->last_start == window->starts);
}

/* NULL unless the target is found, and has memory. */
static inline char *find_bytes(MPI_Win handle, int rank, MPI_Aint displacement,
                               struct target *target)
{
    if (displacement < 0 || !find_target(handle, rank, target) || !target->neighbour->base)
        return NULL;
    return target->neighbour->base + displacement * target->neighbour->displacement_unit;
}

static inline bool is_array_like(const void *buffer, int count, MPI_Datatype type, int target_count,
                                 MPI_Datatype target_type)
{
    return buffer && count > 0 && count == target_count && type == target_type &&
           vmi_ch4_is_element(type);
}

VMI_NOINLINE static struct vmi_vc *first_use(const MPIR_Win *win, int rank)
{
    return vmi_ch4_vc(win->comm_ptr, rank);
}

static inline void count_traffic(const struct target *target, size_t size)
{
    if (VMI_UNLIKELY(!target->neighbour->vc))
        target->neighbour->vc = first_use(target->win, target->rank);
    vmi_vc_count_direct(target->neighbour->vc, size);
}

static inline int end_copy(const struct target *target, size_t size)
{
    /* The full fence is left to the flush or the unlock. */
    atomic_thread_fence(memory_order_acq_rel);
    if (target->rank != target->win->comm_ptr->rank)
        count_traffic(target, size);
    return MPI_SUCCESS;
}

SHORTCUT int MPI_Put(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
                     int target_rank, MPI_Aint target_disp, int target_count,
                     MPI_Datatype target_datatype, MPI_Win win)
{
    struct target target;
    char *bytes = find_bytes(win, target_rank, target_disp, &target);
    if (!bytes ||
        !is_array_like(origin_addr, origin_count, origin_datatype, target_count, target_datatype))
        return PMPI_Put(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                        target_count, target_datatype, win);
    size_t size = vmi_ch4_builtin_size(origin_count, origin_datatype);
    vmi_ch4_copy(bytes, origin_addr, size);
    return end_copy(&target, size);
}

SHORTCUT int MPI_Get(void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
                     int target_rank, MPI_Aint target_disp, int target_count,
                     MPI_Datatype target_datatype, MPI_Win win)
{
    struct target target;
    const char *bytes = find_bytes(win, target_rank, target_disp, &target);
    if (!bytes ||
        !is_array_like(origin_addr, origin_count, origin_datatype, target_count, target_datatype))
        return PMPI_Get(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                        target_count, target_datatype, win);
    size_t size = vmi_ch4_builtin_size(origin_count, origin_datatype);
    vmi_ch4_copy(origin_addr, bytes, size);
    return end_copy(&target, size);
}

static inline bool update(const void *operands, void *old, int count, MPI_Datatype type, MPI_Op op,
                          int rank, MPI_Aint displacement, MPI_Win win)
{
    struct target target;
    struct vmi_ch4_arithmetic arithmetic;
    char *bytes = find_bytes(win, rank, displacement, &target);
    if (!bytes || !vmi_ch4_arithmetic_find(op, type, &arithmetic))
        return false;
    size_t size = vmi_ch4_builtin_size(count, type);
    atomic_bool *lock = vmi_ch4_begin_update(vmi_ch4_window_of(target.win), target.rank);
    vmi_ch4_arithmetic_apply(&arithmetic, bytes, operands, old, size);
    vmi_ch4_end_update(lock);
    count_traffic(&target, size);
    return true;
}

SHORTCUT int MPI_Accumulate(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
                            int target_rank, MPI_Aint target_disp, int target_count,
                            MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)
{
    if (op != MPI_NO_OP &&
        is_array_like(origin_addr, origin_count, origin_datatype, target_count, target_datatype) &&
        update(origin_addr, NULL, target_count, target_datatype, op, target_rank, target_disp, win))
        return MPI_SUCCESS;
    return PMPI_Accumulate(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                           target_count, target_datatype, op, win);
}

SHORTCUT int MPI_Get_accumulate(const void *origin_addr, int origin_count,
                                MPI_Datatype origin_datatype, void *result_addr, int result_count,
                                MPI_Datatype result_datatype, int target_rank, MPI_Aint target_disp,
                                int target_count, MPI_Datatype target_datatype, MPI_Op op,
                                MPI_Win win)
{
    if ((op == MPI_NO_OP || is_array_like(origin_addr, origin_count, origin_datatype, target_count,
                                          target_datatype)) &&
        is_array_like(result_addr, result_count, result_datatype, target_count, target_datatype) &&
        update(origin_addr, result_addr, target_count, target_datatype, op, target_rank,
               target_disp, win))
        return MPI_SUCCESS;
    return PMPI_Get_accumulate(origin_addr, origin_count, origin_datatype, result_addr,
                               result_count, result_datatype, target_rank, target_disp,
                               target_count, target_datatype, op, win);
}

SHORTCUT int MPI_Fetch_and_op(const void *origin_addr, void *result_addr, MPI_Datatype datatype,
                              int target_rank, MPI_Aint target_disp, MPI_Op op, MPI_Win win)
{
    if ((origin_addr || op == MPI_NO_OP) && result_addr &&
        update(origin_addr, result_addr, 1, datatype, op, target_rank, target_disp, win))
        return MPI_SUCCESS;
    return PMPI_Fetch_and_op(origin_addr, result_addr, datatype, target_rank, target_disp, op, win);
}

static inline bool is_swappable(MPI_Datatype type)
{
    static MPI_Datatype last = MPI_INT;
    if (VMI_UNLIKELY(type != last) && MPIR_Type_is_rma_atomic(type) && vmi_ch4_is_element(type))
        last = type;
    return type == last;
}

SHORTCUT int MPI_Compare_and_swap(const void *origin_addr, const void *compare_addr,
                                  void *result_addr, MPI_Datatype datatype, int target_rank,
                                  MPI_Aint target_disp, MPI_Win win)
{
    struct target target;
    char *bytes = find_bytes(win, target_rank, target_disp, &target);
    if (!bytes || !origin_addr || !compare_addr || !result_addr || !is_swappable(datatype))
        return PMPI_Compare_and_swap(origin_addr, compare_addr, result_addr, datatype, target_rank,
                                     target_disp, win);
    size_t size = vmi_ch4_builtin_size(1, datatype);
    atomic_bool *lock = vmi_ch4_begin_update(vmi_ch4_window_of(target.win), target.rank);
    vmi_ch4_swap_if_equal(bytes, origin_addr, compare_addr, result_addr, size);
    vmi_ch4_end_update(lock);
    count_traffic(&target, size);
    return MPI_SUCCESS;
}

/* Every operation was over when its call returned, but for the fence. */
static inline bool flush(int rank, MPI_Win handle)
{
    struct target target;
    if (!find_target(handle, rank, &target) ||
        !(target.neighbour->is_locked ||
          MPIDIG_WIN(target.win, sync).access_epoch_type == MPIDIG_EPOTYPE_LOCK_ALL))
        return false;
    atomic_thread_fence(memory_order_seq_cst);
    static unsigned flushes;
    return ++flushes % FLUSHES_PER_STEP != 0 ||
           vmi_ch4_wait_step(&(MPIDI_VMI_wait_t){{0}}) == MPI_SUCCESS;
}

SHORTCUT int MPI_Win_flush(int rank, MPI_Win win)
{
    return flush(rank, win) ? MPI_SUCCESS : PMPI_Win_flush(rank, win);
}

SHORTCUT int MPI_Win_flush_local(int rank, MPI_Win win)
{
    return flush(rank, win) ? MPI_SUCCESS : PMPI_Win_flush_local(rank, win);
}
