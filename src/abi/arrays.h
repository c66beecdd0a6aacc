/* Room for the native copy of an array, and the lengths that a call's arguments only imply.
 * A copy lasts for one call: the library has read it by then, even for a persistent request. */
#ifndef VMI_ABI_ARRAYS_H
#define VMI_ABI_ARRAYS_H

#include "abi/handles.h"
#include "util/memory.h"

#include <stdbool.h>
#include <stdlib.h>

/* Elements that fit on the stack. */
enum { VMI_ABI_ARRAY_ROOM = 128 };

static inline void *vmi_abi_reserve(MPI_Count length, size_t element_size, void *room)
{
    return length <= VMI_ABI_ARRAY_ROOM ? room
                                        : vmi_reallocate(NULL, (size_t) length, element_size);
}

static inline void vmi_abi_release(void *array, const void *room)
{
    if (array != room)
        free(array);
}

/* These give 0 or false for a null or unsuitable communicator, which the call itself reports. */
int vmi_abi_count_peers(vmi_abi_handle comm);
int vmi_abi_count_sent_blocks(const void *send_buffer, vmi_abi_handle comm);
int vmi_abi_count_sources(vmi_abi_handle comm);
int vmi_abi_count_destinations(vmi_abi_handle comm);
bool vmi_abi_is_root(int root, vmi_abi_handle comm);

#endif
