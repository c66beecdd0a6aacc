#include "netmod/ch4/coll/reducer.h"

#include "coll/kernels.h"
#include "util/memory.h"

static enum vmi_arithmetic arithmetic_of(MPI_Op op)
{
    switch (op) {
    case MPI_SUM:
        return VMI_SUM;
    case MPI_PROD:
        return VMI_PRODUCT;
    case MPI_MIN:
        return VMI_MINIMUM;
    case MPI_MAX:
        return VMI_MAXIMUM;
    case MPI_BAND:
        return VMI_BITWISE_AND;
    case MPI_BOR:
        return VMI_BITWISE_OR;
    case MPI_BXOR:
        return VMI_BITWISE_XOR;
    default:
        return VMI_ARITHMETICS;
    }
}

static enum vmi_number integer_of(enum vmi_number narrowest, MPI_Datatype datatype)
{
    return narrowest + __builtin_ctz(MPIR_Datatype_get_basic_size(datatype));
}

static enum vmi_number real_of(MPI_Aint size)
{
    return size == sizeof(float) ? VMI_FLOAT : size == sizeof(double) ? VMI_DOUBLE : VMI_NUMBERS;
}

static enum vmi_number number_of(MPI_Datatype datatype, MPI_Op op)
{
    switch (datatype) {
    case MPI_CHAR: /* not a number to MPI, but one to MPICH */
        return CHAR_MIN < 0 ? VMI_INT8 : VMI_UINT8;
    case MPI_SIGNED_CHAR:
    case MPI_SHORT:
    case MPI_INT:
    case MPI_LONG:
    case MPI_LONG_LONG:
    case MPI_INT8_T:
    case MPI_INT16_T:
    case MPI_INT32_T:
    case MPI_INT64_T:
    case MPI_AINT:
    case MPI_OFFSET:
    case MPI_COUNT:
    case MPI_INTEGER:
    case MPI_INTEGER4:
    case MPI_INTEGER8:
        return integer_of(VMI_INT8, datatype);
    case MPI_BYTE:
    case MPI_UNSIGNED_CHAR:
    case MPI_UNSIGNED_SHORT:
    case MPI_UNSIGNED:
    case MPI_UNSIGNED_LONG:
    case MPI_UNSIGNED_LONG_LONG:
    case MPI_UINT8_T:
    case MPI_UINT16_T:
    case MPI_UINT32_T:
    case MPI_UINT64_T:
        return integer_of(VMI_UINT8, datatype);
    case MPI_FLOAT:
    case MPI_DOUBLE:
    case MPI_REAL:
    case MPI_REAL4:
    case MPI_REAL8:
    case MPI_DOUBLE_PRECISION:
        return real_of(MPIR_Datatype_get_basic_size(datatype));
    case MPI_C_FLOAT_COMPLEX:
    case MPI_C_DOUBLE_COMPLEX:
    case MPI_COMPLEX:
    case MPI_DOUBLE_COMPLEX:
        return op == MPI_SUM ? real_of(MPIR_Datatype_get_basic_size(datatype) / 2) : VMI_NUMBERS;
    default:
        return VMI_NUMBERS;
    }
}

const struct vmi_reducer *vmi_ch4_kernel(MPI_Op op, MPI_Datatype datatype)
{
    enum vmi_arithmetic arithmetic = arithmetic_of(op);
    enum vmi_number number = number_of(datatype, op);
    return arithmetic < VMI_ARITHMETICS && number < VMI_NUMBERS ? vmi_kernel(arithmetic, number)
                                                                : NULL;
}

struct shape {
    MPI_Aint size, extent, true_lb, true_extent;
};

static struct shape shape_of(MPI_Datatype datatype)
{
    struct shape shape;
    MPIR_Datatype_get_size_macro(datatype, shape.size);
    MPIR_Datatype_get_extent_macro(datatype, shape.extent);
    MPIR_Type_get_true_extent_impl(datatype, &shape.true_lb, &shape.true_extent);
    return shape;
}

void *vmi_ch4_allocate_operand(MPI_Aint count, MPI_Datatype datatype, void **address)
{
    struct shape shape = shape_of(datatype);
    MPI_Aint stride = labs(shape.extent), reach = (count - 1) * stride;
    /* An operation may assign whole structures, with their padding. */
    MPI_Aint margin = VMI_ROUND_UP(stride, VMI_CACHE_LINE) + VMI_CACHE_LINE;
    MPI_Aint room = VMI_ROUND_UP(reach + shape.true_extent, VMI_CACHE_LINE) + 2 * margin;
    MPI_Aint lowest = shape.true_lb - (shape.extent < 0 ? reach : 0);
    char *memory = vmi_allocate((size_t) room);
    *address = MPIR_get_contig_ptr(memory, margin - (lowest - lowest % VMI_CACHE_LINE));
    return memory;
}

static void call_op(struct vmi_ch4_reducer *reducer, const void *left, void *right_and_result,
                    MPI_Aint count)
{
    int error = MPIR_Reduce_local(left, right_and_result, count, reducer->datatype, reducer->op);
    reducer->error = reducer->error ? reducer->error : error;
}

/* The operation expects elements laid out as the datatype says. */
static void apply_unpacked(const struct vmi_reducer *base, const void *left, const void *right,
                           void *target, uint64_t length)
{
    struct vmi_ch4_reducer *reducer = VMI_CONTAINER_OF(base, struct vmi_ch4_reducer, base);
    MPI_Aint size = (MPI_Aint) length, count = size / shape_of(reducer->datatype).size;
    void *first, *first_memory = vmi_ch4_allocate_operand(count, reducer->datatype, &first);
    void *second, *second_memory = vmi_ch4_allocate_operand(count, reducer->datatype, &second);

    vmi_ch4_unpack(left, size, first, count, reducer->datatype, 0);
    vmi_ch4_unpack(right, size, second, count, reducer->datatype, 0);
    call_op(reducer, first, second, count);
    vmi_ch4_pack(second, count, reducer->datatype, 0, target, size);
    free(first_memory);
    free(second_memory);
}

/* For a datatype whose packed form is its layout. */
static void apply_packed(const struct vmi_reducer *base, const void *left, const void *right,
                         void *target, uint64_t length)
{
    struct vmi_ch4_reducer *reducer = VMI_CONTAINER_OF(base, struct vmi_ch4_reducer, base);
    struct shape shape = shape_of(reducer->datatype);
    void *copy = target == left ? vmi_duplicate(left, length) : NULL;
    if (target != right)
        memcpy(target, right, length);
    call_op(reducer, MPIR_get_contig_ptr(copy ? copy : left, -shape.true_lb),
            MPIR_get_contig_ptr(target, -shape.true_lb), (MPI_Aint) length / shape.size);
    free(copy);
}

void vmi_ch4_reducer_open(struct vmi_ch4_reducer *reducer, MPI_Op op, MPI_Datatype datatype)
{
    int is_contiguous;
    MPIR_Datatype_is_contig(datatype, &is_contiguous);
    *reducer = (struct vmi_ch4_reducer){
        {is_contiguous ? apply_packed : apply_unpacked}, datatype, op, MPI_SUCCESS};
    MPIR_Datatype_add_ref_if_not_builtin(datatype);
    MPIR_Op_add_ref_if_not_builtin(op);
}

void vmi_ch4_reducer_close(struct vmi_ch4_reducer *reducer)
{
    MPIR_Datatype_release_if_not_builtin(reducer->datatype);
    MPIR_Op_release_if_not_builtin(reducer->op);
}
