/* Fetching the messages that their senders held back, once the budget has room for them. */
#include "netmod/protocol/engine.h"

#include "util/memory.h"

static void on_fetched(struct vmi_receive *receive)
{
    struct vmi_fetch *fetch = VMI_CONTAINER_OF(receive, struct vmi_fetch, receive);
    struct vmi_receive *matched = fetch->matched;
    fetch->is_over = true;
    if (matched && vmi_fetch_take(fetch->message, matched) == VMI_OK)
        matched->done(matched);
}

vmi_status vmi_fetch_take(struct vmi_message *message, struct vmi_receive *receive)
{
    struct vmi_fetch *fetch = message->fetch;
    fetch->matched = receive;
    if (!fetch->is_over)
        return VMI_PENDING;
    if (fetch->receive.arrival.size == VMI_RECEIVE_FAILED)
        receive->arrival.size = VMI_RECEIVE_FAILED;
    else
        vmi_data_store(&receive->data, 0, fetch->bytes, message->arrival.size);
    vmi_unexpected_release(message);
    return VMI_OK;
}

/* The message keeps its place in the queue, and its sender can no longer cancel it. */
static void fetch_held_back(struct vmi_message *message)
{
    size_t size = message->arrival.size;
    struct vmi_fetch *fetch = vmi_allocate(sizeof *fetch + size);
    *fetch = (struct vmi_fetch){.receive = {.data = {fetch->bytes, size, NULL}, .done = on_fetched},
                                .message = message};
    message->fetch = fetch;
    message->send = 0;
    message->is_held_back = false;
    message->vc->engine->budget.held_back--;
    vmi_budget_charge(message->vc, sizeof *fetch + size);
    fetch->is_over = vmi_rendezvous_accept(message->vc, &fetch->receive, message->bytes,
                                           message->kept, true) == VMI_OK;
}

/* Returns how many it fetched. They are mostly the latest to have come. */
static size_t fetch_what_fits(struct vmi_engine *engine)
{
    struct vmi_budget *budget = &engine->budget;
    struct vmi_list *queue = &engine->unexpected.in_order;
    size_t before = budget->held_back;
    for (struct vmi_list *node = queue->previous;
         node != queue && budget->held_back > 0 && budget->used < budget->size;
         node = node->previous) {
        struct vmi_message *message = VMI_CONTAINER_OF(node, struct vmi_message, in_order);
        if (message->is_held_back)
            fetch_held_back(message);
    }
    return before - budget->held_back;
}

bool vmi_fetch_if_stalled(struct vmi_engine *engine, uint64_t now, uint64_t blocked_for)
{
    return vmi_budget_grow_if_stalled(engine, now, blocked_for) && fetch_what_fits(engine) > 0;
}
