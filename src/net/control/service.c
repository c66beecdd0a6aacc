#include "net/control/service.h"

#include "util/log.h"
#include "util/memory.h"

#include <event2/event.h>
#include <stdlib.h>

void vmi_service_parse(struct vmi_service *service, int argc, char **argv, const char **own_values)
{
    const struct vmi_command *command = service->command;
    struct vmi_option_match match;
    struct vmi_error error;
    size_t secret_count = 0;
    int index = 1;
    vmi_log_start(command->name, VMI_LOG_ALWAYS);
    service->secret_files = vmi_allocate_zeroed((size_t) argc + 1, sizeof *service->secret_files);
    while (vmi_options_next(command, argc, argv, &index, &match)) {
        const char *value = match.values[0];
        int id = match.option->id;
        if (id == VMI_SERVICE_VERBOSE)
            vmi_log_start(command->name, VMI_LOG_WARNING);
        else if (value[0] == '\0')
            vmi_usage_error(command, "-%s takes %s", match.option->names, match.option->arguments);
        else if (id == VMI_SERVICE_SECRET)
            service->secret_files[secret_count++] = value;
        else if (id != VMI_SERVICE_LISTEN)
            own_values[id - VMI_SERVICE_OWN_OPTION] = value;
        else if (vmi_host_port_parse(value, service->host_port.port, &service->host_port, &error) ==
                 VMI_OK)
            service->host_port_given = true;
        else
            vmi_usage_error(command, "-listen: %s", error.text);
    }
    if (index < argc)
        vmi_usage_error(command, "unexpected \"%s\"; see %s -help", argv[index], command->name);
}

void vmi_service_open(struct vmi_service *service)
{
    struct vmi_error error;
    for (size_t i = 0; i == 0 || service->secret_files[i]; i++)
        if (vmi_secrets_add(&service->secrets, service->secret_files[i], service->makes_secret,
                            &error) != VMI_OK)
            vmi_fatal("%s", error.text);
    vmi_descriptor_limit_raise();
    if (vmi_socket_listen_at(&service->host_port, &service->listener, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    service->base = event_base_new();
    if (!service->base)
        vmi_fatal("cannot make an event loop");
}

void vmi_service_run(const struct vmi_service *service)
{
    const struct vmi_ip_address *first = &service->listener.addresses.items[0];
    vmi_log(VMI_LOG_ALWAYS, "listening on port %u%s", vmi_ip_address_port(first),
            vmi_ip_address_is_loopback(first) ? ", for this host only" : "");
    vmi_server_run(service->base);
}

void vmi_service_close(struct vmi_service *service)
{
    event_base_free(service->base);
    vmi_secrets_free(&service->secrets);
    free((void *) service->secret_files);
}
