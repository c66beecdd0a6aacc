/* The link thread does what must go on while the rank computes. It is an event loop, whose
 * callbacks run under the guard and deliver no frame. Whoever holds the guard may give it timers
 * and watches; it starts with the first that it gets after vmi_link_thread_allow. */
#ifndef VMI_NETMOD_BASE_LINK_THREAD_H
#define VMI_NETMOD_BASE_LINK_THREAD_H

#include "netmod/base/guard.h"
#include "util/clock.h"
#include "util/list.h"

struct vmi_link_thread;

struct vmi_watch {
    void (*ready)(struct vmi_watch *watch);
};

/* Idle again when it runs. */
struct vmi_timer {
    void (*run)(struct vmi_timer *timer, uint64_t now);
    uint64_t due;
    struct vmi_link_thread *thread;
    struct vmi_timer *next;
};

struct vmi_link_thread *vmi_link_thread_create(struct vmi_guard *guard);
void vmi_link_thread_allow(struct vmi_link_thread *thread);
/* These two are called without the guard. After the first, no callback runs. */
void vmi_link_thread_stop(struct vmi_link_thread *thread);
void vmi_link_thread_destroy(struct vmi_link_thread *thread);

/* As epoll_ctl. */
void vmi_link_thread_watch(struct vmi_link_thread *thread, int operation, int descriptor,
                           uint32_t events, struct vmi_watch *watch);

/* The timer lasts until the thread stops. */
void vmi_timer_init(struct vmi_timer *timer, struct vmi_link_thread *thread,
                    void (*run_timer)(struct vmi_timer *timer, uint64_t now));
/* Brings the timer forward, if that is sooner. */
void vmi_timer_run_by(struct vmi_timer *timer, uint64_t deadline);

#endif
