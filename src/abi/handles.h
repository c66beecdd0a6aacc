/* Handles: vmi_abi_comm_in gives the native one, vmi_abi_comm_out the standard one, and so on.
 *
 * A predefined handle is a small number in the standard ABI. Any other is the native handle itself,
 * which is never small, so nothing is allocated or remembered for it. */
#ifndef VMI_ABI_HANDLES_H
#define VMI_ABI_HANDLES_H

#include "abi/constants.h"

#include <mpi.h>
#include <stdint.h>

typedef uintptr_t vmi_abi_handle;

enum { VMI_ABI_PREDEFINED_HANDLES = 1024 };

/* Those that a table converts. */
/* clang-format off */
#define VMI_ABI_HANDLE_KINDS(X) \
    X(comm, COMM) X(datatype, DATATYPE) X(errhandler, ERRHANDLER) X(group, GROUP) X(info, INFO) \
    X(message, MESSAGE) X(op, OP) X(session, SESSION) X(win, WIN)
/* clang-format on */

/* A number that names nothing gives 0, which the native library refuses. */
extern const int vmi_abi_native_handles[VMI_ABI_PREDEFINED_HANDLES]
    __attribute__((visibility("hidden")));

#define VMI_ABI_RETURN_IF_NATIVE(name, value)                                                      \
    if (native == MPI_##name)                                                                      \
        return value;

#define VMI_ABI_HANDLE_CONVERSIONS(kind, LIST)                                                     \
    static inline int vmi_abi_##kind##_in(vmi_abi_handle handle)                                   \
    {                                                                                              \
        return handle < VMI_ABI_PREDEFINED_HANDLES ? vmi_abi_native_handles[handle]                \
                                                   : (int) handle;                                 \
    }                                                                                              \
    static inline vmi_abi_handle vmi_abi_##kind##_out(int native)                                  \
    {                                                                                              \
        VMI_ABI_##LIST(VMI_ABI_RETURN_IF_NATIVE) return (unsigned) native;                         \
    }
VMI_ABI_HANDLE_KINDS(VMI_ABI_HANDLE_CONVERSIONS)

/* Requests come in long arrays, and only the null one is predefined. */
static inline MPI_Request vmi_abi_request_in(vmi_abi_handle handle)
{
    return (int) handle == VMI_ABI_MPI_REQUEST_NULL ? MPI_REQUEST_NULL : (int) handle;
}

static inline vmi_abi_handle vmi_abi_request_out(MPI_Request native)
{
    return native == MPI_REQUEST_NULL ? VMI_ABI_MPI_REQUEST_NULL : (unsigned) native;
}

/* A file is natively a pointer. */
static inline MPI_File vmi_abi_file_in(vmi_abi_handle handle)
{
    return handle < VMI_ABI_PREDEFINED_HANDLES ? MPI_FILE_NULL : (MPI_File) handle;
}

static inline vmi_abi_handle vmi_abi_file_out(MPI_File native)
{
    return native == MPI_FILE_NULL ? VMI_ABI_MPI_FILE_NULL : (vmi_abi_handle) native;
}

#endif
