/* PMIx listens on loopback, and reads each caller's greeting on its only thread with no time limit.
 * This hangs up on a caller that does not finish it, which would hold up every rank. */
#include "launch/vmieyes/daemon.h"

#include "net/address.h"
#include "util/memory.h"

#include <dirent.h>
#include <linux/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    DESCRIPTORS_AT_START = 256,
    /* Until it sends something, or for this long, the kernel keeps a caller from PMIx. */
    SILENCE_SECONDS = 3600,
    GREETING_SECONDS = 3,
};

struct laggard {
    uint64_t socket; /* the kernel's cookie */
    unsigned seconds;
};

static uint16_t server_port;
static struct laggard *laggards;
static size_t laggard_count;

static uint16_t port_of(int descriptor)
{
    struct vmi_ip_address own = {0};
    socklen_t size = sizeof own;
    getsockname(descriptor, &own.any, &size);
    bool is_ip = own.any.sa_family == AF_INET || own.any.sa_family == AF_INET6;
    return is_ip ? vmi_ip_address_port(&own) : 0;
}

/* A rank's greeting comes whole, and is answered as soon as it is read. 0 for any other socket. */
static uint64_t cookie_if_lagging(int descriptor)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    int unread = 0;
    if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) != 0 ||
        info.tcpi_data_segs_out > 0 || ioctl(descriptor, FIONREAD, &unread) != 0 || unread > 0 ||
        port_of(descriptor) != server_port)
        return 0;
    uint64_t cookie = 0;
    size = sizeof cookie;
    getsockopt(descriptor, SOL_SOCKET, SO_COOKIE, &cookie, &size);
    return cookie;
}

static unsigned seconds_of(uint64_t socket)
{
    for (size_t i = 0; i < laggard_count; i++)
        if (laggards[i].socket == socket)
            return laggards[i].seconds;
    return 0;
}

/* PMIx's thread may have closed the descriptor, and given its number to a rank. */
static void hang_up(int descriptor, uint64_t socket)
{
    int held = dup(descriptor);
    if (held < 0)
        return;
    if (cookie_if_lagging(held) == socket)
        shutdown(held, SHUT_RDWR);
    close(held);
}

static void on_second(VMI_UNUSED int unused, VMI_UNUSED short events, VMI_UNUSED void *context)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return;
    struct laggard *found = NULL;
    size_t count = 0;
    /* cppcheck-suppress readdirCalled ; the stream is this thread's own */
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        int descriptor = (int) strtol(entry->d_name, NULL, 10);
        uint64_t socket = cookie_if_lagging(descriptor);
        if (socket == 0)
            continue;
        found = vmi_reallocate(found, count + 1, sizeof *found);
        found[count] = (struct laggard){socket, seconds_of(socket) + 1};
        if (found[count++].seconds >= GREETING_SECONDS)
            hang_up(descriptor, socket);
    }
    closedir(descriptors);
    free(laggards);
    laggards = found;
    laggard_count = count;
}

void server_guard_start(void)
{
    for (int descriptor = 0; descriptor < DESCRIPTORS_AT_START && !server_port; descriptor++) {
        int listening = 0;
        socklen_t size = sizeof listening;
        if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) != 0 || !listening)
            continue;
        /* The sockets that it accepts inherit the second. */
        setsockopt(descriptor, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){SILENCE_SECONDS}, sizeof(int));
        setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        server_port = port_of(descriptor);
    }
    vmi_every(host->base, 1, on_second);
}
