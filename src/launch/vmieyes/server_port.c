/* Finds the PMIx server a port of -port-range. PMIx takes one number and binds it itself, so the
 * daemons of a host keep out of each other's way with a lock for each port. */
#include "launch/vmieyes/daemon.h"

#include "net/socket.h"

#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

static uint16_t claimed_port;

/* An abstract socket's name, like a port, belongs to the network namespace and goes with its
 * process. -1 if another has it. */
static int lock_port(unsigned port)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "vmieyes-port-%u", port);
    int lock = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (lock >= 0 && bind(lock, (struct sockaddr *) &name, sizeof name) != 0) {
        close(lock);
        return -1;
    }
    return lock;
}

vmi_status server_claim_port(struct vmi_launch_ports ports, int *port, struct vmi_error *error)
{
    /* From the top, since all other listeners count upward. */
    for (*port = ports.high; *port >= ports.low; --*port) {
        int lock = *port == ports.forwarded ? -1 : lock_port((unsigned) *port);
        if (lock < 0)
            continue;
        const struct vmi_listen_rules rules = {
            .port_low = (uint16_t) *port, .port_high = (uint16_t) *port, .loopback_only = true};
        struct vmi_listener trial;
        vmi_status status = vmi_socket_listen(&rules, &trial, error);
        if (status == VMI_OK) {
            close(trial.descriptor);
            claimed_port = (uint16_t) *port;
            return VMI_OK;
        }
        close(lock);
        if (status != VMI_BUSY)
            return status;
    }
    return vmi_fail(error, VMI_BUSY, "every port of -port-range %u:%u is in use", ports.low,
                    ports.high);
}

uint16_t server_claimed_port(void)
{
    return claimed_port;
}
