#include "netmod/protocol/engine.h"

#include "util/memory.h"

#include <stdlib.h>

#define POOL_IDLE_LIMIT (4 * VMI_MIB)

static struct vmi_message *message_of(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct vmi_message, in_order);
}

void vmi_unexpected_init(struct vmi_unexpected *unexpected)
{
    vmi_list_init(&unexpected->in_order);
    vmi_match_table_init(&unexpected->table);
    for (unsigned pool = 0; pool < VMI_POOLS; pool++)
        vmi_list_init(&unexpected->pools[pool]);
}

static void free_messages(struct vmi_list *list)
{
    vmi_list_for_each (node, list) {
        free(message_of(node)->fetch);
        free(message_of(node));
    }
}

void vmi_unexpected_free(struct vmi_unexpected *unexpected)
{
    free_messages(&unexpected->in_order);
    for (unsigned pool = 0; pool < VMI_POOLS; pool++)
        free_messages(&unexpected->pools[pool]);
    vmi_match_table_free(&unexpected->table);
}

static unsigned pool_for(size_t size)
{
    size_t beyond_smallest = (size - (size > 0)) >> VMI_POOL_SMALLEST_BITS;
    return beyond_smallest ? 64U - (unsigned) __builtin_clzll(beyond_smallest) : 0;
}

static struct vmi_message *allocate(struct vmi_unexpected *unexpected, size_t size, bool pooled)
{
    struct vmi_list *pool = pooled ? &unexpected->pools[pool_for(size)] : NULL;
    if (pool && !vmi_list_is_empty(pool)) {
        struct vmi_message *idle = message_of(pool->previous);
        vmi_list_remove(&idle->in_order);
        unexpected->pooled_idle_bytes -= sizeof *idle + idle->capacity;
        return idle;
    }
    size_t capacity = pooled ? (size_t) 1 << (pool_for(size) + VMI_POOL_SMALLEST_BITS) : size;
    struct vmi_message *message = vmi_allocate(sizeof *message + capacity);
    message->capacity = capacity;
    message->is_pooled = pooled;
    return message;
}

static void index_message(struct vmi_unexpected *unexpected, struct vmi_message *message,
                          unsigned pattern)
{
    message->nodes[pattern].key =
        vmi_match_key(message->arrival.bits, message->arrival.source, pattern);
    vmi_match_table_append(&unexpected->table, &message->nodes[pattern]);
}

struct vmi_message *vmi_unexpected_add(struct vmi_vc *vc, struct vmi_arrival arrival, size_t kept,
                                       bool is_offer)
{
    struct vmi_engine *engine = vc->engine;
    struct vmi_unexpected *unexpected = &engine->unexpected;
    bool pooled = !is_offer && pool_for(kept) < VMI_POOLS &&
                  unexpected->pooled_in_use < engine->setup.links.config->eagerunexcount;
    unexpected->pooled_in_use += pooled;
    engine->counters.unexpected_offers += is_offer;
    engine->counters.unexpected_pooled += pooled;
    engine->counters.unexpected_copied_out += !is_offer && !pooled;

    struct vmi_message *message = allocate(unexpected, kept, pooled);
    message->arrival = arrival;
    message->vc = vc;
    message->send = 0;
    message->is_offer = is_offer;
    message->is_held_back = false;
    message->fetch = NULL;
    message->kept = kept;
    vmi_list_append(&unexpected->in_order, &message->in_order);
    for (unsigned patterns = unexpected->indexed; patterns; patterns &= patterns - 1)
        index_message(unexpected, message, (unsigned) __builtin_ctz(patterns));
    vmi_budget_charge(vc, sizeof *message + message->capacity);
    return message;
}

struct vmi_message *vmi_probe(struct vmi_engine *engine, const struct vmi_match *wanted)
{
    struct vmi_unexpected *unexpected = &engine->unexpected;
    if (vmi_list_is_empty(&unexpected->in_order))
        return NULL;
    struct vmi_message *oldest = message_of(unexpected->in_order.next);
    if (vmi_match_accepts(wanted, &oldest->arrival))
        return oldest;

    unsigned pattern = vmi_match_pattern(wanted);
    if (pattern == VMI_IRREGULAR) {
        vmi_list_for_each (node, &unexpected->in_order)
            if (vmi_match_accepts(wanted, &message_of(node)->arrival))
                return message_of(node);
        return NULL;
    }
    if (!(unexpected->indexed & 1U << pattern)) {
        unexpected->indexed |= 1U << pattern;
        vmi_list_for_each (node, &unexpected->in_order)
            index_message(unexpected, message_of(node), pattern);
    }
    struct vmi_match_node *node = vmi_match_table_first(
        &unexpected->table, vmi_match_key(wanted->bits, wanted->source, pattern));
    return node ? VMI_CONTAINER_OF(node - pattern, struct vmi_message, nodes) : NULL;
}

const struct vmi_arrival *vmi_message_arrival(const struct vmi_message *message)
{
    return &message->arrival;
}

void vmi_message_reserve(struct vmi_message *message)
{
    struct vmi_unexpected *unexpected = &message->vc->engine->unexpected;
    for (unsigned patterns = unexpected->indexed; patterns; patterns &= patterns - 1)
        vmi_match_table_remove(&unexpected->table, &message->nodes[__builtin_ctz(patterns)]);
    vmi_list_remove(&message->in_order);
    message->vc->engine->budget.held_back -= message->is_held_back;
    if (vmi_list_is_empty(&unexpected->in_order))
        unexpected->indexed = 0;
}

void vmi_unexpected_release(struct vmi_message *message)
{
    struct vmi_unexpected *unexpected = &message->vc->engine->unexpected;
    size_t footprint = sizeof *message + message->capacity;
    size_t fetched = 0;
    if (VMI_UNLIKELY(message->fetch)) {
        fetched = sizeof *message->fetch + message->arrival.size;
        free(message->fetch);
    }
    vmi_budget_refund(&message->vc->engine->budget, footprint + fetched);
    unexpected->pooled_in_use -= message->is_pooled;
    if (message->is_pooled && unexpected->pooled_idle_bytes + footprint <= POOL_IDLE_LIMIT) {
        unexpected->pooled_idle_bytes += footprint;
        vmi_list_append(&unexpected->pools[pool_for(message->capacity)], &message->in_order);
    } else {
        free(message);
    }
}

/* Nobody waits for it, and nothing more of it is to come. */
static bool is_settled(const struct vmi_message *message)
{
    return message->fetch ? message->fetch->is_over
                          : !message->send && message != message->vc->inflow.message;
}

void vmi_unexpected_drop(struct vmi_message *message)
{
    vmi_message_reserve(message);
    vmi_unexpected_release(message);
}

void vmi_engine_drop(struct vmi_engine *engine, const struct vmi_match *unwanted)
{
    if (!vmi_probe(engine, unwanted))
        return;
    vmi_list_for_each (node, &engine->unexpected.in_order)
        if (vmi_match_accepts(unwanted, &message_of(node)->arrival) && is_settled(message_of(node)))
            vmi_unexpected_drop(message_of(node));
}

void vmi_unexpected_drop_from(struct vmi_vc *vc)
{
    vmi_list_for_each (node, &vc->engine->unexpected.in_order)
        if (message_of(node)->vc == vc)
            vmi_unexpected_drop(message_of(node));
}

static void lose(struct vmi_message *message)
{
    message->is_offer = true;
    message->kept = 0;
}

void vmi_unexpected_lose_link(struct vmi_vc *vc, struct vmi_message *partial)
{
    if (partial)
        lose(partial);
    vmi_list_for_each (node, &vc->engine->unexpected.in_order) {
        struct vmi_message *message = message_of(node);
        if (message->vc != vc)
            continue;
        vc->engine->budget.held_back -= message->is_held_back;
        message->is_held_back = false;
        message->send = 0;
        if (message->is_offer)
            lose(message);
    }
}

struct vmi_message *vmi_unexpected_find_send(struct vmi_vc *vc, uint32_t send)
{
    vmi_list_for_each (node, &vc->engine->unexpected.in_order)
        if (message_of(node)->vc == vc && message_of(node)->send == send)
            return message_of(node);
    return NULL;
}
