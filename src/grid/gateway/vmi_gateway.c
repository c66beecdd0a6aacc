#include "grid/gateway/gateway.h"
#include "grid/messages.h"
#include "net/control/service.h"
#include "util/base.h"

static const struct vmi_option options[] = {
    {"listen", "ADDR:PORT", "Where to listen (default: every address, port 7779)",
     VMI_SERVICE_LISTEN},
    {"gateway-address", "HOST:PORT",
     "Where other sites reach the gateway; without -listen, it listens on PORT",
     VMI_SERVICE_OWN_OPTION},
    {"secret", "FILE", VMI_SERVICE_SECRET_HELP, VMI_SERVICE_SECRET},
    {"v", "", "Log refused connections", VMI_SERVICE_VERBOSE},
};

static const struct vmi_command command = {
    "vmi_gateway", "[options]",
    "Carries all that grid jobs send out of a site, for hosts that have no route out. Jobs name it "
    "with mpirun's -gateway.",
    options, VMI_COUNT_OF(options)};

static void take_address(struct vmi_service *service, const char *text,
                         struct vmi_ip_addresses *outside)
{
    struct vmi_host_port host_port;
    struct vmi_error error;
    if (vmi_service_host_port_parse("-gateway-address", text, VMI_GATEWAY_PORT, &host_port,
                                    &error) != VMI_OK ||
        vmi_gateway_find_outside(&host_port, outside, &error) != VMI_OK)
        vmi_usage_error(&command, "%s", error.text);
    if (!service->host_port_given)
        service->host_port.port = host_port.port;
}

int main(int argc, char **argv)
{
    struct vmi_service service = {&command, .host_port.port = VMI_GATEWAY_PORT};
    const char *address = NULL;
    struct vmi_ip_addresses outside;
    vmi_service_parse(&service, argc, argv, &address);
    if (address)
        take_address(&service, address, &outside);
    vmi_service_open(&service);
    struct vmi_gateway *gateway = vmi_gateway_start(service.base, &service.listener,
                                                    address ? &outside : NULL, &service.secrets);
    vmi_service_run(&service);
    vmi_gateway_free(gateway);
    vmi_service_close(&service);
    return 0;
}
