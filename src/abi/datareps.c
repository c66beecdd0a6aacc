/* Data representations and their callbacks. One that is registered lasts as long as the process. */
#include "abi/entry.h"
#include "abi/handles.h"
#include "abi/values.h"
#include "util/memory.h"

#include <stdlib.h>

typedef int extent_function(vmi_abi_handle datatype, MPI_Aint *extent, void *state);

/* The same for both widths of count. */
#define REGISTRATION(name, count_type)                                                             \
    typedef int name##_conversion(void *buffer, vmi_abi_handle datatype, count_type count,         \
                                  void *file_buffer, MPI_Offset position, void *state);            \
    struct name {                                                                                  \
        name##_conversion *read, *write;                                                           \
        extent_function *extent;                                                                   \
        void *state;                                                                               \
    };                                                                                             \
    CONVERSION(name, count_type, read)                                                             \
    CONVERSION(name, count_type, write)                                                            \
    static int name##_extent(MPI_Datatype datatype, MPI_Aint *extent, void *state)                 \
    {                                                                                              \
        const struct name *own = state;                                                            \
        return vmi_abi_error_in(own->extent(vmi_abi_datatype_out(datatype), extent, own->state));  \
    }                                                                                              \
    VMI_ABI_FUNCTION(int, name,                                                                    \
                     (const char *datarep, name##_conversion *read, name##_conversion *write,      \
                      extent_function *extent, void *state))                                       \
    {                                                                                              \
        struct name wanted = {read, write, extent, state};                                         \
        void *own = vmi_duplicate(&wanted, sizeof wanted);                                         \
        int error = MPI_##name(datarep, read ? name##_read : NULL, write ? name##_write : NULL,    \
                               extent ? name##_extent : NULL, own);                                \
        if (error)                                                                                 \
            free(own);                                                                             \
        return vmi_abi_error_out(error);                                                           \
    }

#define CONVERSION(name, count_type, way)                                                          \
    static int name##_##way(void *buffer, MPI_Datatype datatype, count_type count,                 \
                            void *file_buffer, MPI_Offset position, void *state)                   \
    {                                                                                              \
        const struct name *own = state;                                                            \
        return vmi_abi_error_in(own->way(buffer, vmi_abi_datatype_out(datatype), count,            \
                                         file_buffer, position, own->state));                      \
    }

REGISTRATION(Register_datarep, int)
REGISTRATION(Register_datarep_c, MPI_Count)
