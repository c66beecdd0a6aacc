/* Whether an endpoint carries anything. UCP makes one from the addresses alone, even where the
 * switches pass no RoCE. Each end sends an empty frame and waits for the other's, so neither needs
 * the other's worker to run after that end is sure. */
#include "netmod/device/ucx/ucx.h"

#include "util/clock.h"

#include <unistd.h>

#define PATIENCE (3 * VMI_SECOND)

enum {
    /* Each worker runs once a turn, so on a crowded host the time alone proves little. */
    LEAST_TURNS = 200,
    PAUSE_MICROSECONDS = 100,
};

vmi_status vmi_ucx_probe(struct vmi_ucx_endpoint *endpoint, struct vmi_error *error)
{
    struct vmi_ucx *ucx = endpoint->device;
    if (!vmi_ucx_is_remote(endpoint))
        return VMI_OK;
    bool *is_silent = &ucx->silent_hosts[ucx->roster->host_of_rank[endpoint->peer]];
    if (endpoint->probe_turns++ == 0 && !*is_silent && !endpoint->ended) {
        endpoint->probe_deadline = vmi_clock_now() + PATIENCE;
        vmi_ucx_transmit(endpoint, VMI_UCX_CREDITS, (struct vmi_head){0, 0}, NULL, 0);
    }
    bool has_heard = endpoint->next_delivered > 0 || !vmi_list_is_empty(&endpoint->held);
    if (endpoint->probe_deadline && !endpoint->ended && has_heard && endpoint->waiting_sends == 0) {
        endpoint->probe_turns = 0;
        vmi_device_advance_soon(&ucx->device); /* a transport may still hold our frame */
        return VMI_OK;
    }
    if (!endpoint->probe_deadline || endpoint->ended ||
        (endpoint->probe_turns > LEAST_TURNS && vmi_clock_now() > endpoint->probe_deadline)) {
        *is_silent = true;
        return vmi_fail(error, VMI_FAILED, "UCX gets no answer from the host of rank %u on %s",
                        endpoint->peer, endpoint->transports);
    }
    usleep(PAUSE_MICROSECONDS);
    return VMI_PENDING;
}
