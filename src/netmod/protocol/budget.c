/* The budget for unexpected messages. Past it, senders hold even small messages back, and only
 * offer them. A program may rely on more buffering, and would then wait for ever. So a receiver
 * that gets nowhere doubles its budget, up to -unexpected-limit, and fetches what was held back.
 *
 *   event                                      action
 *   more is held than the budget               THROTTLE 1, to each peer that sends
 *   less than half of it                       THROTTLE 0
 *   less than half of the first budget         back to the first budget
 *   sends are held back, and we get nowhere    double it if it is used up; THROTTLE 0; fetch them
 */
#include "netmod/protocol/engine.h"

#include "util/clock.h"
#include "util/memory.h"

#define FIRST_BUDGET (8 * VMI_MIB)
/* How long a blocked rank waits before a step, for each MiB of its budget. */
#define BLOCKED_PATIENCE (2 * VMI_MILLISECOND)
/* How long any other does, if it takes no unexpected message. It may poll between computations. */
#define POLLING_PATIENCE (2 * VMI_SECOND)

static size_t limit_of(const struct vmi_engine *engine)
{
    return engine->setup.config->unexpected_limit;
}

void vmi_budget_init(struct vmi_engine *engine)
{
    struct vmi_budget *budget = &engine->budget;
    budget->size = budget->first_size = VMI_MIN(FIRST_BUDGET, limit_of(engine));
    vmi_list_init(&budget->throttled);
}

static void tell(struct vmi_peer *peer, bool exceeded)
{
    vmi_peer_control(peer, vmi_head_of(VMI_FRAME_THROTTLE, 0, exceeded), NULL, 0, 0);
}

static void lift_throttles(struct vmi_budget *budget)
{
    vmi_list_for_each (node, &budget->throttled) {
        vmi_list_remove(node);
        tell(VMI_CONTAINER_OF(node, struct vmi_peer, in_throttled), false);
    }
}

void vmi_budget_charge(struct vmi_peer *peer, size_t bytes)
{
    struct vmi_budget *budget = &peer->engine->budget;
    struct vmi_counters *counters = &peer->engine->counters;
    budget->used += bytes;
    counters->unexpected_peak_bytes = VMI_MAX(counters->unexpected_peak_bytes, budget->used);
    if (budget->used > budget->size && vmi_list_is_empty(&peer->in_throttled)) {
        vmi_list_append(&budget->throttled, &peer->in_throttled);
        tell(peer, true);
    }
}

void vmi_budget_refund(struct vmi_budget *budget, size_t bytes)
{
    budget->used -= bytes;
    budget->stalled_since = 0;
    if (budget->used < budget->first_size / 2)
        budget->size = budget->first_size;
    if (budget->used < budget->size / 2)
        lift_throttles(budget);
}

static void on_fetched(struct vmi_receive *receive)
{
    struct vmi_fetch *fetch = VMI_CONTAINER_OF(receive, struct vmi_fetch, receive);
    struct vmi_receive *matched = fetch->matched;
    fetch->is_over = true;
    if (matched && vmi_budget_take_fetched(fetch->message, matched) == VMI_OK)
        matched->done(matched);
}

vmi_status vmi_budget_take_fetched(struct vmi_message *message, struct vmi_receive *receive)
{
    struct vmi_fetch *fetch = message->fetch;
    fetch->matched = receive;
    if (!fetch->is_over)
        return VMI_PENDING;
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
    message->peer->engine->budget.held_back--;
    vmi_budget_charge(message->peer, sizeof *fetch + size);
    fetch->is_over = vmi_rendezvous_accept(message->peer, &fetch->receive, message->bytes,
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

bool vmi_engine_is_at_unexpected_limit(const struct vmi_engine *engine)
{
    return engine->budget.held_back > 0 && engine->budget.used >= limit_of(engine);
}

bool vmi_budget_relieve(struct vmi_engine *engine, uint64_t now, uint64_t blocked_for)
{
    struct vmi_budget *budget = &engine->budget;
    if (budget->stalled_since == 0)
        budget->stalled_since = now;
    uint64_t stalled_for = now - budget->stalled_since;
    if (vmi_engine_is_at_unexpected_limit(engine) ||
        (VMI_MIN(blocked_for, stalled_for) < budget->size / VMI_MIB * BLOCKED_PATIENCE &&
         stalled_for < POLLING_PATIENCE))
        return false;
    budget->stalled_since = 0;
    while (budget->size <= budget->used)
        budget->size = VMI_MIN(2 * budget->size, limit_of(engine));
    lift_throttles(budget);
    return fetch_what_fits(engine) > 0;
}
