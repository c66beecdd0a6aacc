/* The channel to another site's mpirun. It outlives its connections: messages are numbered, kept
 * until they are acknowledged, and sent again after a break, so each arrives once and in order.
 * Heartbeats tell a quiet site from a lost one. */
#ifndef VMI_GRID_SUBJOB_SITE_CHANNEL_H
#define VMI_GRID_SUBJOB_SITE_CHANNEL_H

#include "net/relay_wire.h"

struct event_base;
struct vmi_site_channel;

/* Shared by a subjob's channels, and outlives them. No handler may free a channel. */
struct vmi_site_channel_setup {
    struct event_base *base;
    const struct vmi_relay_address *gateway;
    const struct vmi_roster *roster;
    uint32_t own_site;
    uint64_t link_timeout; /* seconds */
    void *context;
    void (*met)(void *context, uint32_t site); /* for the first time */
    void (*message)(void *context, uint32_t site, uint16_t type, struct vmi_reader *body);
    /* The last call. loss says how the site was lost, and is NULL after vmi_site_channel_close. */
    void (*ended)(void *context, uint32_t site, const char *loss);
};

/* The time in which the site must be heard from starts here. */
struct vmi_site_channel *vmi_site_channel_create(const struct vmi_site_channel_setup *setup,
                                                 uint32_t site);
/* Once the gateway knows the route. */
void vmi_site_channel_connect(struct vmi_site_channel *sibling);
void vmi_site_channel_send(struct vmi_site_channel *sibling, uint16_t type, const void *body,
                           size_t size);
/* There is a sign that the site's mpirun has exited: a short silence now suffices. */
void vmi_site_channel_suspect(struct vmi_site_channel *sibling);
/* Both ends have said their last. Delivers ours, and then ends. */
void vmi_site_channel_close(struct vmi_site_channel *sibling);
/* Takes NULL. */
void vmi_site_channel_free(struct vmi_site_channel *sibling);

#endif
