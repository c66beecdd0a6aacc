/* First-in, first-out queues found by envelope, in time that does not depend on how much else is
 * queued. Wildcards are ordinary values here. */
#ifndef VMI_NETMOD_PROTOCOL_MATCH_TABLE_H
#define VMI_NETMOD_PROTOCOL_MATCH_TABLE_H

#include "util/list.h"

#include <stdint.h>

/* As the source or tag of a receive. */
enum { VMI_ANY = -1 };

struct vmi_envelope {
    uint32_t context;
    int32_t source, tag;
};

/* The bits say which fields are wildcards. */
enum { VMI_ANY_SOURCE = 1, VMI_ANY_TAG = 2, VMI_PATTERNS = 4 };

static inline unsigned vmi_envelope_pattern(struct vmi_envelope envelope)
{
    return (envelope.source == VMI_ANY ? VMI_ANY_SOURCE : 0U) |
           (envelope.tag == VMI_ANY ? VMI_ANY_TAG : 0U);
}

static inline struct vmi_envelope vmi_envelope_widen(struct vmi_envelope envelope, unsigned pattern)
{
    return (struct vmi_envelope){envelope.context,
                                 pattern & VMI_ANY_SOURCE ? VMI_ANY : envelope.source,
                                 pattern & VMI_ANY_TAG ? VMI_ANY : envelope.tag};
}

static inline bool vmi_envelope_matches(struct vmi_envelope wanted, struct vmi_envelope message)
{
    return wanted.context == message.context &&
           (wanted.source == message.source || wanted.source == VMI_ANY) &&
           (wanted.tag == message.tag || wanted.tag == VMI_ANY);
}

/* Only a queue's first node is in a bucket's chain, so a long queue slows nobody else. */
struct vmi_match_node {
    struct vmi_envelope key;
    bool is_first;
    struct vmi_match_node *chain;
    struct vmi_list queue; /* a ring with no head */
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
                                             struct vmi_envelope key);
void vmi_match_table_remove(struct vmi_match_table *table, struct vmi_match_node *node);
void vmi_match_table_visit(const struct vmi_match_table *table,
                           void (*visit)(struct vmi_match_node *node, void *context),
                           void *context);

#endif
