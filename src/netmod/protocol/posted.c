#include "netmod/protocol/posted.h"

static struct vmi_receive *receive_at(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct vmi_receive, node.queue);
}

void vmi_posted_init(struct vmi_posted *posted)
{
    vmi_list_init(&posted->recent);
    vmi_list_init(&posted->irregular);
    vmi_match_table_init(&posted->table);
}

void vmi_posted_remove(struct vmi_posted *posted, struct vmi_receive *receive)
{
    bool was_passed = receive->order != 0;
    receive->posted = false;
    posted->passed -= was_passed;
    posted->wildcards -= was_passed && receive->node.key.pattern != 0;
    if (was_passed && receive->node.key.pattern != VMI_IRREGULAR)
        vmi_match_table_remove(&posted->table, &receive->node);
    else
        vmi_list_remove(&receive->node.queue);
}

static struct vmi_receive *find_in_passed(const struct vmi_posted *posted,
                                          const struct vmi_arrival *arrival)
{
    struct vmi_receive *found = NULL;
    for (unsigned pattern = 0; pattern < (posted->wildcards ? VMI_PATTERNS : 1U); pattern++) {
        struct vmi_match_node *node = vmi_match_table_first(
            &posted->table, vmi_match_key(arrival->bits, arrival->source, pattern));
        struct vmi_receive *first = node ? VMI_CONTAINER_OF(node, struct vmi_receive, node) : NULL;
        if (first && (!found || first->order < found->order))
            found = first;
    }
    vmi_list_for_each (node, &posted->irregular) {
        if (found && found->order < receive_at(node)->order)
            break;
        if (vmi_match_accepts(&receive_at(node)->wanted, arrival))
            return receive_at(node);
    }
    return found;
}

/* Files those that it passes, so no receive is passed twice. */
static struct vmi_receive *find_in_recent(struct vmi_posted *posted,
                                          const struct vmi_arrival *arrival)
{
    while (!vmi_list_is_empty(&posted->recent)) {
        struct vmi_receive *receive = vmi_posted_first_recent(posted);
        if (vmi_match_accepts(&receive->wanted, arrival))
            return receive;
        unsigned pattern = vmi_match_pattern(&receive->wanted);
        vmi_list_remove(&receive->node.queue);
        receive->order = ++posted->last_order;
        receive->node.key = vmi_match_key(receive->wanted.bits, receive->wanted.source, pattern);
        posted->passed++;
        posted->wildcards += pattern != 0;
        if (pattern == VMI_IRREGULAR)
            vmi_list_append(&posted->irregular, &receive->node.queue);
        else
            vmi_match_table_append(&posted->table, &receive->node);
    }
    return NULL;
}

struct vmi_receive *vmi_posted_take(struct vmi_posted *posted, const struct vmi_arrival *arrival)
{
    struct vmi_receive *receive = posted->passed ? find_in_passed(posted, arrival) : NULL;
    if (!receive)
        receive = find_in_recent(posted, arrival);
    if (receive)
        vmi_posted_remove(posted, receive);
    return receive;
}

void vmi_posted_visit(struct vmi_posted *posted,
                      void (*visit)(struct vmi_match_node *node, void *context), void *context)
{
    vmi_match_table_visit(&posted->table, visit, context);
    vmi_list_for_each (node, &posted->irregular)
        visit(&receive_at(node)->node, context);
    vmi_list_for_each (node, &posted->recent)
        visit(&receive_at(node)->node, context);
}
