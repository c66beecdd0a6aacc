/* The internals of ROMIO, MPICH's MPI-IO, and what we keep beside one of its files. */
#ifndef VMI_NETMOD_CH4_IO_ROMIO_H
#define VMI_NETMOD_CH4_IO_ROMIO_H

#include "netmod/ch4/coll/progress_thread.h"
#include "netmod/ch4/io/call.h"

#include <src/mpi/romio/adio/include/adio.h>

/* Declares a function of ROMIO's under another name, and one of ours that its callers reach
 * instead. IO_LINK_FLAGS names each such function to the linker. */
/* NOLINTBEGIN(bugprone-macro-parentheses): these are declarators */
#define VMI_WRAP(function, original, replacement)                                                  \
    __typeof__(function) original __asm__("__real_" #function);                                    \
    __attribute__((used)) __typeof__(function) replacement __asm__("__wrap_" #function)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Every rank has one for a file that any rank forwards. Other files have none. */
struct vmi_file {
    struct vmi_file_address server;
    struct vmi_served_file *served; /* at rank 0 */
    bool is_direct;                 /* this rank's host has the file */
    bool has_locks;                 /* its file system does */
    struct vmi_file_team *team;     /* NULL until the open has succeeded at every rank */
};

static inline struct vmi_file *vmi_file_of(ADIO_File romio)
{
    return romio->fs_ptr;
}

/* For a caller inside one of ROMIO's calls, which will give up ROMIO's lock if threads are then
 * allowed. */
static inline void vmi_file_require_progress_thread(void)
{
    bool had_locks = MPIR_ThreadInfo.isThreaded;
    vmi_ch4_progress_thread_require();
    if (!had_locks)
        MPIR_Ext_cs_enter();
}

/* Collective. Rank 0's error, or one of its class at the other ranks. */
static inline int vmi_file_error_of_rank_0(MPI_Comm comm, int error)
{
    int rank = 0;
    int error_class = MPI_SUCCESS;
    PMPI_Comm_rank(comm, &rank);
    if (rank == 0)
        PMPI_Error_class(error, &error_class);
    PMPI_Bcast(&error_class, 1, MPI_INT, 0, comm);
    if (rank == 0)
        return error;
    return error_class ? vmi_ch4_error(error_class, "at rank 0, whose file this is") : MPI_SUCCESS;
}

#endif
