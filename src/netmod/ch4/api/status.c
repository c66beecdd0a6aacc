/* The status of mpi_f08, for C. MPICH 4.2.1 keeps part of this in libmpifort, which a C program
 * does not link, and lacks the rest. */
#include "netmod/ch4/api/entry.h"

#define EXPORTED __attribute__((visibility("default")))

/* libmpifort and Fortran programs define these too, and the loader makes each one object. */
EXPORTED MPI_F08_status MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ[1];
EXPORTED MPI_F08_status *MPI_F08_STATUS_IGNORE = &MPIR_F08_MPI_STATUS_IGNORE_OBJ;
EXPORTED MPI_F08_status *MPI_F08_STATUSES_IGNORE = MPIR_F08_MPI_STATUSES_IGNORE_OBJ;

_Static_assert(sizeof(MPI_Status) == sizeof(MPI_F08_status) &&
                   sizeof(MPI_Status) == MPI_F_STATUS_SIZE * sizeof(MPI_Fint),
               "the three forms have one layout");

static bool is_status(const void *status)
{
    return status && status != MPI_STATUS_IGNORE && status != MPI_F_STATUS_IGNORE &&
           status != MPI_F_STATUSES_IGNORE && status != MPI_F08_STATUS_IGNORE &&
           status != MPI_F08_STATUSES_IGNORE;
}

static int convert(const char *function, const void *from, void *to)
{
    if (!is_status(from) || !is_status(to))
        return vmi_ch4_raise(function, MPI_ERR_ARG, "a status is null or MPI_STATUS_IGNORE");
    memmove(to, from, sizeof(MPI_Status));
    return MPI_SUCCESS;
}

int PMPI_Status_c2f08(const MPI_Status *c_status, MPI_F08_status *f08_status)
{
    return convert(__func__, c_status, f08_status);
}
VMI_CH4_PROFILED(MPI_Status_c2f08);

int PMPI_Status_f082c(const MPI_F08_status *f08_status, MPI_Status *c_status)
{
    return convert(__func__, f08_status, c_status);
}
VMI_CH4_PROFILED(MPI_Status_f082c);

int PMPI_Status_f2f08(const MPI_Fint *f_status, MPI_F08_status *f08_status)
{
    return convert(__func__, f_status, f08_status);
}
VMI_CH4_PROFILED(MPI_Status_f2f08);

int PMPI_Status_f082f(const MPI_F08_status *f08_status, MPI_Fint *f_status)
{
    return convert(__func__, f08_status, f_status);
}
VMI_CH4_PROFILED(MPI_Status_f082f);
