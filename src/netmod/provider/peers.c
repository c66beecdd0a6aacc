/* An endpoint's peers. It comes to know one when it first uses its address, or is called by it. One
 * that has ended is kept while anything refers to it, so that operations with it go on failing. */
#include "netmod/provider/state.h"

#include "util/log.h"
#include "util/memory.h"

#include <stdlib.h>

struct vmi_fi_peer *vmi_fi_peer_of(struct vmi_peer *core)
{
    if (VMI_LIKELY(core->front_share))
        return core->front_share;
    struct vmi_fi_peer *peer = core->front_share = vmi_allocate(sizeof *peer);
    struct vmi_fi_endpoint *endpoint = core->front_end;
    *peer = (struct vmi_fi_peer){vmi_engine_vc(endpoint->engine, core), .core = core,
                                 .endpoint = endpoint};
    vmi_list_init(&peer->deferred);
    vmi_list_init(&peer->awaiting);
    vmi_list_init(&peer->in_fenced);
    vmi_list_init(&peer->in_ended);
    vmi_list_append(&endpoint->all_peers, &peer->in_all);
    return peer;
}

struct vmi_fi_peer *vmi_fi_peer_with_id(struct vmi_fi_endpoint *endpoint, uint32_t id)
{
    return vmi_fi_peer_of(vmi_links_peer(vmi_engine_links(endpoint->engine), id));
}

/* For one that had ended and been forgotten, and that the core has not freed yet. */
static void recall_end(struct vmi_peer *core)
{
    vmi_peer_hold(core);
    vmi_fi_peer_on_end(core, &(struct vmi_error){"its link had ended before this operation"});
}

/* It dials even for a receive, since only a link tells of a peer's death. */
VMI_NOINLINE struct vmi_fi_peer *vmi_fi_peer_resolve(struct vmi_fi_endpoint *endpoint,
                                                     uint64_t index)
{
    const struct vmi_fi_vector *vector = endpoint->vector;
    struct vmi_links *links = vmi_engine_links(endpoint->engine);
    struct vmi_peer *core;
    if (index >= vector->count || !vector->addresses[index] ||
        vmi_links_add_guest(links,
                            vmi_reader_of(vector->addresses[index]->bytes, VMI_FI_ADDRESS_SIZE),
                            &core, NULL) != VMI_OK)
        return NULL;
    if (index >= endpoint->peer_count) {
        endpoint->peers =
            vmi_reallocate(endpoint->peers, vector->capacity, sizeof(struct vmi_fi_peer *));
        while (endpoint->peer_count < vector->capacity)
            endpoint->peers[endpoint->peer_count++] = NULL;
    }
    if (core->is_guest && core->holds == 0)
        recall_end(core);
    struct vmi_fi_peer *peer = endpoint->peers[index] = vmi_fi_peer_of(core);
    peer->users++;
    vmi_links_unreference(links, core); /* its link has a reference */
    vmi_link_dial(vmi_vc_link(peer->vc));
    return peer;
}

fi_addr_t vmi_fi_source_of(struct vmi_fi_endpoint *endpoint, uint32_t id)
{
    if (!(endpoint->capabilities & FI_SOURCE) || !endpoint->vector)
        return FI_ADDR_NOTAVAIL;
    const struct vmi_peer *core = vmi_fi_peer_with_id(endpoint, id)->core;
    const struct vmi_match_node *node =
        vmi_match_table_first(&endpoint->vector->by_job, (struct vmi_match_key){.bits = core->job});
    if (!node)
        return FI_ADDR_NOTAVAIL;
    /* A caller names its job itself, so its key has to match too. */
    const struct vmi_fi_address *address = VMI_CONTAINER_OF(node, struct vmi_fi_address, by_job);
    bool is_it = !core->is_guest || memcmp(address->bytes, core->address.bytes,
                                           VMI_MIN(core->address.size, sizeof address->bytes)) == 0;
    return is_it ? address->index : FI_ADDR_NOTAVAIL;
}

void vmi_fi_peer_on_end(struct vmi_peer *core, const struct vmi_error *why)
{
    struct vmi_fi_peer *peer = vmi_fi_peer_of(core);
    peer->why_ended = vmi_text_format("the peer is lost: %s", why->text);
    if (core->state == VMI_PEER_FAILED)
        vmi_log(VMI_LOG_WARNING, "%s", peer->why_ended);
    vmi_list_append(&peer->endpoint->ended_peers, &peer->in_ended);
    peer->endpoint->has_endings = peer->endpoint->may_forget_peers = true;
}

void vmi_fi_peer_release(struct vmi_fi_peer *peer)
{
    if (--peer->users == 0 && peer->why_ended)
        peer->endpoint->may_forget_peers = true;
}

void vmi_fi_peer_give_up(struct vmi_fi_peer *peer, const char *why)
{
    struct vmi_error error;
    vmi_error_set(&error, "%s", why);
    vmi_link_end(vmi_vc_link(peer->vc), VMI_FAILED, &error);
}

static void free_peer(struct vmi_fi_peer *peer)
{
    vmi_list_remove(&peer->in_all);
    vmi_list_remove(&peer->in_fenced);
    vmi_list_remove(&peer->in_ended);
    free(peer->why_ended);
    free(peer);
}

void vmi_fi_peers_forget_unused(struct vmi_fi_endpoint *endpoint)
{
    endpoint->may_forget_peers = false;
    vmi_list_for_each (node, &endpoint->ended_peers) {
        struct vmi_fi_peer *peer = VMI_CONTAINER_OF(node, struct vmi_fi_peer, in_ended);
        const struct vmi_match any_message = {.ignore = UINT64_MAX, .source = peer->core->id};
        if (peer->users > 0 || !peer->core->is_guest || vmi_probe(endpoint->engine, &any_message))
            continue;
        peer->core->front_share = NULL;
        vmi_peer_release(peer->core);
        free_peer(peer);
    }
}

void vmi_fi_peers_free(struct vmi_fi_endpoint *endpoint)
{
    vmi_list_for_each (node, &endpoint->all_peers)
        free_peer(VMI_CONTAINER_OF(node, struct vmi_fi_peer, in_all));
    free(endpoint->peers);
}
