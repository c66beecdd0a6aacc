#include "util/descriptors.h"

#include "util/base.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

void vmi_descriptors_visit_from(int first, void (*visit)(int descriptor, void *context),
                                void *context)
{
    int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    struct dirent64 entries[16];
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long offset = 0; offset < size;) {
            const struct dirent64 *entry = (void *) ((char *) entries + offset);
            int descriptor = (int) strtol(entry->d_name, NULL, 10);
            if (entry->d_name[0] != '.' && descriptor >= first && descriptor != folder)
                visit(descriptor, context);
            offset += entry->d_reclen;
        }
    }
    close(folder);
}

static void close_now(int descriptor, void *context VMI_UNUSED)
{
    close(descriptor);
}

void vmi_descriptors_close_from(int first)
{
    vmi_descriptors_visit_from(first, close_now, NULL);
}

static void close_on_exec(int descriptor, void *context VMI_UNUSED)
{
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
}

/* A daemon does this for every rank, and from Linux 5.11 one call is enough. */
void vmi_descriptors_close_on_exec_from(int first)
{
    enum { CLOSE_RANGE = 436, ON_EXEC = 4 }; /* the same on every processor */
    if (syscall(CLOSE_RANGE, first, ~0U, ON_EXEC) != 0)
        vmi_descriptors_visit_from(first, close_on_exec, NULL);
}
