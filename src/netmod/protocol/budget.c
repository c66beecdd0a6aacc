/* The budget for unexpected messages. Past it, senders hold even small messages back, and only
 * offer them. A program may rely on more buffering, and would then wait for ever. So a receiver
 * that gets nowhere doubles its budget, up to -unexpected-limit, and fetches what was held back.
 *
 *   event                                      action
 *   more is held than the budget               THROTTLE 1, to each peer that sends; tell the links
 *   less than half of it                       THROTTLE 0
 *   less than half of the first budget         back to the first budget
 *   sends are held back, and we get nowhere    double it if it is used up; THROTTLE 0; fetch them
 */
#include "netmod/protocol/engine.h"

#include "util/clock.h"

#define FIRST_BUDGET (8 * VMI_MIB)
/* How long a blocked rank waits before a step, for each MiB of its budget. */
#define BLOCKED_PATIENCE (2 * VMI_MILLISECOND)
/* And so much more where it may only be waiting for a round trip to another site. */
#define PATIENCE_BETWEEN_SITES (500 * VMI_MILLISECOND)
/* How long any other does, if it takes no unexpected message. It may poll between computations. */
#define POLLING_PATIENCE (2 * VMI_SECOND)

static size_t limit_of(const struct vmi_engine *engine)
{
    return engine->setup.links.config->unexpected_limit;
}

void vmi_budget_init(struct vmi_engine *engine)
{
    struct vmi_budget *budget = &engine->budget;
    budget->size = budget->first_size = VMI_MIN(FIRST_BUDGET, limit_of(engine));
    vmi_list_init(&budget->throttled);
}

static void tell(struct vmi_vc *vc, bool exceeded)
{
    vmi_vc_control(vc, vmi_head_of(VMI_FRAME_THROTTLE, 0, exceeded), NULL, 0, 0);
}

static void lift_throttles(struct vmi_budget *budget)
{
    if (!vmi_list_is_empty(&budget->throttled))
        vmi_links_throttle(VMI_CONTAINER_OF(budget, struct vmi_engine, budget)->links, false);
    vmi_list_for_each (node, &budget->throttled) {
        vmi_list_remove(node);
        tell(VMI_CONTAINER_OF(node, struct vmi_vc, in_throttled), false);
    }
}

void vmi_budget_charge(struct vmi_vc *vc, size_t bytes)
{
    struct vmi_budget *budget = &vc->engine->budget;
    struct vmi_counters *counters = &vc->engine->counters;
    budget->used += bytes;
    counters->unexpected_peak_bytes = VMI_MAX(counters->unexpected_peak_bytes, budget->used);
    if (budget->used > budget->size && vmi_list_is_empty(&vc->in_throttled)) {
        if (vmi_list_is_empty(&budget->throttled))
            vmi_links_throttle(vc->engine->links, true);
        vmi_list_append(&budget->throttled, &vc->in_throttled);
        tell(vc, true);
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

bool vmi_engine_is_at_unexpected_limit(const struct vmi_engine *engine)
{
    return engine->budget.held_back > 0 && engine->budget.used >= limit_of(engine);
}

bool vmi_budget_grow_if_stalled(struct vmi_engine *engine, uint64_t now, uint64_t blocked_for)
{
    struct vmi_budget *budget = &engine->budget;
    if (budget->stalled_since == 0)
        budget->stalled_since = now;
    uint64_t stalled_for = now - budget->stalled_since;
    uint64_t patience = budget->size / VMI_MIB * BLOCKED_PATIENCE;
    if (budget->used >= budget->size / 2 && engine->setup.links.roster->site_count > 1)
        patience += PATIENCE_BETWEEN_SITES;
    if (vmi_engine_is_at_unexpected_limit(engine) ||
        (VMI_MIN(blocked_for, stalled_for) < patience && stalled_for < POLLING_PATIENCE))
        return false;
    budget->stalled_since = 0;
    while (budget->size <= budget->used)
        budget->size = VMI_MIN(2 * budget->size, limit_of(engine));
    lift_throttles(budget);
    return true;
}
