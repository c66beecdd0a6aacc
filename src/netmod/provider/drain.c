/* Ending operations early: one that is cancelled, or all those of a context that closes. */
#include "netmod/provider/state.h"

/* For a peer to finish what is in mid-transfer, before its link is cut. */
enum { GRACE_MILLISECONDS = 1000 };

static struct vmi_fi_operation *operation_at(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct vmi_fi_operation, in_context);
}

/* False if it is too late. A send may still turn out to have been matched. */
static bool cancel(struct vmi_fi_operation *operation)
{
    if (operation->flags & FI_RECV)
        return vmi_fi_receive_cancel(operation);
    if (operation->launch)
        vmi_fi_finish(operation, FI_ECANCELED);
    else if (operation->flags & FI_SEND)
        vmi_send_cancel(&operation->send);
    else
        return false;
    return true;
}

ssize_t vmi_fi_cancel(struct fid *context, void *user_context)
{
    struct vmi_fi_context *own = VMI_FI_OBJECT(context, context);
    vmi_fi_lock(own->domain);
    vmi_list_for_each (node, &own->operations)
        if (user_context && operation_at(node)->user_context == user_context &&
            cancel(operation_at(node)))
            break;
    vmi_fi_unlock(own->domain);
    return 0;
}

/* The caller has been told that these are sent, or will never be told anything. */
static bool is_owed(const struct vmi_fi_operation *operation)
{
    return (operation->flags & (FI_INJECT | FI_COMPLETION)) == FI_INJECT &&
           (operation->launch || operation->flags & FI_SEND || operation->is_leaving);
}

static bool owes_nothing(void *subject)
{
    struct vmi_fi_context *context = subject;
    vmi_list_for_each (node, &context->operations)
        if (is_owed(operation_at(node)))
            return false;
    return vmi_links_flushed(vmi_engine_links(context->endpoint->engine));
}

static bool is_whole_endpoint(const struct vmi_fi_context *context)
{
    return context == &context->endpoint->own;
}

static bool is_idle(void *subject)
{
    const struct vmi_fi_context *context = subject;
    return vmi_list_is_empty(&context->operations) &&
           (!is_whole_endpoint(context) || vmi_list_is_empty(&context->endpoint->accesses));
}

/* Until it is idle, since peers may start new accesses meanwhile. */
static bool cut_links(void *subject)
{
    static const char why[] = "an endpoint here closed in the middle of a transfer";
    struct vmi_fi_context *context = subject;
    vmi_list_for_each (node, &context->operations) {
        const struct vmi_fi_operation *operation = operation_at(node);
        if (operation->peer)
            vmi_fi_peer_give_up(operation->peer, why);
        else if (operation->slices == 0) /* a receive that has matched */
            vmi_fi_peer_give_up(
                vmi_fi_peer_with_id(context->endpoint, operation->receive.arrival.source), why);
    }
    if (is_whole_endpoint(context))
        vmi_fi_give_up_accesses(context->endpoint, why);
    return is_idle(context);
}

void vmi_fi_drain(struct vmi_fi_context *context)
{
    struct vmi_fi_domain *domain = context->domain;
    vmi_fi_discard_claims(context);
    vmi_list_for_each (node, &context->operations)
        if (!is_owed(operation_at(node)))
            cancel(operation_at(node));
    vmi_fi_wait(domain, owes_nothing, context, (int64_t) domain->config.link_timeout * 1000);
    if (!vmi_fi_wait(domain, is_idle, context, GRACE_MILLISECONDS))
        vmi_fi_wait(domain, cut_links, context, -1);
}
