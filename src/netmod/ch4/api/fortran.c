/* What MPICH 5's libmpifort exports, and MPICH 4.2.1's does not.
 *
 * One function serves mpif.h and both modules. A handle of mpi_f08 holds just the integer, an
 * ierror that was left out is a null pointer, and gfortran's .TRUE. is 1. */
#include <mpi.h>

#include "netmod/ch4/api/mpi5_proto.h"

#include <stddef.h>

/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-reserved-identifier) */
#define ALIAS(target, name)                                                                        \
    extern __typeof__(target) name __attribute__((weak, alias(#target), visibility("default")))

/* Each spelling that a Fortran compiler may give the name. */
#define SPELLINGS(function, lower, upper)                                                          \
    ALIAS(function, lower);                                                                        \
    ALIAS(function, lower##_);                                                                     \
    ALIAS(function, lower##__);                                                                    \
    ALIAS(function, upper)

#define ENTRIES(function, prefix, upper)                                                           \
    SPELLINGS(function, prefix##_##function, upper);                                               \
    SPELLINGS(function, p##prefix##_##function, P##upper);                                         \
    ALIAS(function, prefix##_##function##_f08_);                                                   \
    ALIAS(function, p##prefix##r_##function##_f08_)
/* NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier) */

static void give_error(MPI_Fint *ierror, int error)
{
    if (ierror)
        *ierror = error;
}

static void abi_get_version(MPI_Fint *major, MPI_Fint *minor, MPI_Fint *ierror)
{
    give_error(ierror, MPI_Abi_get_version(major, minor));
}
ENTRIES(abi_get_version, mpi, MPI_ABI_GET_VERSION);

static void abi_get_info(MPI_Fint *info, MPI_Fint *ierror)
{
    give_error(ierror, MPI_Abi_get_info(info));
}
ENTRIES(abi_get_info, mpi, MPI_ABI_GET_INFO);

static void abi_get_fortran_info(MPI_Fint *info, MPI_Fint *ierror)
{
    give_error(ierror, MPI_Abi_get_fortran_info(info));
}
ENTRIES(abi_get_fortran_info, mpi, MPI_ABI_GET_FORTRAN_INFO);

static void abi_set_fortran_info(const MPI_Fint *info, MPI_Fint *ierror)
{
    give_error(ierror, MPI_Abi_set_fortran_info(*info));
}
ENTRIES(abi_set_fortran_info, mpi, MPI_ABI_SET_FORTRAN_INFO);

static void abi_get_fortran_booleans(const MPI_Fint *size, void *logical_true, void *logical_false,
                                     MPI_Fint *is_set, MPI_Fint *ierror)
{
    give_error(ierror, MPI_Abi_get_fortran_booleans(*size, logical_true, logical_false, is_set));
}
ENTRIES(abi_get_fortran_booleans, mpi, MPI_ABI_GET_FORTRAN_BOOLEANS);

static void abi_set_fortran_booleans(const MPI_Fint *size, void *logical_true, void *logical_false,
                                     MPI_Fint *ierror)
{
    give_error(ierror, MPI_Abi_set_fortran_booleans(*size, logical_true, logical_false));
}
ENTRIES(abi_set_fortran_booleans, mpi, MPI_ABI_SET_FORTRAN_BOOLEANS);

static MPI_Fint request_is_complete(const MPI_Fint *request)
{
    return MPIX_Request_is_complete(*request);
}
ENTRIES(request_is_complete, mpix, MPIX_REQUEST_IS_COMPLETE);

/* NOLINTBEGIN(bugprone-reserved-identifier): gfortran's names for what is in a module */
static void status_c2f08(const MPI_Status *from, MPI_F08_status *to, MPI_Fint *ierror)
{
    give_error(ierror, PMPI_Status_c2f08(from, to));
}
ALIAS(status_c2f08, __mpi_f08_types_MOD_mpi_status_c2f08);
ALIAS(status_c2f08, __mpi_f08_types_MOD_pmpi_status_c2f08);

static void status_f082c(const MPI_F08_status *from, MPI_Status *to, MPI_Fint *ierror)
{
    give_error(ierror, PMPI_Status_f082c(from, to));
}
ALIAS(status_f082c, __mpi_f08_types_MOD_mpi_status_f082c);
ALIAS(status_f082c, __mpi_f08_types_MOD_pmpi_status_f082c);

/* A newer gfortran than Debian 12's puts its descriptions of C_PTR and C_FUNPTR in MPICH's module,
 * and programs that use the module look for them there. */
struct type_description {
    int hash;
    size_t size;
    const struct type_description *parent;
    void **default_value;
    void (*copy)(void *const *from, void **to);
    void (*finalize)(void), (*deallocate)(void);
};

static void copy_pointer(void *const *from, void **to)
{
    *to = *from;
}

#define DESCRIBE_POINTER(type)                                                                     \
    static void *type##_default;                                                                   \
    static struct type_description type##_description = {                                          \
        .size = sizeof(void *), .default_value = &type##_default, .copy = copy_pointer};           \
    ALIAS(copy_pointer, __mpi_c_interface_types_MOD___copy___iso_c_binding_##type);                \
    ALIAS(type##_default, __mpi_c_interface_types_MOD___def_init___iso_c_binding_##type);          \
    ALIAS(type##_description, __mpi_c_interface_types_MOD___vtab___iso_c_binding_##type)

DESCRIBE_POINTER(C_ptr);
DESCRIBE_POINTER(C_funptr);
/* NOLINTEND(bugprone-reserved-identifier) */
