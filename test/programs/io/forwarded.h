/* For a job whose sites each work in a folder of their own, inside one that they share. The last
 * rank is not at rank 0's site. */
#ifndef VMI_TEST_IO_FORWARDED_H
#define VMI_TEST_IO_FORWARDED_H

#include "io/calls.h"

enum { MIB = 1 << 20, NEW = MPI_MODE_CREATE | MPI_MODE_RDWR };

static inline bool is_last(void)
{
    return world_rank() == world_size() - 1;
}

static inline bool is_forwarded(MPI_File file)
{
    MPI_Info info;
    char type[MPI_MAX_INFO_VAL];
    int found = 0;
    MPI_File_get_info(file, &info);
    MPI_Info_get_string(info, "romio_filesystem_type", &(int){sizeof type}, type, &found);
    MPI_Info_free(&info);
    return found && strstr(type, "FORWARDED");
}

static inline MPI_File open_forwarded(const char *name, int mode, MPI_Info info)
{
    MPI_File file = open_file(MPI_COMM_WORLD, name, mode, info);
    CHECK(world_rank() > 0 || !is_forwarded(file));
    CHECK(!is_last() || is_forwarded(file));
    return file;
}

static inline void close_file(MPI_File file)
{
    CHECK(MPI_File_close(&file) == MPI_SUCCESS);
}

static inline int *make_numbers(int count, int first, int step)
{
    int *numbers = zeroed(count * sizeof(int));
    for (int i = 0; i < count; i++)
        numbers[i] = first + i * step;
    return numbers;
}

static inline void check_numbers(const int *numbers, int count, int first, int step)
{
    for (int i = 0; i < count; i++)
        CHECK(numbers[i] == first + i * step);
}

static inline void move_numbers(MPI_File file, enum way way, MPI_Offset offset, int *numbers,
                                int count, bool writes)
{
    CHECK(make_access((struct access){file, way, offset, numbers, count, MPI_INT}, writes) ==
          count * (MPI_Count) sizeof(int));
}

/* The file holds 0, 1, 2 and so on. Only rank 0 looks, since the others may be many. */
static inline void check_counts_up(const char *name, int count)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0) {
        FILE *stream = fopen(name, "rb");
        int found = 0;
        CHECK(stream);
        for (int number; fread(&number, sizeof number, 1, stream) == 1; found++)
            CHECK(number == found);
        CHECK(found == count);
        fclose(stream);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* So many ranks take turns, one number each. */
static inline void interleave(MPI_File file, int turn, int ranks)
{
    MPI_Datatype tile = make_tile(1, ranks, MPI_INT);
    set_view(file, turn * (MPI_Offset) sizeof(int), MPI_INT, tile, "native");
    MPI_Type_free(&tile);
}

static inline MPI_Offset size_of(MPI_File file)
{
    MPI_Offset size = -1;
    CHECK(MPI_File_get_size(file, &size) == MPI_SUCCESS);
    return size;
}

#endif
