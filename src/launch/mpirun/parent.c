/* An mpirun that MPI_Comm_spawn started, for a parent that has no mpirun of its own. */
#include "launch/mpirun/launcher.h"

#include "util/job/job_data.h"
#include "util/log.h"
#include "util/memory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static bool parent_waits, parent_listens;

const char *parent_adopt(void)
{
    const char *port = getenv(VMI_PARENT_PORT_VARIABLE);
    if (!port)
        return NULL;
    port = vmi_text_copy(port);
    unsetenv(VMI_PARENT_PORT_VARIABLE);
    parent_waits = fcntl(VMI_PARENT_DESCRIPTOR, F_SETFD, FD_CLOEXEC) == 0;
    return port;
}

void parent_release(void)
{
    if (!parent_waits)
        return;
    parent_waits = false;
    parent_listens = write(VMI_PARENT_DESCRIPTOR, "", 1) == 1;
    if (!parent_listens)
        fail(1, "the process that spawned this job has ended");
}

void parent_spare(void)
{
    if (parent_listens && write(VMI_PARENT_DESCRIPTOR, "", 1) != 1)
        vmi_log(VMI_LOG_DEBUG, "the process that spawned this job has ended first");
}
