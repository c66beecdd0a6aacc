/* The life of endpoints, plain or scalable, and of a scalable one's contexts. */
#include "netmod/provider/state.h"

#include "net/key.h"
#include "netmod/process/file_limit.h"
#include "util/log.h"
#include "util/memory.h"

#include <stdlib.h>

enum { USUAL_LEAST_MULTI_RECEIVE = 64 };

/* What the core's callbacks cannot do, since it would enter the core again. */
static unsigned do_chores(struct vmi_progress_hook *hook)
{
    struct vmi_fi_endpoint *endpoint = VMI_CONTAINER_OF(hook, struct vmi_fi_endpoint, hook);
    bool has_endings = endpoint->has_endings;
    endpoint->has_endings = false;
    unsigned count = VMI_UNLIKELY(has_endings) ? vmi_fi_fail_requests(endpoint) : 0;
    for (unsigned i = 0; i < endpoint->receiver_count; i++)
        if (endpoint->receivers[i] && !vmi_list_is_empty(&endpoint->receivers[i]->unmatched))
            count += vmi_fi_match_untagged(endpoint->receivers[i], has_endings);
    if (VMI_UNLIKELY(!vmi_list_is_empty(&endpoint->fenced_peers)))
        count += vmi_fi_open_fences(endpoint);
    if (VMI_UNLIKELY(endpoint->may_forget_peers))
        vmi_fi_peers_forget_unused(endpoint);
    return count;
}

/* The peer whose connection cannot be made gets an error in time, and the process goes on. */
static void ignore_socket_failure(void)
{
}

static vmi_status start_engine(struct vmi_fi_endpoint *endpoint, struct vmi_error *error)
{
    static const struct vmi_process_hooks hooks = {vmi_file_limit_cover,
                                                   .socket_failed = ignore_socket_failure};
    static const uint32_t first[] = {0};
    static const char *const names[] = {"this host"};
    struct vmi_roster *roster = &endpoint->roster;
    *roster = (struct vmi_roster){.size = 1,
                                  .host_count = 1,
                                  .site_count = 1,
                                  .host_of_rank = first,
                                  .site_of_host = first,
                                  .host_names = names,
                                  .site_names = names};
    vmi_random(&roster->job, sizeof roster->job);
    vmi_random(roster->key, sizeof roster->key);
    const struct vmi_engine_setup setup = {
        .links = {&endpoint->own.domain->config, roster, .process = &hooks},
        .take_active = vmi_fi_take_active,
        .peer_ended = vmi_fi_peer_on_end};
    struct vmi_writer in_job = {0}, address = {0};
    vmi_status status = vmi_engine_create(&setup, &in_job, &endpoint->engine, error);
    vmi_writer_free(&in_job);
    if (status != VMI_OK)
        return status;

    struct vmi_links *links = vmi_engine_links(endpoint->engine);
    endpoint->standalone = (struct vmi_standalone){endpoint, sizeof endpoint->address};
    vmi_links_stand_alone(links, &endpoint->standalone);
    vmi_links_peer(links, roster->rank)->front_end = endpoint;
    endpoint->hook.run = do_chores;
    vmi_progress_add_hook(endpoint->engine, &endpoint->hook);
    status = vmi_links_guest_address(links, NULL, &address, error);
    if (status == VMI_OK) {
        memcpy(endpoint->address, address.bytes, address.size);
        vmi_links_start(links);
    } else {
        vmi_engine_destroy(endpoint->engine);
    }
    vmi_writer_free(&address);
    return status;
}

static int get_name(struct fid *handle, void *address, size_t *size)
{
    const struct vmi_fi_endpoint *endpoint = VMI_FI_OBJECT(context, handle)->endpoint;
    size_t room = *size;
    *size = sizeof endpoint->address;
    if (room > 0)
        memcpy(address, endpoint->address, VMI_MIN(room, *size));
    return room < *size ? -FI_ETOOSMALL : 0;
}

static bool has_open_contexts(const struct vmi_fi_endpoint *endpoint)
{
    for (unsigned i = 0; i < VMI_FI_CONTEXT_LIMIT; i++)
        if (endpoint->transmitters[i] ||
            (endpoint->receivers[i] && endpoint->receivers[i] != &endpoint->own))
            return true;
    return false;
}

static int close_endpoint(struct fid *handle)
{
    struct vmi_fi_endpoint *endpoint = VMI_FI_OBJECT(endpoint, handle);
    struct vmi_fi_domain *domain = endpoint->own.domain;
    vmi_fi_lock(domain);
    if (has_open_contexts(endpoint)) {
        vmi_fi_unlock(domain);
        return -FI_EBUSY;
    }
    vmi_fi_unbind(&endpoint->own);
    vmi_fi_drain(&endpoint->own);
    vmi_list_remove(&endpoint->in_domain);
    if (endpoint->vector)
        endpoint->vector->users--;
    domain->has_news = true;
    vmi_fi_unlock(domain);
    vmi_engine_destroy(endpoint->engine);
    vmi_fi_peers_free(endpoint);
    free(endpoint);
    return vmi_fi_domain_disown(domain, &(unsigned){0});
}

static struct vmi_fi_context **place_of(struct vmi_fi_endpoint *endpoint, size_t class,
                                        unsigned index)
{
    return &(class == FI_CLASS_TX_CTX ? endpoint->transmitters : endpoint->receivers)[index];
}

static int close_context(struct fid *handle)
{
    struct vmi_fi_context *context = VMI_FI_OBJECT(context, handle);
    vmi_fi_lock(context->domain);
    vmi_fi_unbind(context);
    vmi_fi_drain(context);
    *place_of(context->endpoint, handle->fclass, context->index) = NULL;
    vmi_fi_unlock(context->domain);
    free(context);
    return 0;
}

static struct fi_ops_msg untagged_ops = {.size = sizeof untagged_ops};
static struct fi_ops_tagged tagged_ops = {.size = sizeof tagged_ops};

static void fill_in_message_ops(void)
{
    vmi_fi_offer_sends(&untagged_ops, &tagged_ops);
    vmi_fi_offer_receives(&untagged_ops, &tagged_ops);
}

static void start_context(struct vmi_fi_context *context, struct vmi_fi_endpoint *endpoint,
                          struct fid object, struct fi_ops_ep *ops)
{
    static struct fi_ops_cm naming_ops = {sizeof naming_ops,
                                          VMI_FI_LACKS(fi_ops_cm, setname),
                                          .getname = get_name,
                                          VMI_FI_LACKS(fi_ops_cm, getpeer),
                                          VMI_FI_LACKS(fi_ops_cm, connect),
                                          VMI_FI_LACKS(fi_ops_cm, listen),
                                          VMI_FI_LACKS(fi_ops_cm, accept),
                                          VMI_FI_LACKS(fi_ops_cm, reject),
                                          VMI_FI_LACKS(fi_ops_cm, shutdown),
                                          VMI_FI_LACKS(fi_ops_cm, join)};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_in_message_ops);
    context->handle =
        (struct fid_ep){object,          ops,         &naming_ops,        &untagged_ops,
                        &vmi_fi_rma_ops, &tagged_ops, &vmi_fi_atomic_ops, NULL};
    context->domain = endpoint->own.domain;
    context->endpoint = endpoint;
    vmi_list_init(&context->operations);
    vmi_list_init(&context->unmatched);
    vmi_list_init(&context->claims);
}

/* A context starts with its endpoint's defaults, unless it is given flags. */
static int open_context(struct fid_ep *scalable, size_t class, unsigned index,
                        const uint64_t *flags, struct fid_ep **handle, void *user_context)
{
    static struct fi_ops object_ops = VMI_FI_OPS(close_context, vmi_fi_bind, vmi_fi_control);
    struct vmi_fi_endpoint *endpoint = VMI_FI_OBJECT(context, scalable)->endpoint;
    const struct vmi_fi_context *own = &endpoint->own;
    bool transmits = class == FI_CLASS_TX_CTX;
    if (scalable->fid.fclass != FI_CLASS_SEP ||
        index >= (transmits ? endpoint->transmitter_count : endpoint->receiver_count))
        return -FI_EINVAL;
    if (flags && *flags & ~(transmits ? VMI_FI_TRANSMIT_FLAGS : VMI_FI_RECEIVE_FLAGS))
        return -FI_EBADFLAGS;
    vmi_fi_lock(own->domain);
    struct vmi_fi_context **place = place_of(endpoint, class, index);
    bool is_free = !*place;
    if (is_free) {
        struct vmi_fi_context *context = *place = vmi_allocate_zeroed(1, sizeof *context);
        start_context(context, endpoint, (struct fid){class, user_context, &object_ops},
                      scalable->ops);
        context->index = index;
        context->least_multi_receive = own->least_multi_receive;
        uint64_t usual = transmits ? own->transmit.default_flags : own->receive.default_flags;
        *(transmits ? &context->transmit : &context->receive) =
            (struct vmi_fi_side){.is_present = true, .default_flags = flags ? *flags : usual};
        *handle = &context->handle;
    }
    vmi_fi_unlock(own->domain);
    return is_free ? 0 : -FI_EBUSY;
}

static int open_transmitter(struct fid_ep *scalable, int index, struct fi_tx_attr *attributes,
                            struct fid_ep **handle, void *context)
{
    return open_context(scalable, FI_CLASS_TX_CTX, (unsigned) index,
                        attributes ? &attributes->op_flags : NULL, handle, context);
}

static int open_receiver(struct fid_ep *scalable, int index, struct fi_rx_attr *attributes,
                         struct fid_ep **handle, void *context)
{
    return open_context(scalable, FI_CLASS_RX_CTX, (unsigned) index,
                        attributes ? &attributes->op_flags : NULL, handle, context);
}

static void take_attributes(struct vmi_fi_endpoint *endpoint, const struct fi_info *info)
{
    struct vmi_fi_context *own = &endpoint->own;
    endpoint->capabilities =
        vmi_fi_narrow_rights(vmi_fi_capabilities_for(info->caps), info->rx_attr);
    own->transmit.default_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
    own->receive.default_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
    own->least_multi_receive = USUAL_LEAST_MULTI_RECEIVE;
    endpoint->transmitter_count = endpoint->receiver_count = 1;
    if (own->handle.fid.fclass == FI_CLASS_EP) {
        own->transmit.is_present = own->receive.is_present = true;
        endpoint->receivers[0] = own;
    } else if (info->ep_attr) {
        endpoint->transmitter_count = (unsigned) VMI_MAX(info->ep_attr->tx_ctx_cnt, 1);
        endpoint->receiver_count = (unsigned) VMI_MAX(info->ep_attr->rx_ctx_cnt, 1);
    }
}

static int open_endpoint(struct vmi_fi_domain *domain, const struct fi_info *info, size_t class,
                         struct fid_ep **handle, void *context)
{
    static struct fi_ops object_ops = VMI_FI_OPS(close_endpoint, vmi_fi_bind, vmi_fi_control);
    static struct fi_ops_ep ops = {sizeof ops,
                                   vmi_fi_cancel,
                                   vmi_fi_get_option,
                                   vmi_fi_set_option,
                                   open_transmitter,
                                   open_receiver,
                                   VMI_FI_LACKS(fi_ops_ep, rx_size_left),
                                   VMI_FI_LACKS(fi_ops_ep, tx_size_left)};
    const char *unmet = vmi_fi_unmet_part(info);
    if (unmet) {
        vmi_log(VMI_LOG_ALWAYS, "cannot open an endpoint with those %s; see fi_vmi(7)", unmet);
        return -FI_EINVAL;
    }
    struct vmi_fi_endpoint *endpoint = vmi_allocate_zeroed(1, sizeof *endpoint);
    endpoint->own.domain = domain;
    start_context(&endpoint->own, endpoint, (struct fid){class, context, &object_ops}, &ops);
    take_attributes(endpoint, info);
    vmi_list_init(&endpoint->all_peers);
    vmi_list_init(&endpoint->fenced_peers);
    vmi_list_init(&endpoint->ended_peers);
    vmi_list_init(&endpoint->accesses);
    struct vmi_error error;
    if (start_engine(endpoint, &error) != VMI_OK) {
        vmi_log(VMI_LOG_ALWAYS, "cannot open an endpoint: %s", error.text);
        free(endpoint);
        return -FI_EIO;
    }
    vmi_fi_lock(domain);
    vmi_list_append(&domain->endpoints, &endpoint->in_domain);
    domain->users++;
    domain->has_news = true;
    vmi_fi_unlock(domain);
    *handle = &endpoint->own.handle;
    return 0;
}

int vmi_fi_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                         void *context)
{
    return open_endpoint(VMI_FI_OBJECT(domain, domain), info, FI_CLASS_EP, endpoint, context);
}

int vmi_fi_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                         void *context)
{
    return open_endpoint(VMI_FI_OBJECT(domain, domain), info, FI_CLASS_SEP, endpoint, context);
}
