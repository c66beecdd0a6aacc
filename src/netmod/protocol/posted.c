#include "netmod/protocol/posted.h"

void vmi_posted_init(struct vmi_posted *posted)
{
    vmi_list_init(&posted->recent);
    vmi_match_table_init(&posted->table);
}

void vmi_posted_remove(struct vmi_posted *posted, struct vmi_receive *receive)
{
    if (receive->order == 0) {
        vmi_posted_remove_recent(receive);
        return;
    }
    receive->posted = false;
    posted->wildcards -= vmi_envelope_pattern(receive->node.key) != 0;
    vmi_match_table_remove(&posted->table, &receive->node);
}

static struct vmi_receive *find_in_table(const struct vmi_posted *posted,
                                         struct vmi_envelope message)
{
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

/* Moves those that it passes into the table, so no receive is passed twice. */
static struct vmi_receive *find_in_recent(struct vmi_posted *posted, struct vmi_envelope message)
{
    while (!vmi_list_is_empty(&posted->recent)) {
        struct vmi_receive *receive = vmi_posted_first_recent(posted);
        if (vmi_envelope_matches(receive->node.key, message))
            return receive;
        vmi_list_remove(&receive->node.queue);
        receive->order = ++posted->last_order;
        posted->wildcards += vmi_envelope_pattern(receive->node.key) != 0;
        vmi_match_table_append(&posted->table, &receive->node);
    }
    return NULL;
}

struct vmi_receive *vmi_posted_take(struct vmi_posted *posted, struct vmi_envelope message)
{
    struct vmi_receive *receive = posted->table.queue_count ? find_in_table(posted, message) : NULL;
    if (!receive)
        receive = find_in_recent(posted, message);
    if (receive)
        vmi_posted_remove(posted, receive);
    return receive;
}

void vmi_posted_visit(struct vmi_posted *posted,
                      void (*visit)(struct vmi_match_node *node, void *context), void *context)
{
    vmi_match_table_visit(&posted->table, visit, context);
    vmi_list_for_each (node, &posted->recent)
        visit(VMI_CONTAINER_OF(node, struct vmi_match_node, queue), context);
}
