/* Copies of array sections, for calls that no datatype can serve: reductions, and collectives with
 * a block for each rank. A copy lives as long as its call, or its request. */
#include "netmod/ch4/fortran/section.h"

#include "util/memory.h"

#include <uthash.h>

struct vmi_section_copy {
    struct vmi_section section;
    char *bytes;
    /* What the bytes were, if MPI may write them. Only those that differ go back, since the program
     * may be using the part of the section that the counts leave out. */
    char *original;
    struct vmi_section_copy *next;
    MPI_Request request;
    UT_hash_handle hh;
};

/* The first copy of each request that has any. */
static struct vmi_section_copy *by_request;

/* Moves from one run to the next, and returns the distance. */
static MPI_Aint step(const struct vmi_section *section, MPI_Aint index[])
{
    MPI_Aint distance = 0;
    for (int i = 0; i < section->rank; i++) {
        if (++index[i] < section->dimension[i].extent)
            return distance + section->dimension[i].stride;
        distance -= (index[i] - 1) * section->dimension[i].stride;
        index[i] = 0;
    }
    return distance;
}

static void read_section(struct vmi_section_copy *copy)
{
    const struct vmi_section *section = &copy->section;
    MPI_Aint index[VMI_FORTRAN_MAX_RANK] = {0}, size = vmi_section_size(section);
    const char *run = section->base;
    for (MPI_Aint position = 0; position < size; position += section->run) {
        memcpy(copy->bytes + position, run, (size_t) section->run);
        run += step(section, index);
    }
    if (copy->original)
        memcpy(copy->original, copy->bytes, (size_t) size);
}

static void write_changes(struct vmi_section_copy *copy)
{
    const struct vmi_section *section = &copy->section;
    MPI_Aint index[VMI_FORTRAN_MAX_RANK] = {0}, size = vmi_section_size(section);
    char *run = section->base;
    for (MPI_Aint position = 0; position < size; position += section->run) {
        const char *bytes = copy->bytes + position;
        char *original = copy->original + position;
        for (MPI_Aint i = 0; i < section->run; i++)
            if (bytes[i] != original[i])
                run[i] = original[i] = bytes[i];
        run += step(section, index);
    }
}

static void write_back(struct vmi_section_copy *copies)
{
    for (; copies; copies = copies->next)
        if (copies->original)
            write_changes(copies);
}

static void free_copies(struct vmi_section_copy *copies)
{
    while (copies) {
        struct vmi_section_copy *next = copies->next;
        free(copies->bytes);
        free(copies->original);
        free(copies);
        copies = next;
    }
}

void *MPIR_Section_copy(const struct vmi_section *section, bool is_written,
                        struct vmi_section_copy **copies)
{
    size_t size = (size_t) vmi_section_size(section);
    struct vmi_section_copy *copy = vmi_allocate(sizeof *copy);
    *copy = (struct vmi_section_copy){.section = *section,
                                      .bytes = vmi_allocate(size),
                                      .original = is_written ? vmi_allocate(size) : NULL,
                                      .next = *copies};
    read_section(copy);
    *copies = copy;
    return copy->bytes;
}

void MPIR_Section_settle(struct vmi_section_copy *copies, MPI_Request request)
{
    /* Calls that finish at once all share one built-in request. */
    if (request == MPI_REQUEST_NULL || HANDLE_IS_BUILTIN(request)) {
        write_back(copies);
        free_copies(copies);
        return;
    }
    copies->request = request;
    vmi_ch4_lock();
    HASH_ADD_INT(by_request, request, copies, MPL_MEM_OTHER);
    vmi_ch4_unlock();
}

static struct vmi_section_copy *copies_of(MPI_Request request)
{
    struct vmi_section_copy *copies = NULL;
    if (by_request)
        HASH_FIND_INT(by_request, &request, copies);
    return copies;
}

void vmi_ch4_sections_start(MPI_Request request)
{
    for (struct vmi_section_copy *copy = copies_of(request); copy; copy = copy->next)
        read_section(copy);
}

void vmi_ch4_sections_complete(MPI_Request request)
{
    write_back(copies_of(request));
}

void vmi_ch4_sections_free(MPI_Request request)
{
    struct vmi_section_copy *copies = copies_of(request);
    if (copies) {
        HASH_DEL(by_request, copies);
        free_copies(copies);
    }
}
