/* An intrusive, circular, doubly linked list. The head is a node that belongs to no item. */
#ifndef VMI_UTIL_LIST_H
#define VMI_UTIL_LIST_H

#include "util/base.h"

#include <stdbool.h>

struct vmi_list {
    struct vmi_list *next, *previous;
};

static inline void vmi_list_init(struct vmi_list *head)
{
    head->next = head->previous = head;
}

/* For an item's node that was initialised or removed: whether it is in no list. */
static inline bool vmi_list_is_empty(const struct vmi_list *head)
{
    return head->next == head;
}

static inline void vmi_list_append(struct vmi_list *head, struct vmi_list *node)
{
    node->next = head;
    node->previous = head->previous;
    head->previous->next = node;
    head->previous = node;
}

static inline void vmi_list_remove(struct vmi_list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    vmi_list_init(node);
}

/* The body may remove the current node, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): node is declared here */
#define vmi_list_for_each(node, head)                                                              \
    for (struct vmi_list *node = (head)->next, *node##_next = (node)->next; (node) != (head);      \
         (node) = node##_next, node##_next = (node)->next)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
