#include "util/shared/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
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
    *memory = (struct vmi_shared_memory){base, size, -1, getpid()};
    return VMI_OK;
}

static uint64_t own_pid_namespace(void)
{
    struct stat about;
    return stat("/proc/self/ns/pid", &about) == 0 ? about.st_ino : 0;
}

vmi_status vmi_shared_memory_create(size_t size, struct vmi_shared_memory *memory,
                                    struct vmi_shared_name *name, struct vmi_error *error)
{
    /* The kernel takes it for a file, and would send SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return vmi_fail(error, VMI_FAILED,
                        "cannot make %zu KiB of shared memory, as files are limited to %" PRIu64
                        " KiB. Raise \"ulimit -f\"",
                        size / 1024, (uint64_t) limit.rlim_cur / 1024);
    struct stat file;
    struct vmi_descriptor_ticket ticket;
    struct vmi_error cause;
    int descriptor = memfd_create("vmi", MFD_CLOEXEC);
    if (descriptor < 0)
        return vmi_fail(error, VMI_FAILED, "cannot make shared memory: %s",
                        vmi_cause_of(errno).text);
    if (ftruncate(descriptor, (off_t) size) != 0 || fstat(descriptor, &file) != 0) {
        vmi_error_set(error, "cannot make %zu bytes of shared memory: %s", size, strerror(errno));
        goto close_descriptor;
    }
    if (vmi_descriptor_offer(descriptor, &ticket, &cause) != VMI_OK) {
        vmi_error_set(error, "cannot offer shared memory to other ranks: %s", cause.text);
        goto close_descriptor;
    }
    if (map(descriptor, size, memory, error) != VMI_OK)
        goto withdraw;
    memory->descriptor = descriptor;
    *name =
        (struct vmi_shared_name){(uint32_t) getpid(), (uint32_t) descriptor, own_pid_namespace(),
                                 file.st_dev,         file.st_ino,           ticket};
    return VMI_OK;
withdraw:
    vmi_descriptor_withdraw(descriptor);
close_descriptor:
    close(descriptor);
    return VMI_FAILED;
}

/* This needs nothing of the creator, which may be stopped in a debugger. Nothing is opened for
 * writing until it has proved to be the memory. Returns -1 where the kernel does not allow it. */
static int open_through_proc(const struct vmi_shared_name *name)
{
    if (name->pid_namespace == 0 || name->pid_namespace != own_pid_namespace())
        return -1;
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/fd/%u", name->process, name->descriptor);
    int place = open(path, O_PATH | O_CLOEXEC);
    if (place < 0)
        return -1;
    struct stat file;
    bool is_it =
        fstat(place, &file) == 0 && file.st_dev == name->device && file.st_ino == name->inode;
    snprintf(path, sizeof path, "/proc/self/fd/%d", place);
    int descriptor = is_it ? open(path, O_RDWR | O_CLOEXEC) : -1;
    close(place);
    return descriptor;
}

vmi_status vmi_shared_memory_attach(const struct vmi_shared_name *name,
                                    struct vmi_shared_memory *memory, struct vmi_error *error)
{
    struct vmi_error cause;
    pid_t creator = (pid_t) name->process;
    int descriptor = open_through_proc(name);
    vmi_status status = descriptor >= 0
                            ? VMI_OK
                            : vmi_descriptor_fetch(&name->ticket, &descriptor, &creator, &cause);
    if (status != VMI_OK)
        return vmi_fail(error, status, "cannot get another process's shared memory: %s",
                        cause.text);
    status = map(descriptor, (size_t) lseek(descriptor, 0, SEEK_END), memory, error);
    if (status == VMI_OK)
        memory->creator = creator;
    close(descriptor);
    return status;
}

void vmi_shared_memory_unname(struct vmi_shared_memory *memory)
{
    if (memory->descriptor < 0)
        return;
    vmi_descriptor_withdraw(memory->descriptor);
    close(memory->descriptor);
    memory->descriptor = -1;
}

void vmi_shared_memory_close(struct vmi_shared_memory *memory)
{
    vmi_shared_memory_unname(memory);
    munmap(memory->base, memory->size);
    memory->base = NULL;
}
