/* Sends, tagged or not. */
#include "netmod/provider/state.h"

#define AWAITS_PEER (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

/* The core forgives a small send to a peer that has left. So do we, if nobody asks how it went. */
static void on_sent(struct vmi_send *send)
{
    struct vmi_fi_operation *operation = VMI_CONTAINER_OF(send, struct vmi_fi_operation, send);
    const struct vmi_fi_peer *peer = operation->peer;
    bool has_failed =
        send->failed || (peer->why_ended && operation->flags & (FI_COMPLETION | AWAITS_PEER));
    vmi_fi_finish(operation, send->cancelled ? FI_ECANCELED
                             : has_failed    ? vmi_fi_error_of(peer)
                                             : 0);
}

static void launch(struct vmi_fi_operation *operation)
{
    if (vmi_send_start(operation->peer->vc, &operation->send) == VMI_OK)
        on_sent(&operation->send);
}

/* A caller that waits for a lone send's delivery posts its next receive late, so in a dialogue each
 * rendezvous would cost a round trip. In a run of sends those overlap, and save a copy. */
static bool goes_unasked(const struct vmi_fi_peer *peer, size_t size, uint64_t flags)
{
    enum { LARGEST_ON_HOST = 64 * 1024, LARGEST = 256 * 1024 };
    if (flags & FI_INJECT)
        return true;
    if (!(flags & AWAITS_PEER) || peer->under_way > 0 || size > LARGEST)
        return false;
    return size <= LARGEST_ON_HOST ||
           !vmi_device_has(vmi_link_device(vmi_vc_link(peer->vc)), VMI_DEVICE_IS_LOCAL);
}

VMI_NOINLINE static int submit(struct vmi_fi_context *context, struct vmi_fi_peer *peer,
                               struct vmi_envelope envelope, const struct iovec *pieces,
                               size_t count, void *user_context, uint64_t flags)
{
    if (flags & FI_INJECT && !vmi_fi_may_copy(peer))
        return -FI_EAGAIN;
    struct vmi_fi_operation *operation =
        vmi_fi_operation_create(context, peer, user_context, flags);
    vmi_fi_operation_take_data(operation, pieces, count);
    struct vmi_send *send = &operation->send;
    send->envelope = envelope;
    send->data = vmi_fi_cursor_data(&operation->cursor);
    send->done = on_sent;
    send->flags = VMI_MESSAGE_NONBLOCKING |
                  (goes_unasked(peer, send->data.size, flags) ? VMI_MESSAGE_NO_HANDSHAKE : 0) |
                  (flags & AWAITS_PEER ? VMI_MESSAGE_CONFIRMED : 0) |
                  (flags & FI_MATCH_COMPLETE ? VMI_MESSAGE_SYNCHRONOUS : 0);
    vmi_fi_submit(operation, launch);
    return 0;
}

/* flags have FI_MSG or FI_TAGGED. */
static VMI_ALWAYS_INLINE ssize_t post(struct fid_ep *handle, const struct iovec *pieces,
                                      size_t count, fi_addr_t address, uint64_t tag, uint64_t data,
                                      void *user_context, uint64_t flags)
{
    struct vmi_fi_context *context = VMI_FI_OBJECT(context, handle);
    size_t size = count == 1 ? pieces->iov_len : vmi_fi_size_of(pieces, count);
    int result = tag > VMI_FI_TAG_MASK ? -FI_EINVAL : vmi_fi_check_transmit(context, flags, size);
    if (VMI_UNLIKELY(result != 0))
        return result;
    struct vmi_envelope envelope = {flags & FI_TAGGED ? tag : VMI_FI_UNTAGGED, 0};
    if (flags & FI_REMOTE_CQ_DATA) {
        envelope.bits |= flags & FI_TAGGED ? VMI_FI_TAGGED_HAS_DATA : VMI_FI_UNTAGGED_HAS_DATA;
        envelope.data = (uint32_t) data;
    }
    flags |= FI_SEND;
    unsigned receiver;
    vmi_fi_lock(context->domain);
    struct vmi_fi_peer *peer = vmi_fi_peer_at(context->endpoint, address, &receiver);
    envelope.bits |= vmi_fi_context_bits(receiver);
    if (VMI_UNLIKELY(!peer))
        result = -FI_EINVAL;
    else if (count == 1 && !(flags & (AWAITS_PEER | FI_FENCE)) &&
             vmi_list_is_empty(&peer->deferred) &&
             vmi_send_now(peer->vc, envelope, pieces->iov_base, size, VMI_MESSAGE_NONBLOCKING))
        vmi_fi_report(context, user_context, flags);
    else
        result = submit(context, peer, envelope, pieces, count, user_context, flags);
    vmi_fi_unlock(context->domain);
    return result;
}

static ssize_t post_pieces(struct fid_ep *handle, const struct iovec *pieces, size_t count,
                           fi_addr_t address, uint64_t tag, uint64_t data, void *user_context,
                           uint64_t flags)
{
    return post(handle, pieces, count, address, tag, data, user_context,
                flags | VMI_FI_OBJECT(context, handle)->transmit.added_flags);
}

static uint64_t defaults_of(const struct fid_ep *handle)
{
    return ((const struct vmi_fi_context *) handle)->transmit.default_flags;
}

static ssize_t post_buffer(struct fid_ep *handle, const void *bytes, size_t size, fi_addr_t address,
                           uint64_t tag, uint64_t data, void *user_context, uint64_t flags)
{
    return post_pieces(handle, &(struct iovec){(void *) bytes, size}, 1, address, tag, data,
                       user_context, flags | defaults_of(handle));
}

__attribute__((flatten)) static ssize_t inject(struct fid_ep *handle, const void *bytes,
                                               size_t size, fi_addr_t address, uint64_t tag,
                                               uint64_t data, uint64_t flags)
{
    return post(handle, &(struct iovec){(void *) bytes, size}, 1, address, tag, data, NULL,
                flags | FI_INJECT);
}

static ssize_t untagged_send(struct fid_ep *handle, const void *bytes, size_t size,
                             void *descriptor VMI_UNUSED, fi_addr_t address, void *context)
{
    return post_buffer(handle, bytes, size, address, 0, 0, context, FI_MSG);
}

static ssize_t untagged_sendv(struct fid_ep *handle, const struct iovec *pieces,
                              void **descriptors VMI_UNUSED, size_t count, fi_addr_t address,
                              void *context)
{
    return post_pieces(handle, pieces, count, address, 0, 0, context, FI_MSG | defaults_of(handle));
}

static ssize_t untagged_sendmsg(struct fid_ep *handle, const struct fi_msg *message, uint64_t flags)
{
    return post_pieces(handle, message->msg_iov, message->iov_count, message->addr, 0,
                       message->data, message->context, FI_MSG | (flags & ~FI_TAGGED));
}

static ssize_t untagged_senddata(struct fid_ep *handle, const void *bytes, size_t size,
                                 void *descriptor VMI_UNUSED, uint64_t data, fi_addr_t address,
                                 void *context)
{
    return post_buffer(handle, bytes, size, address, 0, data, context, FI_MSG | FI_REMOTE_CQ_DATA);
}

static ssize_t untagged_inject(struct fid_ep *handle, const void *bytes, size_t size,
                               fi_addr_t address)
{
    return inject(handle, bytes, size, address, 0, 0, FI_MSG);
}

static ssize_t untagged_injectdata(struct fid_ep *handle, const void *bytes, size_t size,
                                   uint64_t data, fi_addr_t address)
{
    return inject(handle, bytes, size, address, 0, data, FI_MSG | FI_REMOTE_CQ_DATA);
}

static ssize_t tagged_send(struct fid_ep *handle, const void *bytes, size_t size,
                           void *descriptor VMI_UNUSED, fi_addr_t address, uint64_t tag,
                           void *context)
{
    return post_buffer(handle, bytes, size, address, tag, 0, context, FI_TAGGED);
}

static ssize_t tagged_sendv(struct fid_ep *handle, const struct iovec *pieces,
                            void **descriptors VMI_UNUSED, size_t count, fi_addr_t address,
                            uint64_t tag, void *context)
{
    return post_pieces(handle, pieces, count, address, tag, 0, context,
                       FI_TAGGED | defaults_of(handle));
}

static ssize_t tagged_sendmsg(struct fid_ep *handle, const struct fi_msg_tagged *message,
                              uint64_t flags)
{
    return post_pieces(handle, message->msg_iov, message->iov_count, message->addr, message->tag,
                       message->data, message->context, FI_TAGGED | flags);
}

static ssize_t tagged_senddata(struct fid_ep *handle, const void *bytes, size_t size,
                               void *descriptor VMI_UNUSED, uint64_t data, fi_addr_t address,
                               uint64_t tag, void *context)
{
    return post_buffer(handle, bytes, size, address, tag, data, context,
                       FI_TAGGED | FI_REMOTE_CQ_DATA);
}

static ssize_t tagged_inject(struct fid_ep *handle, const void *bytes, size_t size,
                             fi_addr_t address, uint64_t tag)
{
    return inject(handle, bytes, size, address, tag, 0, FI_TAGGED);
}

static ssize_t tagged_injectdata(struct fid_ep *handle, const void *bytes, size_t size,
                                 uint64_t data, fi_addr_t address, uint64_t tag)
{
    return inject(handle, bytes, size, address, tag, data, FI_TAGGED | FI_REMOTE_CQ_DATA);
}

void vmi_fi_offer_sends(struct fi_ops_msg *untagged, struct fi_ops_tagged *tagged)
{
    untagged->send = untagged_send;
    untagged->sendv = untagged_sendv;
    untagged->sendmsg = untagged_sendmsg;
    untagged->senddata = untagged_senddata;
    untagged->inject = untagged_inject;
    untagged->injectdata = untagged_injectdata;
    tagged->send = tagged_send;
    tagged->sendv = tagged_sendv;
    tagged->sendmsg = tagged_sendmsg;
    tagged->senddata = tagged_senddata;
    tagged->inject = tagged_inject;
    tagged->injectdata = tagged_injectdata;
}
