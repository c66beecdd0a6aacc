/* Accumulates and their relatives. They must be atomic against each other, so they go straight to
 * the target's memory, under its lock, only in a window where every rank's can. */
#include "netmod/ch4/rma/window.h"

#include "netmod/ch4/datatype.h"
#include "netmod/ch4/rma/arithmetic.h"
#include "netmod/ch4/rma/origin.h"
#include "util/memory.h"

struct elements {
    void *bytes;
    MPI_Aint count;
    MPI_Datatype type;
};

struct update {
    struct elements origin, result, target;
    int rank;
    MPI_Aint displacement;
    MPI_Op op;
    bool fetches;
};

static bool is_direct(MPIR_Win *win)
{
    return vmi_ch4_window_of(win)->neighbours != NULL;
}

static MPI_Aint size_of(struct elements elements)
{
    MPI_Aint size = 0;
    if (elements.count > 0)
        MPIR_Datatype_get_size_macro(elements.type, size);
    return size * elements.count;
}

/* MPI_DATATYPE_NULL if there are several kinds. */
static MPI_Datatype element_of(struct elements elements)
{
    if (MPIR_DATATYPE_IS_PREDEFINED(elements.type))
        return elements.type;
    MPIR_Datatype *type;
    MPIR_Datatype_get_ptr(elements.type, type);
    return type->basic_type;
}

/* A fault that only the target found would end the job. */
static int check(const struct update *update)
{
    MPI_Aint target_size = size_of(update->target);
    if (update->fetches && size_of(update->result) < target_size)
        return vmi_ch4_error(MPI_ERR_TRUNCATE, "an accumulate's target does not fit its result");
    if (update->op == MPI_NO_OP)
        return MPI_SUCCESS;
    if (size_of(update->origin) > target_size)
        return vmi_ch4_error(MPI_ERR_TRUNCATE, "an accumulate's data does not fit its target");
    MPI_Datatype element = element_of(update->origin);
    if (element == MPI_DATATYPE_NULL || element != element_of(update->target))
        return vmi_ch4_error(MPI_ERR_TYPE, "an accumulate's datatypes mix different elements");
    return MPIR_OP_HDL_TO_DTYPE_FN(update->op)(element);
}

/* An update whose buffers are all arrays of one predefined element, of the same length. */
struct plain_update {
    struct vmi_ch4_place place;
    struct vmi_ch4_arithmetic arithmetic;
    void *origin, *result; /* NULL where the update has none */
};

static bool is_array(struct elements elements, size_t size, void **start)
{
    struct vmi_data data = vmi_ch4_data_open(elements.bytes, elements.count, elements.type);
    *start = data.bytes;
    vmi_ch4_data_close(&data);
    return !data.packer && data.size == size;
}

static bool is_plain(const struct update *update, MPIR_Win *win, struct plain_update *plain)
{
    size_t size = (size_t) size_of(update->target);
    void *offset = NULL;
    *plain = (struct plain_update){.place = {win, update->rank, update->displacement, 0, size}};
    bool are_arrays = size > 0 && is_array(update->target, size, &offset) &&
                      (update->op == MPI_NO_OP || is_array(update->origin, size, &plain->origin)) &&
                      (!update->fetches || is_array(update->result, size, &plain->result));
    plain->place.offset = (MPI_Aint) offset;
    return are_arrays && (plain->origin || plain->result) &&
           vmi_ch4_arithmetic_find(update->op, element_of(update->target), &plain->arithmetic);
}

static void update_array_directly(const struct plain_update *plain)
{
    const struct vmi_ch4_place *place = &plain->place;
    char *target = vmi_ch4_window_address(place->win, place->rank, place->displacement);
    if (!target)
        return;
    atomic_bool *lock = vmi_ch4_begin_update(vmi_ch4_window_of(place->win), place->rank);
    vmi_ch4_arithmetic_apply(&plain->arithmetic, target + place->offset, plain->origin,
                             plain->result, place->size);
    vmi_ch4_end_update(lock);
    vmi_vc_count_direct(vmi_ch4_vc(place->win->comm_ptr, place->rank), place->size);
}

/* MPICH's operations take a plain array as their source. It is also safe from the result. */
static int copy_origin(struct elements origin, struct elements *array)
{
    MPI_Datatype element = element_of(origin);
    MPI_Aint extent, count = size_of(origin) / size_of((struct elements){NULL, 1, element});
    MPIR_Datatype_get_extent_macro(element, extent);
    *array = (struct elements){vmi_allocate((size_t) (count * extent)), count, element};
    return MPIR_Localcopy(origin.bytes, origin.count, origin.type, array->bytes, count, element);
}

static int update_directly(const struct update *update, MPIR_Win *win)
{
    struct elements origin = update->origin, result = update->result, target = update->target;
    int error = MPI_SUCCESS;
    target.bytes = vmi_ch4_window_address(win, update->rank, update->displacement);
    if (size_of(target) == 0 || !target.bytes)
        return error;
    bool copies = update->op != MPI_NO_OP &&
                  (!MPIR_DATATYPE_IS_PREDEFINED(origin.type) || origin.bytes == result.bytes);
    if (copies)
        error = copy_origin(update->origin, &origin);
    atomic_bool *lock = vmi_ch4_begin_update(vmi_ch4_window_of(win), update->rank);
    if (!error && update->fetches)
        error = MPIR_Localcopy(target.bytes, target.count, target.type, result.bytes, result.count,
                               result.type);
    if (!error && update->op != MPI_NO_OP)
        error = MPIR_Typerep_op(origin.bytes, origin.count, origin.type, target.bytes, target.count,
                                target.type, update->op, false, -1);
    vmi_ch4_end_update(lock);
    if (copies)
        free(origin.bytes);
    vmi_ch4_window_count(win, update->rank, target.count, target.type);
    return error;
}

/* A target applies ours as they come, but may put off those that MPICH's messages bring. */
static bool may_overtake(MPIR_Win *win, int rank)
{
    const MPIDIG_win_target_t *target = MPIDIG_win_target_find(win, rank);
    return MPIR_cc_get(MPIDIG_WIN(win, remote_acc_cmpl_cnts)) > 0 ||
           (target && MPIR_cc_get(target->remote_acc_cmpl_cnts) > 0);
}

static int update_by_message(const struct update *update, MPIR_Win *win, MPIR_Request **request)
{
    struct elements origin = update->origin, result = update->result, target = update->target;
    if (!update->fetches)
        return MPIDIG_do_accumulate(origin.bytes, origin.count, origin.type, update->rank,
                                    update->displacement, target.count, target.type, update->op,
                                    win, 0, request);
    return MPIDIG_do_get_accumulate(origin.bytes, origin.count, origin.type, result.bytes,
                                    result.count, result.type, update->rank, update->displacement,
                                    target.count, target.type, update->op, win, 0, request);
}

/* `request` is NULL for a call that gives none. */
static int start(struct update *update, MPIR_Win *win, MPIR_Request **request)
{
    if (update->op != MPI_NO_OP && size_of(update->origin) == 0)
        update->op = MPI_NO_OP;
    int error = check(update);
    if (!error)
        error = vmi_ch4_await_other_locks(vmi_ch4_window_of(win)->far, update->rank);
    if (!error)
        error = vmi_ch4_window_check_epoch(update->rank, win);
    if (error)
        return error;
    struct plain_update plain;
    bool has_plain_form = is_plain(update, win, &plain);
    if (!is_direct(win))
        return has_plain_form && !may_overtake(win, update->rank)
                   ? vmi_ch4_origin_update(&plain.place, &plain.arithmetic, plain.origin,
                                           plain.result, request)
                   : update_by_message(update, win, request);
    if (has_plain_form)
        update_array_directly(&plain);
    else
        error = update_directly(update, win);
    return request ? vmi_ch4_window_finished(error, request) : error;
}

int vmi_ch4_raccumulate(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                        int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                        MPI_Datatype target_type, MPI_Op op, MPIR_Win *win, MPIR_Request **request)
{
    struct update update = {.origin = {(void *) origin, origin_count, origin_type},
                            .target = {NULL, target_count, target_type},
                            .rank = target_rank,
                            .displacement = displacement,
                            .op = op};
    return start(&update, win, request);
}

int vmi_ch4_accumulate(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                       int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                       MPI_Datatype target_type, MPI_Op op, MPIR_Win *win)
{
    return vmi_ch4_raccumulate(origin, origin_count, origin_type, target_rank, displacement,
                               target_count, target_type, op, win, NULL);
}

int vmi_ch4_rget_accumulate(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                            void *result, MPI_Aint result_count, MPI_Datatype result_type,
                            int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                            MPI_Datatype target_type, MPI_Op op, MPIR_Win *win,
                            MPIR_Request **request)
{
    struct update update = {.origin = {(void *) origin, origin_count, origin_type},
                            .result = {result, result_count, result_type},
                            .target = {NULL, target_count, target_type},
                            .rank = target_rank,
                            .displacement = displacement,
                            .op = op,
                            .fetches = true};
    return start(&update, win, request);
}

int vmi_ch4_get_accumulate(const void *origin, MPI_Aint origin_count, MPI_Datatype origin_type,
                           void *result, MPI_Aint result_count, MPI_Datatype result_type,
                           int target_rank, MPI_Aint displacement, MPI_Aint target_count,
                           MPI_Datatype target_type, MPI_Op op, MPIR_Win *win)
{
    return vmi_ch4_rget_accumulate(origin, origin_count, origin_type, result, result_count,
                                   result_type, target_rank, displacement, target_count,
                                   target_type, op, win, NULL);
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
    int error = vmi_ch4_await_other_locks(vmi_ch4_window_of(win)->far, target_rank);
    if (!error)
        error = vmi_ch4_window_check_epoch(target_rank, win);
    if (error)
        return error;
    /* MPI allows only predefined integers, logicals and bytes. */
    size_t size = (size_t) MPIR_Datatype_get_basic_size(type);
    if (!is_direct(win))
        return may_overtake(win, target_rank)
                   ? MPIDIG_mpi_compare_and_swap(origin, compared, result, type, target_rank,
                                                 displacement, win)
                   : vmi_ch4_origin_swap(
                         &(struct vmi_ch4_place){win, target_rank, displacement, 0, size}, origin,
                         compared, result);
    char *target = vmi_ch4_window_address(win, target_rank, displacement);
    if (!target)
        return MPI_SUCCESS;
    atomic_bool *lock = vmi_ch4_begin_update(vmi_ch4_window_of(win), target_rank);
    vmi_ch4_swap_if_equal(target, origin, compared, result, size);
    vmi_ch4_end_update(lock);
    vmi_ch4_window_count(win, target_rank, 1, type);
    return MPI_SUCCESS;
}
