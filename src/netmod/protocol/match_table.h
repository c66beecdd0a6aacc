/* First-in, first-out queues found by key, in time that does not depend on how much else is
 * queued. Wildcards are ordinary values here. */
#ifndef VMI_NETMOD_PROTOCOL_MATCH_TABLE_H
#define VMI_NETMOD_PROTOCOL_MATCH_TABLE_H

#include "netmod/protocol/envelope.h"
#include "util/list.h"

#include <stdint.h>

/* The wildcards that can be hashed. Any other mask is VMI_IRREGULAR. */
enum { VMI_ANY_SOURCE = 1, VMI_ANY_LOW_BITS = 2, VMI_PATTERNS = 4, VMI_IRREGULAR = VMI_PATTERNS };

static inline unsigned vmi_match_pattern(const struct vmi_match *wanted)
{
    if (wanted->ignore != 0 && wanted->ignore != VMI_LOW_BITS)
        return VMI_IRREGULAR;
    return (wanted->source == VMI_ANY_PEER ? VMI_ANY_SOURCE : 0U) |
           (wanted->ignore ? VMI_ANY_LOW_BITS : 0U);
}

struct vmi_match_key {
    uint64_t bits;
    uint32_t source, pattern;
};

static inline struct vmi_match_key vmi_match_key(uint64_t bits, uint32_t source, unsigned pattern)
{
    return (struct vmi_match_key){pattern & VMI_ANY_LOW_BITS ? bits & ~VMI_LOW_BITS : bits,
                                  pattern & VMI_ANY_SOURCE ? VMI_ANY_PEER : source, pattern};
}

/* Only a queue's first node is in a bucket's chain, so a long queue slows nobody else. */
struct vmi_match_node {
    struct vmi_match_key key;
    struct vmi_match_node *chain; /* the node itself, unless it is a queue's first */
    struct vmi_list queue;        /* a ring with no head */
};

struct vmi_match_table {
    struct vmi_match_node **buckets;
    unsigned bucket_bits;
    size_t queue_count;
};

void vmi_match_table_init(struct vmi_match_table *table);
void vmi_match_table_free(struct vmi_match_table *table);
/* Under node->key. */
void vmi_match_table_append(struct vmi_match_table *table, struct vmi_match_node *node);
struct vmi_match_node *vmi_match_table_first(const struct vmi_match_table *table,
                                             struct vmi_match_key key);
void vmi_match_table_remove(struct vmi_match_table *table, struct vmi_match_node *node);
void vmi_match_table_visit(const struct vmi_match_table *table,
                           void (*visit)(struct vmi_match_node *node, void *context),
                           void *context);

#endif
