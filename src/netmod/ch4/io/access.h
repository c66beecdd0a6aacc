/* One read or write of the application's, as places in the file and in memory. */
#ifndef VMI_NETMOD_CH4_IO_ACCESS_H
#define VMI_NETMOD_CH4_IO_ACCESS_H

#include "netmod/ch4/io/romio.h"

/* A place in the endless run of a datatype's blocks. */
struct vmi_block_cursor {
    const ADIOI_Flatlist_node *blocks; /* NULL: there is one block, with no end */
    MPI_Count index;
    uint64_t origin, extent; /* of the current item */
    uint64_t at, left;       /* in the current block */
};

static inline struct vmi_block_cursor vmi_block_cursor_endless(uint64_t start)
{
    return (struct vmi_block_cursor){.at = start, .left = UINT64_MAX};
}

struct vmi_file_access {
    struct vmi_block_cursor file, memory;
    uint64_t left;         /* bytes from the file's cursor on */
    struct vmi_piece span; /* covers all that it touches */
};

/* These take the arguments of ROMIO's operations, and move the rank's own file pointer if `from` is
 * ADIO_INDIVIDUAL. The first has its offset in bytes of the file, the second in the view's
 * elements. */
struct vmi_file_access vmi_file_access_contiguous(ADIO_File romio, const void *buffer,
                                                  MPI_Aint count, MPI_Datatype type, int from,
                                                  ADIO_Offset offset);
struct vmi_file_access vmi_file_access_in_view(ADIO_File romio, const void *buffer, MPI_Aint count,
                                               MPI_Datatype type, int from, ADIO_Offset offset);

/* The next piece of the file, of up to most bytes. */
struct vmi_piece vmi_file_access_take(struct vmi_file_access *access, uint64_t most);
/* These two continue at the memory's cursor. The first makes a message of the data. */
struct vmi_writer vmi_file_access_pack(struct vmi_file_access *access, size_t size);
void vmi_file_access_unpack(struct vmi_file_access *access, uint8_t *bytes, size_t size);

/* A read or a write with no pieces yet, which locks and sieves as the ranks with direct access
 * expect it to outside atomic mode. */
struct vmi_file_request vmi_file_request_for(ADIO_File romio, enum vmi_file_operation operation);

/* Gives ROMIO the outcome of a whole read or write. */
void vmi_file_report(ADIO_File romio, enum vmi_file_operation operation,
                     struct vmi_file_reply total, MPI_Status *status, int *error);

#endif
