/* Receives that wait for their message. Most are matched in the order in which they were posted, so
 * one enters the table only when a message has passed it by. */
#ifndef VMI_NETMOD_PROTOCOL_POSTED_H
#define VMI_NETMOD_PROTOCOL_POSTED_H

#include "netmod/protocol/protocol.h"
#include "util/base.h"

struct vmi_posted {
    struct vmi_list recent; /* in order, and all newer than those that were passed by */
    struct vmi_match_table table;
    struct vmi_list irregular; /* in order: those that were passed by, and cannot be hashed */
    size_t passed, wildcards;
    uint64_t last_order;
};

void vmi_posted_init(struct vmi_posted *posted);
void vmi_posted_remove(struct vmi_posted *posted, struct vmi_receive *receive);
/* Removes and returns the oldest receive that matches a message, or NULL. */
struct vmi_receive *vmi_posted_take(struct vmi_posted *posted, const struct vmi_arrival *arrival);
void vmi_posted_visit(struct vmi_posted *posted,
                      void (*visit)(struct vmi_match_node *node, void *context), void *context);

static inline void vmi_posted_add(struct vmi_posted *posted, struct vmi_receive *receive)
{
    receive->posted = true;
    receive->order = 0;
    vmi_list_append(&posted->recent, &receive->node.queue);
}

static inline bool vmi_posted_is_empty(const struct vmi_posted *posted)
{
    return posted->passed == 0 && vmi_list_is_empty(&posted->recent);
}

static inline struct vmi_receive *vmi_posted_first_recent(const struct vmi_posted *posted)
{
    return VMI_CONTAINER_OF(posted->recent.next, struct vmi_receive, node.queue);
}

/* The oldest receive of all, if it matches the message and none was passed by. */
static inline struct vmi_receive *vmi_posted_next(const struct vmi_posted *posted,
                                                  const struct vmi_arrival *arrival)
{
    if (posted->passed > 0 || vmi_list_is_empty(&posted->recent))
        return NULL;
    struct vmi_receive *first = vmi_posted_first_recent(posted);
    return vmi_match_accepts(&first->wanted, arrival) ? first : NULL;
}

static inline void vmi_posted_remove_recent(struct vmi_receive *receive)
{
    receive->posted = false;
    vmi_list_remove(&receive->node.queue);
}

#endif
