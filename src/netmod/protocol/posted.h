/* Receives that wait for their message. */
#ifndef VMI_NETMOD_PROTOCOL_POSTED_H
#define VMI_NETMOD_PROTOCOL_POSTED_H

#include "netmod/protocol/protocol.h"

struct vmi_posted {
    /* Posted when no other was, so it is the oldest. Most receives never reach the table. */
    struct vmi_receive *oldest;
    struct vmi_match_table table;
    size_t wildcards; /* in the table */
    uint64_t next_order;
};

static inline void vmi_posted_add(struct vmi_posted *posted, struct vmi_envelope wanted,
                                  struct vmi_receive *receive)
{
    receive->posted = true;
    receive->node.key = wanted;
    if (!posted->oldest && posted->table.queue_count == 0) {
        posted->oldest = receive;
        return;
    }
    receive->order = posted->next_order++;
    posted->wildcards += vmi_envelope_pattern(wanted) != 0;
    vmi_match_table_append(&posted->table, &receive->node);
}

static inline void vmi_posted_remove(struct vmi_posted *posted, struct vmi_receive *receive)
{
    receive->posted = false;
    if (receive == posted->oldest) {
        posted->oldest = NULL;
        return;
    }
    posted->wildcards -= vmi_envelope_pattern(receive->node.key) != 0;
    vmi_match_table_remove(&posted->table, &receive->node);
}

/* The oldest receive that matches a message, or NULL. */
static inline struct vmi_receive *vmi_posted_find(const struct vmi_posted *posted,
                                                  struct vmi_envelope message)
{
    if (posted->oldest && vmi_envelope_matches(posted->oldest->node.key, message))
        return posted->oldest;
    struct vmi_receive *found = NULL;
    for (unsigned pattern = 0; pattern < (posted->wildcards ? VMI_PATTERNS : 1U); pattern++) {
        struct vmi_match_node *node =
            vmi_match_table_first(&posted->table, vmi_envelope_widen(message, pattern));
        struct vmi_receive *first = node ? VMI_CONTAINER_OF(node, struct vmi_receive, node) : NULL;
        if (first && (!found || first->order < found->order))
            found = first;
    }
    return found;
}

#endif
