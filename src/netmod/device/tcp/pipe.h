/* A pipe through which a socket gets the pages of a zero-copy body, instead of a copy. */
#ifndef VMI_NETMOD_DEVICE_TCP_PIPE_H
#define VMI_NETMOD_DEVICE_TCP_PIPE_H

#include <stdbool.h>
#include <sys/types.h>

/* Starts as zeros. */
struct vmi_tcp_pipe {
    int ends[2];
    bool is_open, is_unusable;
    size_t held;
};

/* Whether it is empty and works. Opens it on first use. */
bool vmi_tcp_pipe_is_ready(struct vmi_tcp_pipe *pipe);
/* Discards what it holds. It can be used again. */
void vmi_tcp_pipe_close(struct vmi_tcp_pipe *pipe);

/* Both return how many bytes the pipe took. Borrowed ones are read until the peer has them. */
size_t vmi_tcp_pipe_copy(struct vmi_tcp_pipe *pipe, const void *bytes, size_t size);
size_t vmi_tcp_pipe_splice(struct vmi_tcp_pipe *pipe, const void *bytes, size_t size);
/* Returns as send does. With more_follows, the end may wait for the socket's next write. */
ssize_t vmi_tcp_pipe_drain(struct vmi_tcp_pipe *pipe, int socket, bool more_follows);

#endif
