/* vmiprofile: serves a profile store over TLS. A client asks one thing, and closes. */
#include "net/control/service.h"
#include "profile/service.h"
#include "util/base.h"
#include "util/list.h"
#include "util/log.h"
#include "util/memory.h"

#include <signal.h>
#include <stdlib.h>

static const struct vmi_option options[] = {
    {"listen", "ADDR:PORT", "Where to listen (default: every address, port 7778)",
     VMI_SERVICE_LISTEN},
    {"secret", "FILE", VMI_SERVICE_SECRET_HELP, VMI_SERVICE_SECRET},
    {"db", "FILE", "The store (default: $VMI_PROFILE_DB, or ~/.local/state/vmi/profile.db)",
     VMI_SERVICE_OWN_OPTION},
    {"v", "", "Log refused connections", VMI_SERVICE_VERBOSE},
};

static const struct vmi_command command = {
    "vmiprofile", "[OPTION...]",
    "Serves a profile store to mpirun -profile-server, vmicollect, mincut and the CRM.", options,
    VMI_COUNT_OF(options)};

struct desk {
    struct vmi_store *store;
    struct vmi_list clients;
};

struct client {
    struct vmi_list node;
    struct vmi_store *store;
    struct vmi_channel *channel;
};

static void on_request(void *context, uint16_t type, struct vmi_reader *body)
{
    struct client *client = context;
    struct vmi_writer answer = {0};
    vmi_status status = vmi_service_answer(client->store, type, body, &answer);
    if (status != VMI_OK && status != VMI_NOT_FOUND) {
        struct vmi_reader reason = vmi_reader_of(answer.bytes, answer.size);
        vmi_log(VMI_LOG_ALWAYS, "a request failed: %s", vmi_read_text(&reason));
    }
    vmi_channel_send_writer(client->channel, status, &answer);
}

static void dismiss(struct client *client)
{
    vmi_list_remove(&client->node);
    vmi_channel_free(client->channel);
    free(client);
}

static void on_closed(void *context, vmi_status status VMI_UNUSED, const char *reason VMI_UNUSED)
{
    dismiss(context);
}

static void admit(void *context, struct vmi_channel *channel,
                  const struct vmi_secret *user VMI_UNUSED)
{
    struct desk *desk = context;
    struct client *client = vmi_allocate(sizeof *client);
    *client = (struct client){.store = desk->store, .channel = channel};
    vmi_list_append(&desk->clients, &client->node);
    vmi_channel_set_handlers(channel, &(struct vmi_channel_handlers){.context = client,
                                                                     .message = on_request,
                                                                     .closed = on_closed});
}

int main(int argc, char **argv)
{
    struct vmi_service service = {&command, .host_port.port = VMI_PROFILE_PORT,
                                  .makes_secret = true};
    const char *database = NULL;
    signal(SIGXFSZ, SIG_IGN);
    vmi_service_parse(&service, argc, argv, &database);
    vmi_service_open(&service);

    struct desk desk;
    struct vmi_error error;
    vmi_list_init(&desk.clients);
    if (vmi_store_open(database, VMI_STORE_PATIENT, &desk.store, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    const struct vmi_server_setup setup = {.protocol = &vmi_profile_protocol,
                                           .secrets = &service.secrets,
                                           .context = &desk,
                                           .admit = admit};
    struct vmi_server *server = vmi_server_start(service.base, service.listener.descriptor, &setup);
    vmi_log(VMI_LOG_ALWAYS, "serving %s", vmi_store_path(desk.store));
    vmi_service_run(&service);

    vmi_list_for_each (node, &desk.clients)
        dismiss(VMI_CONTAINER_OF(node, struct client, node));
    vmi_server_free(server);
    vmi_store_close(desk.store);
    vmi_service_close(&service);
    return 0;
}
