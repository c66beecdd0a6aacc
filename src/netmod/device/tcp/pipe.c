#include "netmod/device/tcp/pipe.h"

#include "netmod/device/frame.h"
#include "util/base.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/uio.h>
#include <unistd.h>

/* Room for the largest body, however it is aligned, behind a full outbox. */
enum { PIPE_SIZE = 2 * VMI_LARGEST_ZERO_COPY_BODY };

void vmi_tcp_pipe_close(struct vmi_tcp_pipe *pipe)
{
    if (pipe->is_open) {
        close(pipe->ends[0]);
        close(pipe->ends[1]);
    }
    *pipe = (struct vmi_tcp_pipe){.is_unusable = pipe->is_unusable};
}

bool vmi_tcp_pipe_is_ready(struct vmi_tcp_pipe *pipe)
{
    if (!pipe->is_open && !pipe->is_unusable) {
        pipe->is_open = pipe2(pipe->ends, O_NONBLOCK | O_CLOEXEC) == 0;
        pipe->is_unusable = !pipe->is_open || fcntl(pipe->ends[0], F_SETPIPE_SZ, PIPE_SIZE) < 0;
    }
    return !pipe->is_unusable && pipe->held == 0;
}

static size_t record_taken(struct vmi_tcp_pipe *pipe, ssize_t result)
{
    /* Some containers forbid vmsplice, and it cannot take a device's memory. */
    pipe->is_unusable |= result < 0 && errno != EAGAIN;
    size_t taken = (size_t) VMI_MAX(result, 0);
    pipe->held += taken;
    return taken;
}

size_t vmi_tcp_pipe_copy(struct vmi_tcp_pipe *pipe, const void *bytes, size_t size)
{
    return record_taken(pipe, write(pipe->ends[1], bytes, size));
}

size_t vmi_tcp_pipe_splice(struct vmi_tcp_pipe *pipe, const void *bytes, size_t size)
{
    const struct iovec part = {(void *) bytes, size};
    return record_taken(pipe, vmsplice(pipe->ends[1], &part, 1, SPLICE_F_NONBLOCK));
}

/* splice has no MSG_NOSIGNAL, and can raise SIGPIPE even when it has moved some bytes. */
ssize_t vmi_tcp_pipe_drain(struct vmi_tcp_pipe *pipe, int socket, bool more_follows)
{
    sigset_t broken_pipe, before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    ssize_t result = splice(pipe->ends[0], NULL, socket, NULL, pipe->held,
                            SPLICE_F_NONBLOCK | (more_follows ? SPLICE_F_MORE : 0));
    int cause = errno;
    pipe->held -= (size_t) VMI_MAX(result, 0);
    if (pipe->held > 0)
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return result;
}
