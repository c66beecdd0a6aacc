/* Receives, tagged or not; peeking and claiming; multi-receive buffers.
 *
 * The core matches ordinary receives. A multi-receive buffer waits in a list of ours, as do the
 * untagged receives behind it, and takes its messages from the core's unexpected ones: each into a
 * slice, which is a receive of its own. The buffer is released with the last slice to be filled. */
#include "netmod/provider/state.h"

static struct vmi_fi_operation *queued_at(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct vmi_fi_operation, in_queue);
}

/* An entry that says nothing of a message yet. NULL if the context has no queue. */
static struct vmi_fi_completion *add_entry(const struct vmi_fi_operation *operation)
{
    struct vmi_fi_queue *queue = operation->context->receive.queue;
    if (VMI_UNLIKELY(!queue))
        return NULL;
    struct vmi_fi_completion *completion = vmi_fi_queue_add(queue);
    completion->entry = (struct fi_cq_tagged_entry){
        operation->user_context,
        .flags = FI_RECV | (operation->flags & (FI_MSG | FI_TAGGED | FI_MULTI_RECV))};
    completion->source = operation->source;
    completion->overflow = 0;
    completion->text = NULL;
    return completion;
}

static void describe(const struct vmi_fi_operation *operation, const struct vmi_arrival *arrival,
                     struct vmi_fi_completion *completion)
{
    bool is_tagged = operation->flags & FI_TAGGED;
    completion->entry.len = arrival->size;
    completion->entry.tag = is_tagged ? arrival->bits & VMI_FI_TAG_MASK : 0;
    completion->entry.data = arrival->data;
    if (arrival->bits & (is_tagged ? VMI_FI_TAGGED_HAS_DATA : VMI_FI_UNTAGGED_HAS_DATA))
        completion->entry.flags |= FI_REMOTE_CQ_DATA;
    if (!operation->peer)
        completion->source = vmi_fi_source_of(operation->context->endpoint, arrival->source);
}

VMI_NOINLINE static void fail(struct vmi_fi_operation *operation, int error,
                              const struct vmi_fi_peer *peer)
{
    struct vmi_fi_completion *completion = add_entry(operation);
    if (completion) {
        completion->error = error;
        completion->entry.tag = operation->receive.wanted.bits & VMI_FI_TAG_MASK;
        completion->text = vmi_fi_reason_of(peer, error);
    }
    if (!(operation->flags & FI_PEEK))
        vmi_fi_count(operation->context->counters[VMI_FI_RECEIVES], true);
    vmi_fi_operation_free(operation);
}

static void end_slice(struct vmi_fi_operation *slice)
{
    struct vmi_fi_operation *whole = slice->whole;
    if (--whole->slices > 0 || !vmi_list_is_empty(&whole->in_queue))
        return;
    slice->flags |= FI_MULTI_RECV | FI_COMPLETION;
    vmi_fi_operation_free(whole);
}

static void on_received(struct vmi_receive *receive)
{
    struct vmi_fi_operation *operation =
        VMI_CONTAINER_OF(receive, struct vmi_fi_operation, receive);
    struct vmi_fi_context *context = operation->context;
    if (VMI_UNLIKELY(operation->whole))
        end_slice(operation);
    if (VMI_UNLIKELY(receive->arrival.size == VMI_RECEIVE_FAILED)) {
        const struct vmi_fi_peer *peer =
            vmi_fi_peer_with_id(context->endpoint, receive->arrival.source);
        fail(operation, vmi_fi_error_of(peer), peer);
        return;
    }
    bool is_discarded = operation->flags & FI_DISCARD;
    bool is_cut = receive->arrival.size > receive->data.size && !is_discarded;
    if (!is_discarded)
        vmi_fi_count(context->counters[VMI_FI_RECEIVES], is_cut);
    struct vmi_fi_completion *completion =
        operation->flags & FI_COMPLETION || is_cut ? add_entry(operation) : NULL;
    if (VMI_LIKELY(completion)) {
        describe(operation, &receive->arrival, completion);
        completion->entry.buf = receive->data.bytes;
    }
    if (VMI_UNLIKELY(is_cut) && completion) {
        completion->error = FI_ETRUNC;
        completion->entry.len = receive->data.size;
        completion->overflow = receive->arrival.size - receive->data.size;
    }
    vmi_fi_operation_free(operation);
}

static struct vmi_fi_operation *create(struct vmi_fi_context *context, struct vmi_fi_peer *peer,
                                       fi_addr_t source, void *user_context, uint64_t flags)
{
    struct vmi_fi_operation *operation =
        vmi_fi_operation_create(context, peer, user_context, flags | FI_RECV);
    operation->receive.done = on_received;
    operation->receive.posted = false;
    operation->source = source;
    operation->claimed = NULL;
    operation->whole = NULL;
    operation->slices = 0;
    return operation;
}

/* The message has been reserved. */
static void take(struct vmi_fi_operation *operation, struct vmi_message *message)
{
    if (vmi_receive_reserved(message, &operation->receive) == VMI_OK)
        on_received(&operation->receive);
}

/* It takes no more messages. */
static void retire(struct vmi_fi_operation *whole)
{
    vmi_list_remove(&whole->in_queue);
    if (whole->slices > 0)
        return;
    struct vmi_fi_completion *completion = add_entry(whole);
    if (completion)
        completion->entry.flags = FI_MULTI_RECV;
    vmi_fi_operation_free(whole);
}

/* False once the buffer takes no more. Only its first message is ever cut short: any other that
 * does not fit is left to the next buffer. */
static bool take_slice(struct vmi_fi_operation *whole, struct vmi_message *message)
{
    struct vmi_data *rest = &whole->receive.data;
    size_t size = vmi_message_arrival(message)->size;
    if (size > rest->size && rest->size < whole->cursor.size) {
        retire(whole);
        return false;
    }
    struct vmi_fi_operation *slice = create(whole->context, whole->peer, whole->source,
                                            whole->user_context, whole->flags & ~FI_MULTI_RECV);
    slice->whole = whole;
    slice->receive.wanted = whole->receive.wanted;
    slice->receive.data = (struct vmi_data){rest->bytes, VMI_MIN(size, rest->size), NULL};
    rest->bytes += slice->receive.data.size;
    rest->size -= slice->receive.data.size;
    whole->slices++;
    bool has_room = rest->size > 0 && rest->size >= whole->context->least_multi_receive;
    if (!has_room)
        vmi_list_remove(&whole->in_queue);
    vmi_message_reserve(message);
    take(slice, message);
    return has_room;
}

/* For one in our list. With slices being filled, the last of those releases the buffer. */
static void withdraw(struct vmi_fi_operation *operation, int error)
{
    if (operation->slices > 0)
        retire(operation);
    else
        fail(operation, error, operation->peer);
}

static unsigned match(struct vmi_fi_operation *operation)
{
    struct vmi_engine *engine = operation->context->endpoint->engine;
    unsigned count = 0;
    for (struct vmi_message *message; (message = vmi_probe(engine, &operation->receive.wanted));) {
        count++;
        if (!(operation->flags & FI_MULTI_RECV)) {
            vmi_list_remove(&operation->in_queue);
            vmi_message_reserve(message);
            take(operation, message);
            return count;
        }
        if (!take_slice(operation, message))
            return count;
    }
    if (!operation->peer || operation->peer->core->state != VMI_PEER_FAILED)
        return count;
    withdraw(operation, vmi_fi_error_of(operation->peer));
    return count + 1;
}

static struct vmi_match any_untagged(const struct vmi_fi_context *context)
{
    return (struct vmi_match){VMI_FI_UNTAGGED | vmi_fi_context_bits(context->index), VMI_LOW_BITS,
                              VMI_ANY_PEER, 0};
}

unsigned vmi_fi_match_untagged(struct vmi_fi_context *context, bool peers_have_ended)
{
    const struct vmi_match any = any_untagged(context);
    unsigned count = 0;
    vmi_list_for_each (node, &context->unmatched) {
        if (!peers_have_ended && !vmi_probe(context->endpoint->engine, &any))
            break;
        count += match(queued_at(node));
    }
    return count;
}

bool vmi_fi_receive_cancel(struct vmi_fi_operation *operation)
{
    bool is_ours = !vmi_list_is_empty(&operation->in_queue);
    if (operation->claimed || (!is_ours && !vmi_receive_cancel(operation->context->endpoint->engine,
                                                               &operation->receive)))
        return false;
    withdraw(operation, FI_ECANCELED);
    return true;
}

static void discard(struct vmi_fi_operation *operation, struct vmi_message *message)
{
    operation->flags |= FI_DISCARD;
    operation->receive.data = (struct vmi_data){0};
    take(operation, message);
}

VMI_NOINLINE static void peek(struct vmi_fi_operation *operation)
{
    struct vmi_fi_context *context = operation->context;
    struct vmi_fi_endpoint *endpoint = context->endpoint;
    struct vmi_message *message = vmi_probe(endpoint->engine, &operation->receive.wanted);
    if (!message) {
        vmi_fi_progress(context->domain);
        message = vmi_probe(endpoint->engine, &operation->receive.wanted);
    }
    if (!message) {
        const struct vmi_fi_peer *peer = operation->peer;
        bool is_hopeless = peer && peer->core->state == VMI_PEER_FAILED;
        fail(operation, is_hopeless ? vmi_fi_error_of(peer) : FI_ENOMSG, peer);
        return;
    }
    if (operation->flags & (FI_CLAIM | FI_DISCARD))
        vmi_message_reserve(message);
    if (operation->flags & FI_DISCARD) {
        operation->flags |= FI_COMPLETION;
        discard(operation, message);
        return;
    }
    const struct vmi_arrival *arrival = vmi_message_arrival(message);
    struct vmi_fi_completion *completion = add_entry(operation);
    if (completion)
        describe(operation, arrival, completion);
    if (!(operation->flags & FI_CLAIM)) {
        vmi_fi_operation_free(operation);
        return;
    }
    if (!operation->peer) {
        operation->source = vmi_fi_source_of(endpoint, arrival->source);
        operation->peer = vmi_fi_peer_with_id(endpoint, arrival->source);
        operation->peer->users++;
    }
    operation->claimed = message;
    vmi_list_append(&context->claims, &operation->in_queue);
}

static void set_buffer(struct vmi_fi_operation *operation, const struct iovec *pieces, size_t count)
{
    if (VMI_LIKELY(count == 1)) {
        operation->receive.data = (struct vmi_data){pieces->iov_base, pieces->iov_len, NULL};
        operation->cursor.size = pieces->iov_len;
        return;
    }
    vmi_fi_cursor_start(&operation->cursor, pieces, count);
    operation->receive.data = vmi_fi_cursor_data(&operation->cursor);
}

static void redeem(struct vmi_fi_operation *claim, const struct iovec *pieces, size_t count,
                   uint64_t flags)
{
    struct vmi_message *message = claim->claimed;
    vmi_list_remove(&claim->in_queue);
    claim->claimed = NULL;
    claim->flags = flags | FI_RECV;
    set_buffer(claim, pieces, count);
    if (flags & FI_DISCARD)
        discard(claim, message);
    else
        take(claim, message);
}

VMI_NOINLINE static int take_claimed(struct vmi_fi_context *context, const struct iovec *pieces,
                                     size_t count, const void *user_context, uint64_t flags)
{
    vmi_list_for_each (node, &context->claims)
        if (queued_at(node)->user_context == user_context) {
            redeem(queued_at(node), pieces, count, flags);
            return 0;
        }
    return -FI_EINVAL;
}

void vmi_fi_discard_claims(struct vmi_fi_context *context)
{
    vmi_list_for_each (node, &context->claims)
        redeem(queued_at(node), NULL, 0, FI_TAGGED | FI_DISCARD);
}

static inline int check(const struct vmi_fi_context *context, const struct iovec *pieces,
                        size_t count, uint64_t flags)
{
    uint64_t allowed =
        FI_COMPLETION | FI_MORE | FI_RECV | FI_REMOTE_CQ_DATA | VMI_FI_COMPLETION_LEVELS |
        (flags & FI_TAGGED ? FI_TAGGED | FI_PEEK | FI_CLAIM | FI_DISCARD : FI_MSG | FI_MULTI_RECV);
    if (VMI_UNLIKELY(!context->receive.is_enabled))
        return -FI_EOPBADSTATE;
    if (VMI_UNLIKELY(flags & ~allowed || (flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) == FI_DISCARD))
        return -FI_EBADFLAGS;
    if (count != 1 && (flags & FI_MULTI_RECV || vmi_fi_size_of(pieces, count) == SIZE_MAX))
        return -FI_EINVAL;
    return 0;
}

static inline int start(struct vmi_fi_context *context, const struct iovec *pieces, size_t count,
                        fi_addr_t source, struct vmi_match wanted, void *user_context,
                        uint64_t flags)
{
    struct vmi_fi_endpoint *endpoint = context->endpoint;
    struct vmi_fi_peer *peer = NULL;
    if (source != FI_ADDR_UNSPEC && endpoint->capabilities & FI_DIRECTED_RECV) {
        peer = vmi_fi_peer_at(endpoint, source, &(unsigned){0});
        if (VMI_UNLIKELY(!peer))
            return -FI_EINVAL;
        wanted.source = peer->core->id;
        source = vmi_fi_index_of(endpoint->vector, source);
    }
    struct vmi_fi_operation *operation =
        create(context, peer, peer ? source : FI_ADDR_NOTAVAIL, user_context, flags);
    operation->receive.wanted = wanted;
    set_buffer(operation, pieces, count);
    if (VMI_UNLIKELY(flags & FI_PEEK)) {
        peek(operation);
    } else if (!(flags & FI_TAGGED) &&
               (flags & FI_MULTI_RECV || !vmi_list_is_empty(&context->unmatched))) {
        vmi_list_append(&context->unmatched, &operation->in_queue);
        vmi_fi_match_untagged(context, peer && peer->why_ended);
    } else if (vmi_receive_start(endpoint->engine, &operation->receive) == VMI_OK) {
        on_received(&operation->receive);
    }
    return 0;
}

/* flags have FI_MSG or FI_TAGGED. */
static VMI_ALWAYS_INLINE ssize_t post(struct fid_ep *handle, const struct iovec *pieces,
                                      size_t count, fi_addr_t source, uint64_t tag, uint64_t ignore,
                                      void *user_context, uint64_t flags)
{
    struct vmi_fi_context *context = VMI_FI_OBJECT(context, handle);
    int result =
        (tag & ~ignore) > VMI_FI_TAG_MASK ? -FI_EINVAL : check(context, pieces, count, flags);
    if (VMI_UNLIKELY(result != 0))
        return result;
    const struct vmi_match tagged = {(tag & VMI_FI_TAG_MASK) | vmi_fi_context_bits(context->index),
                                     (ignore & VMI_FI_TAG_MASK) | VMI_FI_TAGGED_HAS_DATA,
                                     VMI_ANY_PEER, 0};
    flags |= context->receive.added_flags;
    vmi_fi_lock(context->domain);
    if (VMI_UNLIKELY((flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM))
        result = take_claimed(context, pieces, count, user_context, flags);
    else
        result = start(context, pieces, count, source,
                       flags & FI_TAGGED ? tagged : any_untagged(context), user_context, flags);
    /* A large message that had been waiting now needs progress, which a sleeper must know. */
    context->domain->has_news |= context->domain->has_sleeper;
    vmi_fi_unlock(context->domain);
    return result;
}

static ssize_t post_pieces(struct fid_ep *handle, const struct iovec *pieces, size_t count,
                           fi_addr_t source, uint64_t tag, uint64_t ignore, void *user_context,
                           uint64_t flags)
{
    return post(handle, pieces, count, source, tag, ignore, user_context, flags);
}

static uint64_t default_flags(const struct fid_ep *handle, uint64_t kind)
{
    uint64_t flags = ((const struct vmi_fi_context *) handle)->receive.default_flags;
    return kind | (flags & (kind == FI_TAGGED ? FI_COMPLETION : VMI_FI_RECEIVE_FLAGS));
}

static ssize_t untagged_recvv(struct fid_ep *handle, const struct iovec *pieces,
                              void **descriptors VMI_UNUSED, size_t count, fi_addr_t source,
                              void *context)
{
    return post_pieces(handle, pieces, count, source, 0, 0, context, default_flags(handle, FI_MSG));
}

static ssize_t untagged_recv(struct fid_ep *handle, void *bytes, size_t size, void *descriptor,
                             fi_addr_t source, void *context)
{
    return untagged_recvv(handle, &(struct iovec){bytes, size}, &descriptor, 1, source, context);
}

static ssize_t untagged_recvmsg(struct fid_ep *handle, const struct fi_msg *message, uint64_t flags)
{
    return post_pieces(handle, message->msg_iov, message->iov_count, message->addr, 0, 0,
                       message->context, FI_MSG | flags);
}

static ssize_t tagged_recv(struct fid_ep *handle, void *bytes, size_t size,
                           void *descriptor VMI_UNUSED, fi_addr_t source, uint64_t tag,
                           uint64_t ignore, void *context)
{
    return post(handle, &(struct iovec){bytes, size}, 1, source, tag, ignore, context,
                default_flags(handle, FI_TAGGED));
}

static ssize_t tagged_recvv(struct fid_ep *handle, const struct iovec *pieces,
                            void **descriptors VMI_UNUSED, size_t count, fi_addr_t source,
                            uint64_t tag, uint64_t ignore, void *context)
{
    return post_pieces(handle, pieces, count, source, tag, ignore, context,
                       default_flags(handle, FI_TAGGED));
}

static ssize_t tagged_recvmsg(struct fid_ep *handle, const struct fi_msg_tagged *message,
                              uint64_t flags)
{
    bool has_buffer = !(flags & (FI_PEEK | FI_DISCARD));
    return post_pieces(handle, message->msg_iov, has_buffer ? message->iov_count : 0, message->addr,
                       message->tag, message->ignore, message->context, FI_TAGGED | flags);
}

void vmi_fi_offer_receives(struct fi_ops_msg *untagged, struct fi_ops_tagged *tagged)
{
    untagged->recv = untagged_recv;
    untagged->recvv = untagged_recvv;
    untagged->recvmsg = untagged_recvmsg;
    tagged->recv = tagged_recv;
    tagged->recvv = tagged_recvv;
    tagged->recvmsg = tagged_recvmsg;
}
