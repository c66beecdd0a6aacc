/* One round of progress: take frames in, push what was refused, copy a chunk, run the hooks. */
#include "netmod/protocol/engine.h"

#define BYTES_BETWEEN_POLLS (256 * VMI_KIB)

VMI_NOINLINE static unsigned push_backlogs(struct vmi_engine *engine)
{
    unsigned count = 0;
    vmi_list_for_each (node, &engine->backlogged) {
        struct vmi_peer *peer = VMI_CONTAINER_OF(node, struct vmi_peer, in_backlogged);
        if (!peer->pushing_sends)
            count += vmi_send_push(peer);
        count += vmi_active_push(peer);
        count += vmi_rendezvous_push(peer);
        if (vmi_list_is_empty(&peer->sends) && vmi_list_is_empty(&peer->active_sends) &&
            vmi_list_is_empty(&peer->chunks))
            vmi_list_remove(node);
    }
    return count;
}

unsigned vmi_progress_links(struct vmi_engine *engine)
{
    if (VMI_UNLIKELY(engine->in_links))
        return 0;
    engine->in_links = true;
    unsigned count = vmi_links_poll(engine->links);
    if (VMI_UNLIKELY(!vmi_list_is_empty(&engine->backlogged)))
        count += push_backlogs(engine);
    if (VMI_UNLIKELY(!vmi_list_is_empty(&engine->readable))) {
        vmi_rendezvous_read(engine);
        count++;
    }
    engine->in_links = false;
    return count;
}

VMI_NOINLINE __attribute__((flatten)) unsigned vmi_progress(struct vmi_engine *engine)
{
    unsigned count = vmi_progress_links(engine);
    for (struct vmi_progress_hook *hook = engine->hooks; hook; hook = hook->next)
        count += hook->run(hook);
    if (VMI_UNLIKELY(engine->sleepers > 0) && count > 0)
        vmi_progress_wake(engine);
    return count;
}

bool vmi_progress_is_running(const struct vmi_engine *engine)
{
    return engine->in_links;
}

void vmi_progress_before_send(struct vmi_peer *peer, size_t size)
{
    if (peer->bytes_until_poll < 0) {
        peer->bytes_until_poll = BYTES_BETWEEN_POLLS;
        if (vmi_progress_links(peer->engine) > 0)
            vmi_progress_wake(peer->engine);
    }
    peer->bytes_until_poll -= (int64_t) (size + VMI_MESSAGE_OVERHEAD);
}

void vmi_progress_add_hook(struct vmi_engine *engine, struct vmi_progress_hook *hook)
{
    hook->next = engine->hooks;
    engine->hooks = hook;
}
