/* The name service. In a grid job the first site keeps the table, and the others ask it, so a name
 * can be found at every site as soon as MPI_Publish_name has returned. */
#include "launch/mpirun/launcher.h"

#include "util/names.h"

enum { KEEPER_SITE = 0 };

static struct vmi_names names;

static vmi_status serve(uint32_t type, struct vmi_reader *request, const char **found)
{
    const char *name = vmi_read_text(request);
    *found = "";
    if (type == VMI_CONTROL_PUBLISH)
        return vmi_names_add(&names, name, vmi_read_text(request)) ? VMI_OK : VMI_REFUSED;
    if (type == VMI_CONTROL_UNPUBLISH)
        return vmi_names_remove(&names, name) ? VMI_OK : VMI_NOT_FOUND;
    const char *value = vmi_names_find(&names, name);
    if (!value)
        return VMI_NOT_FOUND;
    *found = value;
    return VMI_OK;
}

/* Between sites, a question and its answer both start by saying who asked. */
struct asker {
    uint32_t site, daemon, request;
};

static struct vmi_writer message_of(uint32_t type, struct asker asker)
{
    struct vmi_writer message = {0};
    vmi_write_u32(&message, type);
    vmi_write_u32(&message, asker.site);
    vmi_write_u32(&message, asker.daemon);
    vmi_write_u32(&message, asker.request);
    return message;
}

void names_on_request(const struct daemon *daemon, enum vmi_control_message type,
                      struct vmi_reader *request)
{
    struct asker asker = {grid_site(), daemon->number, vmi_read_u32(request)};
    if (asker.site == KEEPER_SITE) {
        const char *found = NULL;
        vmi_status status = serve(type, request, &found);
        daemon_reply(daemon, asker.request, status, found);
        return;
    }
    struct vmi_writer question = message_of(type, asker);
    vmi_write_raw(&question, request->bytes, request->size);
    grid_tell(&question);
}

void names_on_told(struct vmi_reader message)
{
    uint32_t type = vmi_read_u32(&message);
    struct asker asker;
    asker.site = vmi_read_u32(&message);
    asker.daemon = vmi_read_u32(&message);
    asker.request = vmi_read_u32(&message);
    if (type != VMI_CONTROL_REPLY && grid_site() == KEEPER_SITE) {
        const char *found = NULL;
        struct vmi_writer answer = message_of(VMI_CONTROL_REPLY, asker);
        vmi_write_u32(&answer, serve(type, &message, &found));
        vmi_write_text(&answer, found);
        grid_tell(&answer);
    } else if (type == VMI_CONTROL_REPLY && grid_site() == asker.site) {
        vmi_status status = vmi_read_u32(&message);
        const char *found = vmi_read_text(&message);
        for (const struct daemon *daemon = first_daemon(); daemon; daemon = daemon->next)
            if (daemon->number == asker.daemon)
                daemon_reply(daemon, asker.request, status, found);
    }
}
