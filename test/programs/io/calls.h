/* Each of MPI's fourteen ways to read or write a file, behind one function. */
#ifndef VMI_TEST_IO_CALLS_H
#define VMI_TEST_IO_CALLS_H

#include "datatype/cases.h"

#include <stdbool.h>

/* clang-format off */
enum way {
    AT, AT_NONBLOCKING, AT_ALL, AT_ALL_NONBLOCKING, AT_ALL_SPLIT,
    OWN, OWN_NONBLOCKING, OWN_ALL, OWN_ALL_NONBLOCKING, OWN_ALL_SPLIT,
    SHARED, SHARED_NONBLOCKING, ORDERED, ORDERED_SPLIT,
    WAY_COUNT
};
/* clang-format on */

struct access {
    MPI_File file;
    enum way way;
    MPI_Offset offset; /* only for the ways that take one */
    void *buffer;
    MPI_Count count;
    MPI_Datatype type;
};

#define START(verb, a, status, request)                                                            \
    switch ((a).way) {                                                                             \
    case AT:                                                                                       \
        return MPI_File_##verb##_at_c((a).file, (a).offset, DATA(a), status);                      \
    case AT_NONBLOCKING:                                                                           \
        return MPI_File_i##verb##_at_c((a).file, (a).offset, DATA(a), request);                    \
    case AT_ALL:                                                                                   \
        return MPI_File_##verb##_at_all_c((a).file, (a).offset, DATA(a), status);                  \
    case AT_ALL_NONBLOCKING:                                                                       \
        return MPI_File_i##verb##_at_all_c((a).file, (a).offset, DATA(a), request);                \
    case AT_ALL_SPLIT:                                                                             \
        return MPI_File_##verb##_at_all_begin_c((a).file, (a).offset, DATA(a));                    \
    case OWN:                                                                                      \
        return MPI_File_##verb##_c((a).file, DATA(a), status);                                     \
    case OWN_NONBLOCKING:                                                                          \
        return MPI_File_i##verb##_c((a).file, DATA(a), request);                                   \
    case OWN_ALL:                                                                                  \
        return MPI_File_##verb##_all_c((a).file, DATA(a), status);                                 \
    case OWN_ALL_NONBLOCKING:                                                                      \
        return MPI_File_i##verb##_all_c((a).file, DATA(a), request);                               \
    case OWN_ALL_SPLIT:                                                                            \
        return MPI_File_##verb##_all_begin_c((a).file, DATA(a));                                   \
    case SHARED:                                                                                   \
        return MPI_File_##verb##_shared_c((a).file, DATA(a), status);                              \
    case SHARED_NONBLOCKING:                                                                       \
        return MPI_File_i##verb##_shared_c((a).file, DATA(a), request);                            \
    case ORDERED:                                                                                  \
        return MPI_File_##verb##_ordered_c((a).file, DATA(a), status);                             \
    default:                                                                                       \
        return MPI_File_##verb##_ordered_begin_c((a).file, DATA(a));                               \
    }
#define DATA(a) (a).buffer, (a).count, (a).type

static inline int start_read(struct access access, MPI_Status *status, MPI_Request *request)
{
    START(read, access, status, request)
}

static inline int start_write(struct access access, MPI_Status *status, MPI_Request *request)
{
    START(write, access, status, request)
}

static inline int end_split(struct access access, bool writes, MPI_Status *status)
{
    MPI_File file = access.file;
    if (access.way == AT_ALL_SPLIT)
        return writes ? MPI_File_write_at_all_end(file, access.buffer, status)
                      : MPI_File_read_at_all_end(file, access.buffer, status);
    if (access.way == OWN_ALL_SPLIT)
        return writes ? MPI_File_write_all_end(file, access.buffer, status)
                      : MPI_File_read_all_end(file, access.buffer, status);
    if (access.way == ORDERED_SPLIT)
        return writes ? MPI_File_write_ordered_end(file, access.buffer, status)
                      : MPI_File_read_ordered_end(file, access.buffer, status);
    return MPI_SUCCESS;
}

/* Returns the first error. */
static inline int try_access(struct access access, bool writes, MPI_Status *status)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int error = (writes ? start_write : start_read)(access, status, &request);
    int end_error = request == MPI_REQUEST_NULL ? end_split(access, writes, status)
                                                : MPI_Wait(&request, status);
    return error != MPI_SUCCESS ? error : end_error;
}

/* Returns the bytes of memory that it moved. */
static inline MPI_Count make_access(struct access access, bool writes)
{
    MPI_Status status;
    MPI_Count bytes;
    CHECK(try_access(access, writes, &status) == MPI_SUCCESS);
    MPI_Get_count_c(&status, MPI_BYTE, &bytes);
    return bytes;
}

static inline MPI_File open_file(MPI_Comm comm, const char *name, int mode, MPI_Info info)
{
    MPI_File file;
    CHECK(MPI_File_open(comm, name, mode, info, &file) == MPI_SUCCESS);
    return file;
}

static inline MPI_File open_scratch(MPI_Comm comm, const char *name)
{
    return open_file(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                     MPI_INFO_NULL);
}

/* Also takes both file pointers back to the start. */
static inline void set_view(MPI_File file, MPI_Offset start, MPI_Datatype element,
                            MPI_Datatype tile, const char *representation)
{
    CHECK(MPI_File_set_view(file, start, element, tile, representation, MPI_INFO_NULL) ==
          MPI_SUCCESS);
}

/* One block of elements in each period. */
static inline MPI_Datatype make_tile(MPI_Count block, MPI_Count period, MPI_Datatype element)
{
    MPI_Datatype tile;
    MPI_Type_create_subarray_c(1, &period, &block, (MPI_Count[]){0}, MPI_ORDER_C, element, &tile);
    return committed(tile);
}

/* Rank 0 reads without MPI-IO, once all ranks have written, and gives them what it finds. Returns
 * the size of the file, up to most. */
static inline size_t read_plainly(const char *name, void *bytes, size_t most)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Count size = 0;
    if (world_rank() == 0) {
        FILE *stream = fopen(name, "rb");
        CHECK(stream);
        size = (MPI_Count) fread(bytes, 1, most, stream);
        fclose(stream);
    }
    MPI_Bcast(&size, 1, MPI_COUNT, 0, MPI_COMM_WORLD);
    MPI_Bcast_c(bytes, size, MPI_BYTE, 0, MPI_COMM_WORLD);
    return (size_t) size;
}

#endif
