#include "net/relay.h"

#include "net/relay_wire.h"
#include "util/clock.h"

enum { REACH_SECONDS = 3, ANSWER_SECONDS = 12 };

vmi_status vmi_relay_call(const struct vmi_roster *roster, uint32_t site,
                          const struct vmi_ip_addresses *listener, struct vmi_call **call,
                          struct vmi_error *error)
{
    struct vmi_reader blob = roster->gateway;
    struct vmi_relay_address gateway;
    vmi_relay_address_read(&blob, &gateway);
    if (blob.failed)
        return vmi_fail(error, VMI_UNSUPPORTED, "this site has no gateway");
    struct vmi_writer request = {0};
    vmi_write_u8(&request, VMI_RELAY_CONNECT);
    vmi_write_u32(&request, site);
    vmi_ip_addresses_write(&request, listener);
    struct vmi_call_plan plan = {
        .addresses = gateway.addresses,
        .reach_nanoseconds = REACH_SECONDS * VMI_SECOND,
        .pass = &gateway.pass,
        .request = vmi_reader_of(request.bytes, request.size),
        .answer_nanoseconds = ANSWER_SECONDS * VMI_SECOND,
    };
    vmi_status status = vmi_call_start(&plan, call, error);
    vmi_writer_free(&request);
    return status;
}

bool vmi_relay_is_likely_needed(const struct vmi_roster *roster, uint32_t site)
{
    struct vmi_reader blob = roster->gateway;
    struct vmi_relay_address gateway;
    vmi_relay_address_read(&blob, &gateway);
    return !blob.failed && site < blob.size && blob.bytes[site];
}
