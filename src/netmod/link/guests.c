/* Links to the processes of other jobs. The TCP device knows them; this opens it when needed. */
#include "netmod/link/state.h"

static vmi_status need_tcp(struct vmi_links *links, struct vmi_error *error)
{
    if (links->tcp)
        return VMI_OK;
    vmi_status status = vmi_links_open_tcp_for_guests(links, error);
    if (status != VMI_OK)
        return status;
    /* Neither the link thread nor a sleeping one has the device among what it waits on. */
    vmi_links_serve_by(links, 0);
    vmi_links_wake(links);
    return VMI_OK;
}

vmi_status vmi_links_contact(struct vmi_links *links, struct vmi_writer *contact,
                             struct vmi_error *error)
{
    vmi_guard_enter(&links->guard);
    vmi_status status = need_tcp(links, error);
    if (status == VMI_OK)
        status = vmi_tcp_own_contact(links->tcp, contact, error);
    vmi_guard_leave(&links->guard);
    return status;
}

vmi_status vmi_links_add_guest(struct vmi_links *links, struct vmi_reader *contact, uint32_t *peer,
                               struct vmi_error *error)
{
    vmi_guard_enter(&links->guard);
    vmi_status status = need_tcp(links, error);
    if (status == VMI_OK)
        status = vmi_tcp_add_guest(links->tcp, contact, peer, error);
    vmi_guard_leave(&links->guard);
    return status;
}

vmi_status vmi_links_open_port(struct vmi_links *links, uint32_t *port, struct vmi_writer *contact,
                               struct vmi_error *error)
{
    vmi_guard_enter(&links->guard);
    vmi_status status = need_tcp(links, error);
    if (status == VMI_OK)
        status = vmi_tcp_open_port(links->tcp, port, contact, error);
    vmi_guard_leave(&links->guard);
    return status;
}

bool vmi_links_has_port(struct vmi_links *links, uint32_t port)
{
    vmi_guard_enter(&links->guard);
    bool is_open = links->tcp && vmi_tcp_has_port(links->tcp, port);
    vmi_guard_leave(&links->guard);
    return is_open;
}

void vmi_links_close_port(struct vmi_links *links, uint32_t port)
{
    vmi_guard_enter(&links->guard);
    if (links->tcp)
        vmi_tcp_close_port(links->tcp, port);
    vmi_guard_leave(&links->guard);
}

void vmi_links_guest_contact(struct vmi_links *links, uint32_t peer, struct vmi_writer *contact)
{
    vmi_guard_enter(&links->guard);
    vmi_tcp_guest_contact(links->tcp, peer, contact);
    vmi_guard_leave(&links->guard);
}

void vmi_links_depend_on_guest(struct vmi_links *links, uint32_t peer, bool depends)
{
    vmi_guard_enter(&links->guard);
    vmi_tcp_depend_on_guest(links->tcp, peer, depends);
    vmi_guard_leave(&links->guard);
}
