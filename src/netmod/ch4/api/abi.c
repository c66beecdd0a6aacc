/* MPI_Abi_*: what the library was built with. All may be called before MPI_Init. */
#include "netmod/ch4/api/entry.h"

#include <mpii_fortlogical.h>

#define NULL_ARGUMENT "an argument is a null pointer"
#define ALREADY_SET "the library was built with its Fortran compiler's sizes and values"

struct named_type {
    const char *key;
    MPI_Datatype datatype;
};

static const struct named_type c_sizes[] = {
    {"mpi_aint_size", MPI_AINT},
    {"mpi_count_size", MPI_COUNT},
    {"mpi_offset_size", MPI_OFFSET},
};

static const struct named_type fortran_sizes[] = {
    {"mpi_logical_size", MPI_LOGICAL},
    {"mpi_integer_size", MPI_INTEGER},
    {"mpi_real_size", MPI_REAL},
    {"mpi_double_precision_size", MPI_DOUBLE_PRECISION},
};

static const struct named_type optional_types[] = {
    {"mpi_logical1_supported", MPI_LOGICAL1},
    {"mpi_logical2_supported", MPI_LOGICAL2},
    {"mpi_logical4_supported", MPI_LOGICAL4},
    {"mpi_logical8_supported", MPI_LOGICAL8},
    {"mpi_logical16_supported", MPI_LOGICAL16},
    {"mpi_integer1_supported", MPI_INTEGER1},
    {"mpi_integer2_supported", MPI_INTEGER2},
    {"mpi_integer4_supported", MPI_INTEGER4},
    {"mpi_integer8_supported", MPI_INTEGER8},
    {"mpi_integer16_supported", MPI_INTEGER16},
    {"mpi_real2_supported", MPI_REAL2},
    {"mpi_real4_supported", MPI_REAL4},
    {"mpi_real8_supported", MPI_REAL8},
    {"mpi_real16_supported", MPI_REAL16},
    {"mpi_complex4_supported", MPI_COMPLEX4},
    {"mpi_complex8_supported", MPI_COMPLEX8},
    {"mpi_complex16_supported", MPI_COMPLEX16},
    {"mpi_complex32_supported", MPI_COMPLEX32},
    {"mpi_double_complex_supported", MPI_DOUBLE_COMPLEX},
};

int PMPI_Abi_get_version(int *abi_major, int *abi_minor)
{
    if (!abi_major || !abi_minor)
        return vmi_ch4_raise(__func__, MPI_ERR_ARG, NULL_ARGUMENT);
    *abi_major = *abi_minor = -1;
    return MPI_SUCCESS;
}
VMI_CH4_PROFILED(MPI_Abi_get_version);

static int create_with_sizes(const struct named_type *types, size_t count, MPI_Info *info)
{
    int error = PMPI_Info_create(info);
    for (size_t i = 0; i < count && !error; i++) {
        char size[8];
        snprintf(size, sizeof size, "%d", (int) MPIR_Datatype_get_basic_size(types[i].datatype));
        error = PMPI_Info_set(*info, types[i].key, size);
    }
    return error;
}

int PMPI_Abi_get_info(MPI_Info *info)
{
    if (!info)
        return vmi_ch4_raise(__func__, MPI_ERR_ARG, NULL_ARGUMENT);
    return create_with_sizes(c_sizes, VMI_COUNT_OF(c_sizes), info);
}
VMI_CH4_PROFILED(MPI_Abi_get_info);

int PMPI_Abi_get_fortran_info(MPI_Info *info)
{
    if (!info)
        return vmi_ch4_raise(__func__, MPI_ERR_ARG, NULL_ARGUMENT);
    int error = create_with_sizes(fortran_sizes, VMI_COUNT_OF(fortran_sizes), info);
    for (size_t i = 0; i < VMI_COUNT_OF(optional_types) && !error; i++)
        error = PMPI_Info_set(*info, optional_types[i].key,
                              optional_types[i].datatype == MPI_DATATYPE_NULL ? "false" : "true");
    return error;
}
VMI_CH4_PROFILED(MPI_Abi_get_fortran_info);

/* False if no LOGICAL has this size. */
static bool store_logical(void *logical, int size, int value)
{
    switch (size) {
    case sizeof(int8_t):
        return memcpy(logical, &(int8_t){(int8_t) value}, sizeof(int8_t));
    case sizeof(int16_t):
        return memcpy(logical, &(int16_t){(int16_t) value}, sizeof(int16_t));
    case sizeof(int32_t):
        return memcpy(logical, &(int32_t){value}, sizeof(int32_t));
    case sizeof(int64_t):
        return memcpy(logical, &(int64_t){value}, sizeof(int64_t));
    case sizeof(__int128):
        return memcpy(logical, &(__int128){value}, sizeof(__int128));
    default:
        return false;
    }
}

int PMPI_Abi_get_fortran_booleans(int logical_size, void *logical_true, void *logical_false,
                                  int *is_set)
{
    if (!logical_true || !logical_false || !is_set)
        return vmi_ch4_raise(__func__, MPI_ERR_ARG, NULL_ARGUMENT);
    if (!store_logical(logical_true, logical_size, MPII_TO_FLOG(true)) ||
        !store_logical(logical_false, logical_size, MPII_TO_FLOG(false)))
        return vmi_ch4_raise(__func__, MPI_ERR_ARG, "a LOGICAL has 1, 2, 4, 8 or 16 bytes");
    *is_set = true;
    return MPI_SUCCESS;
}
VMI_CH4_PROFILED(MPI_Abi_get_fortran_booleans);

int PMPI_Abi_set_fortran_info(VMI_UNUSED MPI_Info info)
{
    return vmi_ch4_raise(__func__, MPI_ERR_ABI, ALREADY_SET);
}
VMI_CH4_PROFILED(MPI_Abi_set_fortran_info);

int PMPI_Abi_set_fortran_booleans(VMI_UNUSED int logical_size, VMI_UNUSED void *logical_true,
                                  VMI_UNUSED void *logical_false)
{
    return vmi_ch4_raise(__func__, MPI_ERR_ABI, ALREADY_SET);
}
VMI_CH4_PROFILED(MPI_Abi_set_fortran_booleans);
