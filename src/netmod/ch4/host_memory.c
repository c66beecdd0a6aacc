#include "netmod/ch4/host_memory.h"

#include "util/list.h"
#include "util/memory.h"

#include <unistd.h>

/* What MPICH has asked for, mostly for windows. */
struct allocation {
    struct vmi_list node;
    struct vmi_shared_memory memory;
};

static struct vmi_list allocations = {&allocations, &allocations};

bool vmi_ch4_host_memory_open(MPIR_Comm *comm, size_t size, bool is_willing,
                              void (*prepare)(void *base, size_t size),
                              struct vmi_shared_memory *memory, struct vmi_error *error)
{
    struct vmi_shared_name name = {0}; /* with no process, rank 0 has made none */
    *memory = (struct vmi_shared_memory){0};
    error->text[0] = '\0';
    if (comm->rank == 0 && is_willing &&
        vmi_shared_memory_create(size, memory, &name, error) == VMI_OK && prepare)
        prepare(memory->base, size);
    MPIR_Bcast(&name, sizeof name, MPI_BYTE, 0, comm, MPIR_ERR_NONE);
    if (comm->rank != 0 && is_willing && name.process != 0)
        vmi_shared_memory_attach(&name, memory, error);
    int all_have_it = memory->base != NULL;
    MPIR_Allreduce(MPI_IN_PLACE, &all_have_it, 1, MPI_INT, MPI_MIN, comm, MPIR_ERR_NONE);
    if (all_have_it)
        vmi_shared_memory_unname(memory);
    else if (memory->base)
        vmi_shared_memory_close(memory);
    return all_have_it;
}

size_t MPIDU_shm_get_mapsize(size_t size, size_t *psz)
{
    if (*psz == 0)
        *psz = (size_t) sysconf(_SC_PAGESIZE);
    return VMI_ROUND_UP(size, *psz);
}

/* Only MPICH's own netmods gain from a window that has the same address at every rank. It takes
 * this refusal quietly, and calls the next function. */
int MPIDU_shm_alloc_symm_all(MPIR_Comm *comm_ptr VMI_UNUSED, size_t len VMI_UNUSED,
                             size_t offset VMI_UNUSED, void **ptr VMI_UNUSED)
{
    return MPI_ERR_OTHER;
}

int MPIDU_shm_alloc(MPIR_Comm *shm_comm_ptr, size_t len, void **ptr)
{
    struct allocation made;
    struct vmi_error error;
    if (!vmi_ch4_host_memory_open(shm_comm_ptr, len, true, NULL, &made.memory, &error))
        return vmi_ch4_error(MPI_ERR_NO_MEM,
                             error.text[0] ? error.text : "another rank has no shared memory");
    struct allocation *kept = vmi_duplicate(&made, sizeof made);
    vmi_list_append(&allocations, &kept->node);
    *ptr = made.memory.base;
    return MPI_SUCCESS;
}

int MPIDU_shm_free(void *ptr)
{
    vmi_list_for_each (node, &allocations) {
        struct allocation *allocation = VMI_CONTAINER_OF(node, struct allocation, node);
        if (allocation->memory.base == ptr) {
            vmi_list_remove(node);
            vmi_shared_memory_close(&allocation->memory);
            free(allocation);
            return MPI_SUCCESS;
        }
    }
    return vmi_ch4_error(MPI_ERR_INTERN, "that is no shared memory");
}
