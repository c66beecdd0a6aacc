/* The daemons, and messages to them. */
#include "launch/mpirun/launcher.h"

#include "util/memory.h"

#include <string.h>

static struct daemon *daemons;

struct daemon *first_daemon(void)
{
    return daemons;
}

/* PMIx keeps 5 KiB for every client that it has ever had. A successor is not worth another login,
 * or another port of a range. */
bool daemon_is_worn_out(const struct daemon *daemon)
{
    enum { RANKS_OF_A_LIFETIME = 200 };
    return daemon->forgotten_ranks >= RANKS_OF_A_LIFETIME && daemon->method != START_BY_SHELL &&
           launcher->arguments.config.port_high == 0;
}

struct daemon *daemon_for(const char *host)
{
    enum start_method method = start_method_for(host);
    if (method == START_HERE && vmi_host_is_local(host))
        host = vmi_host_own_name();
    struct daemon **place = &daemons;
    uint32_t number = 0;
    for (; *place && ((*place)->state >= DAEMON_CLOSING || daemon_is_worn_out(*place) ||
                      strcmp((*place)->host, host) != 0);
         number++)
        place = &(*place)->next;
    if (!*place)
        *place = vmi_duplicate(
            &(struct daemon){.number = number, .host = vmi_text_copy(host), .method = method},
            sizeof **place);
    return *place;
}

void daemon_send(const struct daemon *daemon, enum vmi_control_message type,
                 struct vmi_writer *message)
{
    if (daemon->state == DAEMON_READY)
        vmi_channel_send(daemon->channel, type, message->bytes, message->size);
    vmi_writer_free(message);
}

void daemon_reply(const struct daemon *daemon, uint32_t request, vmi_status status,
                  const char *text)
{
    struct vmi_writer message = {0};
    vmi_write_u32(&message, request);
    vmi_write_u32(&message, status);
    vmi_write_text(&message, text);
    daemon_send(daemon, VMI_CONTROL_REPLY, &message);
}

void daemons_send(enum vmi_control_message type, uint32_t number)
{
    for (const struct daemon *daemon = daemons; daemon; daemon = daemon->next)
        if (daemon->state == DAEMON_READY)
            vmi_control_send(daemon->channel, type, number, NULL, 0);
}
