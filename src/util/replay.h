/* What has been sent and is kept until the peer acknowledges it, to be sent again after a break.
 * Items are numbered from 0, in the order in which they are added. */
#ifndef VMI_UTIL_REPLAY_H
#define VMI_UTIL_REPLAY_H

#include "util/list.h"

#include <stdint.h>

struct vmi_replay {
    struct vmi_list kept;
    struct vmi_list *unsent; /* the first item that is still to go, or else the list's head */
    uint64_t added, acknowledged;
};

static inline void vmi_replay_init(struct vmi_replay *replay)
{
    *replay = (struct vmi_replay){.unsent = &replay->kept};
    vmi_list_init(&replay->kept);
}

/* Returns the item's number. */
static inline uint64_t vmi_replay_add(struct vmi_replay *replay, struct vmi_list *item)
{
    vmi_list_append(&replay->kept, item);
    if (replay->unsent == &replay->kept)
        replay->unsent = item;
    return replay->added++;
}

/* NULL if all have gone. */
static inline struct vmi_list *vmi_replay_unsent(const struct vmi_replay *replay)
{
    return replay->unsent == &replay->kept ? NULL : replay->unsent;
}

static inline void vmi_replay_mark_sent(struct vmi_replay *replay)
{
    replay->unsent = replay->unsent->next;
}

static inline void vmi_replay_rewind(struct vmi_replay *replay)
{
    replay->unsent = replay->kept.next;
}

/* The peer has so many items, at most as many as were added. Hands over the oldest of those that is
 * still kept, or NULL. */
static inline struct vmi_list *vmi_replay_take_acknowledged(struct vmi_replay *replay,
                                                            uint64_t arrived)
{
    if (replay->acknowledged >= arrived)
        return NULL;
    struct vmi_list *item = replay->kept.next;
    /* NOLINTBEGIN(clang-analyzer-unix.Malloc): an item that was freed has left the list */
    if (replay->unsent == item)
        replay->unsent = item->next;
    vmi_list_remove(item);
    /* NOLINTEND(clang-analyzer-unix.Malloc) */
    replay->acknowledged++;
    return item;
}

#endif
