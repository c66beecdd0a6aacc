/* The connection manager's life, its pairings, and its timer. */
#include "netmod/connect/state.h"

#include "net/key.h"
#include "util/memory.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    /* In tenths of a second. */
    LEAST_PATIENCE = 5,
    MOST_PATIENCE = 100,
    AUTOMATIC_STREAM_LIMIT = 4,
    GUEST_ADDRESS_SIZE = 100,
};

static void on_timer(struct vmi_timer *timer, uint64_t now)
{
    struct vmi_cm *cm = VMI_CONTAINER_OF(timer, struct vmi_cm, timer);
    vmi_cm_resume_listening(cm);
    vmi_handshakes_expire(cm, now);
    unsigned crowd = 0;
    vmi_list_for_each (node, &cm->searching) {
        struct vmi_pairing *pairing = VMI_CONTAINER_OF(node, struct vmi_pairing, in_searching);
        if (cm->context.standalone && vmi_search_has_found_nobody(pairing, now)) {
            struct vmi_error why = {"it has ended"};
            vmi_search_describe(pairing, &why);
            pairing->user.failed(pairing->user.context, &why);
            continue;
        }
        if (!vmi_search_may_run(pairing, &crowd, now))
            continue;
        for (const struct vmi_route *route; (route = vmi_search_take_due(pairing, now));)
            vmi_handshake_dial(pairing, route, 0);
    }
}

static struct vmi_contact own_contact(const struct vmi_context *context, enum vmi_audience audience)
{
    const struct vmi_config *config = context->config;
    uint64_t patience = VMI_MAX(config->link_timeout * 10 / 4, LEAST_PATIENCE);
    /* A capped link gains nothing from more streams. */
    uint64_t streams = config->wan_streams == 0 && config->wan_rate > 0 ? 1 : config->wan_streams;
    return (struct vmi_contact){.job = context->roster->job,
                                .rank = context->roster->rank,
                                .wants_encryption =
                                    config->tls == VMI_TLS_ALL ||
                                    (config->tls == VMI_TLS_WAN && audience == VMI_OTHER_SITES),
                                .wants_plain = context->standalone && config->tls == VMI_TLS_OFF,
                                .streams = (uint8_t) VMI_MIN(streams, VMI_STREAM_LIMIT),
                                .patience = (uint8_t) VMI_MIN(patience, MOST_PATIENCE)};
}

struct vmi_cm *vmi_cm_create(const struct vmi_context *context, uint8_t guest_device,
                             struct vmi_pairing *(*admit)(void *owner, struct vmi_peer *peer),
                             void *owner)
{
    struct vmi_cm *cm = vmi_allocate(sizeof *cm);
    *cm = (struct vmi_cm){*context, admit, owner,
                          .route_of_host =
                              vmi_allocate_zeroed(context->roster->host_count, sizeof(uint8_t))};
    vmi_timer_init(&cm->timer, context->thread, on_timer);
    vmi_list_init(&cm->handshakes);
    vmi_list_init(&cm->strangers);
    vmi_list_init(&cm->searching);
    for (enum vmi_audience audience = 0; audience < VMI_AUDIENCES; audience++)
        cm->listeners[audience].contact = own_contact(context, audience);
    struct vmi_contact *for_guests = &cm->listeners[VMI_GUESTS].contact;
    for_guests->guest_device = guest_device;
    for_guests->long_double_digits = LDBL_MANT_DIG;
    vmi_random(for_guests->guest_key, sizeof for_guests->guest_key);
    /* So that the number of another process's port is not taken for one of ours. */
    vmi_random(&cm->last_port, sizeof cm->last_port);
    return cm;
}

void vmi_cm_destroy(struct vmi_cm *cm)
{
    while (vmi_handshake_evict_stranger(cm))
        continue;
    for (enum vmi_audience audience = 0; audience < VMI_AUDIENCES; audience++)
        for (unsigned i = 0; i < cm->listeners[audience].descriptor_count; i++)
            close(cm->listeners[audience].descriptors[i]);
    free(cm->ports);
    free(cm->route_of_host);
    free(cm);
}

/* A contact for the rank's own site, and one for the others. Either may be empty. */
vmi_status vmi_cm_listen(struct vmi_cm *cm, bool to_own_site, struct vmi_writer *address,
                         struct vmi_error *error)
{
    const bool needed[] = {
        [VMI_OWN_SITE] = to_own_site, [VMI_OTHER_SITES] = cm->context.roster->is_of_hosts};
    for (enum vmi_audience audience = 0; audience < VMI_GUESTS; audience++) {
        struct vmi_writer contact = {0};
        if (needed[audience] && vmi_cm_listen_to(cm, audience, error) != VMI_OK)
            return VMI_FAILED;
        if (needed[audience])
            vmi_contact_write(&contact, &cm->listeners[audience].contact);
        vmi_write_blob(address, contact.bytes, contact.size);
        vmi_writer_free(&contact);
    }
    return VMI_OK;
}

static vmi_status listen_to_guests(struct vmi_cm *cm, struct vmi_error *error)
{
    struct vmi_contact *own = &cm->listeners[VMI_GUESTS].contact;
    vmi_status status = own->addresses.count > 0 ? VMI_OK : vmi_cm_listen_to(cm, VMI_GUESTS, error);
    const struct vmi_standalone *standalone = cm->context.standalone;
    vmi_contact_shorten(own, standalone ? standalone->address_limit : GUEST_ADDRESS_SIZE);
    return status;
}

vmi_status vmi_cm_guest_address(struct vmi_cm *cm, uint32_t port, struct vmi_writer *address,
                                struct vmi_error *error)
{
    vmi_status status = listen_to_guests(cm, error);
    const struct vmi_contact *own = &cm->listeners[VMI_GUESTS].contact;
    const struct vmi_contact given = port ? vmi_contact_for_port(own, port) : *own;
    if (status == VMI_OK)
        vmi_contact_write(address, &given);
    return status;
}

vmi_status vmi_cm_add_guest(struct vmi_cm *cm, struct vmi_reader address, struct vmi_peer **peer,
                            struct vmi_error *error)
{
    vmi_status status = listen_to_guests(cm, error);
    return status == VMI_OK ? vmi_cm_identify(cm, address, true, peer, error) : status;
}

static struct vmi_terms terms_of(const struct vmi_cm *cm, const struct vmi_peer *peer,
                                 const struct vmi_contact *ours, const struct vmi_contact *theirs)
{
    bool crosses_sites = peer->distance == VMI_LINK_WAN, is_near = peer->distance == VMI_LINK_HOST;
    /* A daemon may hear only after it has written its contact that some site encrypts. */
    bool is_wanted_inside = !crosses_sites && cm->context.config->tls == VMI_TLS_ALL;
    bool is_plain = ours->wants_plain && theirs->wants_plain;
    struct vmi_terms terms = {
        .is_encrypted = ours->wants_encryption || theirs->wants_encryption || is_wanted_inside ||
                        (peer->is_guest && !is_near && !is_plain),
        .streams = crosses_sites ? VMI_MAX(ours->streams, theirs->streams) : 1,
        .patience = VMI_MIN(ours->patience, theirs->patience) * VMI_SECOND / 10,
        .guest_device =
            is_near && ours->guest_device == theirs->guest_device ? ours->guest_device : 0};
    terms.resumes = cm->context.roster->is_of_hosts || terms.is_encrypted ||
                    (cm->context.standalone && !is_plain);
    terms.stream_limit = terms.streams > 0 ? terms.streams : AUTOMATIC_STREAM_LIMIT;
    return terms;
}

vmi_status vmi_pairing_create(struct vmi_cm *cm, const struct vmi_peer *peer,
                              struct vmi_reader address, struct vmi_pairing **pairing,
                              struct vmi_error *error)
{
    enum vmi_audience audience = peer->is_guest                   ? VMI_GUESTS
                                 : peer->distance == VMI_LINK_WAN ? VMI_OTHER_SITES
                                                                  : VMI_OWN_SITE;
    struct vmi_reader part = address;
    for (unsigned blob = 0; !peer->is_guest && blob <= audience; blob++)
        part = vmi_read_blob(&address);
    struct vmi_contact theirs;
    if (vmi_contact_read(&part, &theirs, error) != VMI_OK)
        return VMI_INVALID;
    const struct vmi_contact *ours = &cm->listeners[audience].contact;
    struct vmi_pairing *made = vmi_allocate(sizeof *made);
    *made = (struct vmi_pairing){cm,
                                 peer,
                                 theirs,
                                 terms_of(cm, peer, ours, &theirs),
                                 .leads = ours->job != theirs.job ? ours->job < theirs.job
                                                                  : ours->rank < theirs.rank,
                                 .own_incarnation = (uint32_t) vmi_clock_now() | 1};
    vmi_list_init(&made->in_searching);
    vmi_list_init(&made->handshakes);
    *pairing = made;
    return VMI_OK;
}

void vmi_pairing_end(struct vmi_pairing *pairing)
{
    pairing->has_ended = true;
    vmi_search_end(pairing);
}

void vmi_pairing_destroy(struct vmi_pairing *pairing)
{
    vmi_search_end(pairing);
    vmi_handshakes_cancel(pairing, true);
    pairing->cm->socket_count -= (unsigned) __builtin_popcount(pairing->connected);
    free(pairing);
}

const struct vmi_terms *vmi_pairing_terms(const struct vmi_pairing *pairing)
{
    return &pairing->terms;
}

void vmi_pairing_use(struct vmi_pairing *pairing, const struct vmi_pairing_user *user)
{
    pairing->user = *user;
}

void vmi_pairing_negotiate(struct vmi_pairing *pairing, vmi_negotiator *negotiate, void *context)
{
    pairing->negotiate = negotiate;
    pairing->negotiator = context;
}

void vmi_pairing_search(struct vmi_pairing *pairing, bool is_wanted)
{
    if (!is_wanted && pairing->search) {
        vmi_handshakes_cancel(pairing, false);
        vmi_search_end(pairing);
    } else if (is_wanted && !pairing->search && !pairing->is_negotiating && !pairing->has_ended) {
        vmi_search_begin(pairing);
    }
}

bool vmi_pairing_widen(struct vmi_pairing *pairing, unsigned streams)
{
    for (unsigned stream = 0; pairing->dialed && stream < streams; stream++)
        if (!(pairing->connected & 1U << stream) && !vmi_handshake_is_dialing(pairing, stream))
            vmi_handshake_dial(pairing, &pairing->route, stream);
    return pairing->dialed != 0;
}

void vmi_pairing_lose(struct vmi_pairing *pairing, unsigned stream)
{
    pairing->cm->socket_count--;
    pairing->connected &= ~(1U << stream);
    pairing->dialed &= ~(1U << stream);
    if (!pairing->connected)
        vmi_handshakes_cancel(pairing, false); /* those for further streams */
}

bool vmi_pairing_has_connected(const struct vmi_pairing *pairing)
{
    return pairing->has_connected;
}

bool vmi_pairing_is_negotiating(const struct vmi_pairing *pairing)
{
    return pairing->is_negotiating;
}

bool vmi_pairing_is_relayed(const struct vmi_pairing *pairing)
{
    return pairing->is_relayed;
}

bool vmi_pairing_was_direct(const struct vmi_pairing *pairing)
{
    return pairing->was_direct;
}

struct vmi_error vmi_pairing_explain(const struct vmi_pairing *pairing, const char *cause)
{
    struct vmi_error why;
    vmi_error_set(&why, "%s for %" PRIu64 " s (-link-timeout)%s%s",
                  pairing->has_connected ? "it was out of reach" : "there was no route",
                  pairing->cm->context.config->link_timeout,
                  *cause ? "; the connection broke: " : "", cause);
    vmi_search_describe(pairing, &why);
    if (!pairing->has_connected)
        vmi_error_set(&why, "%s. Check the firewalls, -iface and -port-range", why.text);
    return why;
}
