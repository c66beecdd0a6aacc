/* Passing news on: to the other sites, to the gateway, and to mpirun. */
#include "grid/subjob/state.h"

#include "net/control/loop.h"

#include <stdarg.h>
#include <stdio.h>

void vmi_subjob_tell_sites(struct vmi_subjob *subjob, uint16_t type, const void *body, size_t size)
{
    for (uint32_t site = 0; site < subjob->site_count; site++)
        if (subjob->sites[site].channel)
            vmi_site_channel_send(subjob->sites[site].channel, type, body, size);
}

void vmi_subjob_tell_gateway_sites(struct vmi_subjob *subjob)
{
    struct vmi_writer body = {0};
    vmi_write_u32(&body, subjob->allocation.site);
    vmi_relay_pass_write(&body, &subjob->layout.relay);
    vmi_write_u32(&body, subjob->site_count);
    for (uint32_t site = 0; site < subjob->site_count; site++)
        vmi_relay_address_write(&body, &subjob->layout.gateways[site]);
    vmi_uplink_send(subjob->gateway.uplink, VMI_GATEWAY_SITES, &body);
}

void vmi_subjob_tell_gateway_route(struct vmi_subjob *subjob, uint32_t site)
{
    struct vmi_writer body = {0};
    vmi_write_u32(&body, site);
    vmi_write_u8(&body, subjob->sites[site].place);
    vmi_uplink_send(subjob->gateway.uplink, VMI_GATEWAY_ROUTE, &body);
}

void vmi_subjob_nudge(struct vmi_subjob *subjob)
{
    event_active(subjob->nudge, EV_TIMEOUT, 0);
}

static void record_failure(struct vmi_subjob *subjob, int exit_code, const char *reason)
{
    if (subjob->failed)
        return;
    subjob->failed = true;
    if (subjob->exit_code == 0)
        subjob->exit_code = exit_code;
    vmi_error_set(&subjob->failure, "%s", reason);
    /* Every site repeats it, since the one that failed may not reach them all. */
    struct vmi_writer outcome = vmi_outcome_write(exit_code, reason);
    vmi_subjob_tell_sites(subjob, VMI_SITE_ABORTED, outcome.bytes, outcome.size);
    vmi_writer_free(&outcome);
    event_del(subjob->secret_poll);
    event_del(subjob->waiting_notice);
    vmi_event_after(subjob->end_limit, VMI_FAREWELL_TIME);
    vmi_subjob_nudge(subjob);
}

void vmi_subjob_fail(struct vmi_subjob *subjob, const char *format, ...)
{
    struct vmi_error reason;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason.text, sizeof reason.text, format, arguments);
    va_end(arguments);
    record_failure(subjob, 1, reason.text);
}

void vmi_subjob_take_failure(struct vmi_subjob *subjob, struct vmi_reader *body)
{
    int exit_code = (int) vmi_read_u32(body);
    const char *reason = vmi_read_text(body);
    if (body->failed)
        vmi_subjob_fail(subjob, "the job failed, and the message that says why is malformed");
    else
        record_failure(subjob, exit_code, reason);
}

void vmi_subjob_abort(struct vmi_subjob *subjob, int exit_code, const char *reason)
{
    if (subjob->failed)
        return;
    struct vmi_error located;
    vmi_error_set(&located, "at site \"%s\", %s", subjob->join.site, reason);
    subjob->failure_reported = true;
    record_failure(subjob, exit_code, located.text);
}
