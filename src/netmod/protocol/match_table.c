#include "netmod/protocol/match_table.h"

#include "util/memory.h"

#include <stdlib.h>

enum { FIRST_BUCKET_BITS = 6 };

static void make_buckets(struct vmi_match_table *table, unsigned bits)
{
    table->bucket_bits = bits;
    table->buckets = vmi_allocate_zeroed((size_t) 1 << bits, sizeof(struct vmi_match_node *));
}

void vmi_match_table_init(struct vmi_match_table *table)
{
    table->queue_count = 0;
    make_buckets(table, FIRST_BUCKET_BITS);
}

void vmi_match_table_free(struct vmi_match_table *table)
{
    free(table->buckets);
}

/* The pointer to the first node with this key, or the null one that ends its bucket. */
static inline struct vmi_match_node **find(const struct vmi_match_table *table,
                                           struct vmi_match_key key)
{
    uint64_t hash =
        (uint32_t) key.bits * UINT64_C(0x9e3779b97f4a7c15) +
        ((key.bits & ~VMI_LOW_BITS) >> 29 | key.pattern) * UINT64_C(0xd6e8feb86659fd93) +
        key.source * UINT64_C(0xc2b2ae3d27d4eb4f);
    struct vmi_match_node **at = &table->buckets[hash >> (64 - table->bucket_bits)];
    while (*at && ((*at)->key.bits != key.bits || (*at)->key.source != key.source ||
                   (*at)->key.pattern != key.pattern))
        at = &(*at)->chain;
    return at;
}

VMI_NOINLINE static void grow(struct vmi_match_table *table)
{
    struct vmi_match_node **old = table->buckets;
    size_t old_count = (size_t) 1 << table->bucket_bits;
    make_buckets(table, table->bucket_bits + 2);
    for (size_t bucket = 0; bucket < old_count; bucket++)
        while (old[bucket]) {
            struct vmi_match_node *node = old[bucket];
            old[bucket] = node->chain;
            node->chain = NULL;
            *find(table, node->key) = node;
        }
    free(old);
}

void vmi_match_table_append(struct vmi_match_table *table, struct vmi_match_node *node)
{
    struct vmi_match_node **at = find(table, node->key);
    if (*at) {
        node->chain = node;
        vmi_list_append(&(*at)->queue, &node->queue);
        return;
    }
    vmi_list_init(&node->queue);
    node->chain = NULL;
    *at = node;
    if (VMI_UNLIKELY(++table->queue_count >> table->bucket_bits))
        grow(table);
}

struct vmi_match_node *vmi_match_table_first(const struct vmi_match_table *table,
                                             struct vmi_match_key key)
{
    return *find(table, key);
}

void vmi_match_table_remove(struct vmi_match_table *table, struct vmi_match_node *node)
{
    if (node->chain != node) {
        struct vmi_match_node **at = find(table, node->key);
        if (vmi_list_is_empty(&node->queue)) {
            *at = node->chain;
            table->queue_count--;
            return;
        }
        *at = VMI_CONTAINER_OF(node->queue.next, struct vmi_match_node, queue);

        (*at)->chain = node->chain;
    }
    vmi_list_remove(&node->queue);
}

void vmi_match_table_visit(const struct vmi_match_table *table,
                           void (*visit)(struct vmi_match_node *node, void *context), void *context)
{
    for (size_t bucket = 0; bucket < (size_t) 1 << table->bucket_bits; bucket++)
        for (struct vmi_match_node *first = table->buckets[bucket]; first; first = first->chain) {
            visit(first, context);
            vmi_list_for_each (node, &first->queue)
                visit(VMI_CONTAINER_OF(node, struct vmi_match_node, queue), context);
        }
}
