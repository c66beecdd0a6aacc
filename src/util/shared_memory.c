#include "util/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static vmi_status map(int descriptor, size_t size, struct vmi_shared_memory *memory,
                      struct vmi_error *error)
{
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (base == MAP_FAILED)
        return vmi_fail(error, VMI_FAILED, "cannot map %zu bytes of shared memory: %s", size,
                        strerror(errno));
    /* A core dump would otherwise touch, and so allocate, every page. */
    madvise(base, size, MADV_DONTDUMP);
    *memory = (struct vmi_shared_memory){base, size, -1};
    return VMI_OK;
}

vmi_status vmi_shared_memory_create(size_t size, struct vmi_shared_memory *memory,
                                    struct vmi_shared_name *name, struct vmi_error *error)
{
    int descriptor = memfd_create("vmi", MFD_CLOEXEC);
    if (descriptor < 0)
        return vmi_fail(error, VMI_FAILED, "cannot make shared memory: %s", strerror(errno));
    struct stat file;
    if (ftruncate(descriptor, (off_t) size) != 0 || fstat(descriptor, &file) != 0) {
        vmi_error_set(error, "cannot make %zu bytes of shared memory: %s", size, strerror(errno));
        goto close_descriptor;
    }
    if (map(descriptor, size, memory, error) != VMI_OK)
        goto close_descriptor;
    memory->descriptor = descriptor;
    *name = (struct vmi_shared_name){(uint32_t) getpid(), (uint32_t) descriptor, file.st_ino};
    return VMI_OK;
close_descriptor:
    close(descriptor);
    return VMI_FAILED;
}

vmi_status vmi_shared_memory_attach(const struct vmi_shared_name *name,
                                    struct vmi_shared_memory *memory, struct vmi_error *error)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/fd/%u", name->process, name->descriptor);
    int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (descriptor < 0)
        return vmi_fail(error, errno == ENOENT ? VMI_NOT_FOUND : VMI_FAILED,
                        "cannot open shared memory at %s: %s", path, strerror(errno));
    struct stat file;
    vmi_status status = fstat(descriptor, &file) == 0 && file.st_ino == name->inode
                            ? map(descriptor, (size_t) file.st_size, memory, error)
                            : vmi_fail(error, VMI_FAILED, "%s is not the peer's memory", path);
    close(descriptor);
    return status;
}

void vmi_shared_memory_unname(struct vmi_shared_memory *memory)
{
    if (memory->descriptor >= 0)
        close(memory->descriptor);
    memory->descriptor = -1;
}

void vmi_shared_memory_close(struct vmi_shared_memory *memory)
{
    vmi_shared_memory_unname(memory);
    munmap(memory->base, memory->size);
    memory->base = NULL;
}
