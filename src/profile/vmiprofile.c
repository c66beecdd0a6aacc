/* vmiprofile: serves a profile store over TLS. A client asks one thing, and closes. */
#include "net/server.h"
#include "net/socket.h"
#include "profile/service.h"
#include "util/base.h"
#include "util/list.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/options.h"

#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>

enum { OPTION_LISTEN, OPTION_SECRET, OPTION_DATABASE };
enum { KEEP_ALIVE_SECONDS = 30 };

static const struct vmi_option options[] = {
    {"listen", "ADDR:PORT", "Where to listen (default every address, port 7778)", OPTION_LISTEN},
    {"secret", "FILE",
     "A secret that clients must have, or a directory of them; may be repeated (default "
     "~/.vmi/secret)",
     OPTION_SECRET},
    {"db", "FILE", "The store (default $VMI_PROFILE_DB, or ~/.local/state/vmi/profile.db)",
     OPTION_DATABASE},
};

static const struct vmi_command command = {
    "vmiprofile", "[OPTION...]",
    "Serves a profile store to mpirun -profile-server, vmicollect, mincut and the CRM.", options,
    VMI_COUNT_OF(options)};

struct service {
    struct vmi_endpoint endpoint;
    struct vmi_secrets secrets;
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
    struct service *service = context;
    struct client *client = vmi_allocate(sizeof *client);
    *client = (struct client){.store = service->store, .channel = channel};
    vmi_list_append(&service->clients, &client->node);
    vmi_socket_keep_alive(vmi_channel_descriptor(channel), KEEP_ALIVE_SECONDS);
    vmi_channel_set_handlers(channel, &(struct vmi_channel_handlers){.context = client,
                                                                     .message = on_request,
                                                                     .closed = on_closed});
}

static void set_up(int argc, char **argv, struct service *service)
{
    const char **secret_files = vmi_allocate_zeroed((size_t) argc, sizeof *secret_files);
    size_t secret_count = 0;
    const char *database = NULL;
    struct vmi_option_match match;
    struct vmi_error error;
    int index = 1;
    while (vmi_options_next(&command, argc, argv, &index, &match))
        if (match.option->id == OPTION_SECRET)
            secret_files[secret_count++] = match.values[0];
        else if (match.option->id == OPTION_DATABASE)
            database = match.values[0];
        else if (vmi_endpoint_parse(match.values[0], VMI_PROFILE_PORT, &service->endpoint,
                                    &error) != VMI_OK)
            vmi_usage_error(&command, "-listen: %s", error.text);
    if (index < argc)
        vmi_usage_error(&command, "unexpected \"%s\"; see vmiprofile -help", argv[index]);
    for (size_t i = 0; i < VMI_MAX(secret_count, 1); i++)
        if (vmi_secrets_add(&service->secrets, secret_files[i], &error) != VMI_OK)
            vmi_fatal("%s", error.text);
    free(secret_files);
    if (vmi_store_open(database, VMI_STORE_DURABLE, &service->store, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
}

int main(int argc, char **argv)
{
    struct service service = {.endpoint.port = VMI_PROFILE_PORT};
    vmi_log_start(command.name, 0);
    vmi_list_init(&service.clients);
    signal(SIGXFSZ, SIG_IGN);
    set_up(argc, argv, &service);

    struct vmi_listener listener;
    struct vmi_error error;
    if (vmi_socket_listen_at(&service.endpoint, &listener, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    struct event_base *events = event_base_new();
    if (!events)
        vmi_fatal("cannot make an event loop");
    const struct vmi_server_setup setup = {.protocol = &vmi_profile_protocol,
                                           .secrets = &service.secrets,
                                           .context = &service,
                                           .admit = admit};
    struct vmi_server *server = vmi_server_start(events, listener.descriptor, &setup);
    vmi_log(VMI_LOG_ALWAYS, "serving %s on port %u", vmi_store_path(service.store),
            vmi_address_port(&listener.addresses.items[0]));
    vmi_server_run(events);

    vmi_list_for_each (node, &service.clients)
        dismiss(VMI_CONTAINER_OF(node, struct client, node));
    vmi_server_free(server);
    event_base_free(events);
    vmi_store_close(service.store);
    vmi_secrets_free(&service.secrets);
    return 0;
}
