#include "abi/values.h"

#define ASSERT_ROOM(name, value)                                                                   \
    _Static_assert(MPI_##name <= (value), "a program's buffer holds what the library puts there");
VMI_ABI_ROOM(ASSERT_ROOM)

_Static_assert(MPI_UNDEFINED == VMI_ABI_MPI_UNDEFINED && sizeof(MPI_Aint) == sizeof(intptr_t) &&
                   sizeof(MPI_Offset) == sizeof(int64_t) && sizeof(MPI_Count) == sizeof(int64_t),
               "these pass unconverted");

int vmi_abi_convert_error(int value, const int *from, const int *to, int count)
{
    return vmi_abi_convert(value, from, to, count);
}
