/* Accumulates and their relatives. They must be atomic against each other, so they go straight to
 * the target's memory, under its lock, only in a window where every rank's can. */
#include "netmod/ch4/window.h"

#include "util/memory.h"

struct elements {
    void *bytes;
    MPI_Aint count;
    MPI_Datatype type;
};

static bool is_direct(MPIR_Win *win)
{
    return vmi_ch4_window_of(win)->locks.base != NULL;
}

static pthread_mutex_t *lock_of(MPIR_Win *win, int rank)
{
    return &((struct vmi_ch4_target_lock *) vmi_ch4_window_of(win)->locks.base)[rank].mutex;
}

static int apply(struct elements origin, struct elements target, MPI_Op op)
{
    if (MPIR_DATATYPE_IS_PREDEFINED(origin.type))
        return MPIR_Typerep_op(origin.bytes, origin.count, origin.type, target.bytes, target.count,
                               target.type, op, false, -1);
    /* MPICH's operations take a plain array as their source. */
    MPIR_Datatype *type;
    MPI_Aint size, extent;
    MPIR_Datatype_get_ptr(origin.type, type);
    if (type->size == 0)
        return MPI_SUCCESS;
    if (type->basic_type == MPI_DATATYPE_NULL)
        return vmi_ch4_error(MPI_ERR_TYPE, "an accumulate's datatype mixes different elements");
    MPIR_Datatype_get_size_macro(type->basic_type, size);
    MPIR_Datatype_get_extent_macro(type->basic_type, extent);
    MPI_Aint count = type->size / VMI_MAX(size, 1) * origin.count;
    void *array = vmi_allocate((size_t) (count * extent));
    int error =
        MPIR_Localcopy(origin.bytes, origin.count, origin.type, array, count, type->basic_type);
    if (!error)
        error = MPIR_Typerep_op(array, count, type->basic_type, target.bytes, target.count,
                                target.type, op, false, -1);
    free(array);
    return error;
}

static int update(struct elements origin, struct elements result, int rank, MPI_Aint displacement,
                  MPI_Aint count, MPI_Datatype type, MPI_Op op, MPIR_Win *win)
{
    int error = vmi_ch4_window_check_epoch(rank, win);
    const struct elements target = {vmi_ch4_window_address(win, rank, displacement), count, type};
    if (error || count == 0 || !target.bytes)
        return error;
    pthread_mutex_lock(lock_of(win, rank));
    if (result.count > 0)
        error = MPIR_Localcopy(target.bytes, count, type, result.bytes, result.count, result.type);
    if (!error && op != MPI_NO_OP && origin.count > 0)
        error = apply(origin, target, op);
    pthread_mutex_unlock(lock_of(win, rank));
    vmi_ch4_window_count(win, rank, count, type);
    return error;
}

int vmi_ch4_accumulate(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                       int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                       MPI_Datatype target_type, MPI_Op op, MPIR_Win *win)
{
    if (!is_direct(win))
        return MPIDIG_mpi_accumulate(origin, origin_count, origin_type, target_rank, displacement,
                                     target_count, target_type, op, win);
    return update((struct elements){(void *) origin, origin_count, origin_type},
                  (struct elements){0}, target_rank, displacement, target_count, target_type, op,
                  win);
}

int vmi_ch4_raccumulate(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                        int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                        MPI_Datatype target_type, MPI_Op op, MPIR_Win *win, MPIR_Request **request)
{
    if (!is_direct(win))
        return MPIDIG_mpi_raccumulate(origin, origin_count, origin_type, target_rank, displacement,
                                      target_count, target_type, op, win, request);
    return vmi_ch4_window_finished(vmi_ch4_accumulate(origin, origin_count, origin_type,
                                                      target_rank, displacement, target_count,
                                                      target_type, op, win),
                                   request);
}

int vmi_ch4_get_accumulate(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                           void *result, MPI_Aint result_count, MPI_Datatype result_type,
                           int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                           MPI_Datatype target_type, MPI_Op op, MPIR_Win *win)
{
    if (!is_direct(win))
        return MPIDIG_mpi_get_accumulate(origin, origin_count, origin_type, result, result_count,
                                         result_type, target_rank, displacement, target_count,
                                         target_type, op, win);
    return update((struct elements){(void *) origin, origin_count, origin_type},
                  (struct elements){result, result_count, result_type}, target_rank, displacement,
                  target_count, target_type, op, win);
}

int vmi_ch4_rget_accumulate(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                            void *result, MPI_Aint result_count, MPI_Datatype result_type,
                            int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                            MPI_Datatype target_type, MPI_Op op, MPIR_Win *win,
                            MPIR_Request **request)
{
    if (!is_direct(win))
        return MPIDIG_mpi_rget_accumulate(origin, origin_count, origin_type, result, result_count,
                                          result_type, target_rank, displacement, target_count,
                                          target_type, op, win, request);
    return vmi_ch4_window_finished(
        vmi_ch4_get_accumulate(origin, origin_count, origin_type, result, result_count, result_type,
                               target_rank, displacement, target_count, target_type, op, win),
        request);
}

int vmi_ch4_fetch_and_op(const void *origin, void *result, MPI_Datatype type, int target_rank,
                         MPI_Aint displacement, MPI_Op op, MPIR_Win *win)
{
    return vmi_ch4_get_accumulate(origin, 1, type, result, 1, type, target_rank, displacement, 1,
                                  type, op, win);
}

int vmi_ch4_compare_and_swap(const void *origin, const void *compared, void *result,
                             MPI_Datatype type, int target_rank, MPI_Aint displacement,
                             MPIR_Win *win)
{
    if (!is_direct(win))
        return MPIDIG_mpi_compare_and_swap(origin, compared, result, type, target_rank,
                                           displacement, win);
    int error = vmi_ch4_window_check_epoch(target_rank, win);
    char *target = vmi_ch4_window_address(win, target_rank, displacement);
    if (error || !target)
        return error;
    /* MPI allows only predefined integers, logicals and bytes. The result may be the compared. */
    size_t size = (size_t) MPIR_Datatype_get_basic_size(type);
    uint8_t old[UINT8_MAX];
    pthread_mutex_lock(lock_of(win, target_rank));
    memcpy(old, target, size);
    if (MPIR_Compare_equal(compared, target, type))
        memcpy(target, origin, size);
    pthread_mutex_unlock(lock_of(win, target_rank));
    memcpy(result, old, size);
    vmi_ch4_window_count(win, target_rank, 1, type);
    return MPI_SUCCESS;
}
