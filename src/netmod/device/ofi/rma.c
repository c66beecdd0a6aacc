/* Handing writes and reads to the provider. */
#include "netmod/device/ofi/state.h"

#include <rdma/fi_rma.h>

/* A frame that follows a put must find its bytes in place. In shared memory a copy is complete only
 * when it has been made. On sockets the frame takes the same stream, unless that was reset in
 * between and the put lost with it. So the peer counts such puts. */
static uint64_t completion_for_puts(const struct vmi_ofi *ofi)
{
    const struct fi_info *info = ofi->provider.info;
    if (ofi->provider.medium == VMI_OFI_MEMORY)
        return 0;
    bool can_count = ofi->provider.medium == VMI_OFI_SOCKETS &&
                     info->tx_attr->msg_order & FI_ORDER_SAW &&
                     info->domain_attr->cq_data_size >= sizeof(uint64_t) &&
                     !((info->mode | info->rx_attr->mode) & FI_RX_CQ_DATA);
    return can_count ? FI_REMOTE_CQ_DATA : FI_DELIVERY_COMPLETE;
}

vmi_status vmi_ofi_start_copies(struct vmi_ofi_copy *first, bool puts)
{
    struct vmi_ofi_endpoint *endpoint = first->operation.endpoint;
    struct vmi_ofi *ofi = endpoint->device;
    struct iovec local[VMI_OFI_PUTS_TOGETHER];
    struct fi_rma_iov remote[VMI_OFI_PUTS_TOGETHER];
    void *descriptors[VMI_OFI_PUTS_TOGETHER];
    size_t count = 0;
    for (const struct vmi_ofi_copy *copy = first; copy; copy = copy->next_in_call, count++) {
        const struct vmi_ofi_mapping *mapping =
            copy->registration ? copy->registration->handle : NULL;
        local[count] = (struct iovec){copy->chunk->local, copy->chunk->size};
        remote[count] = (struct fi_rma_iov){copy->address, copy->chunk->size, copy->key};
        descriptors[count] = mapping ? fi_mr_desc(mapping->region) : NULL;
    }
    const struct fi_msg_rma request = {
        .msg_iov = local,
        .desc = descriptors,
        .iov_count = count,
        .addr = endpoint->address,
        .rma_iov = remote,
        .rma_iov_count = count,
        .context = &first->operation.context,
        .data = vmi_ofi_mark(endpoint->peers_token, endpoint->peers_secret)};
    uint64_t flags = FI_COMPLETION | (puts ? completion_for_puts(ofi) : 0);
    ssize_t result =
        puts ? fi_writemsg(ofi->ep, &request, flags) : fi_readmsg(ofi->ep, &request, flags);
    if (result == 0) {
        endpoint->rma_calls++;
        endpoint->puts_marked += (flags & FI_REMOTE_CQ_DATA) != 0;
        endpoint->with_puts = (struct vmi_ofi_patience){0};
        vmi_ofi_move_copies(first, VMI_PENDING, &ofi->copies);
        return VMI_PENDING;
    }
    /* A chunk that fails is streamed, so there is no need to wait long. The shm provider reports a
     * copy that it cannot make, and then asks to be tried again. */
    vmi_ofi_has_waited_a_second(&endpoint->with_puts);
    bool is_full =
        result == -FI_EAGAIN && !ofi->has_unnamed_failure && endpoint->with_puts.seconds == 0;
    ofi->has_unnamed_failure = false;
    return is_full ? VMI_BUSY : VMI_FAILED;
}

void vmi_ofi_move_copies(struct vmi_ofi_copy *first, vmi_status status, struct vmi_list *list)
{
    for (struct vmi_ofi_copy *copy = first; copy; copy = copy->next_in_call) {
        copy->status = status;
        vmi_list_remove(&copy->operation.node);
        vmi_list_append(list, &copy->operation.node);
    }
}

/* Chains the first puts of the queue, as many as one call takes. Returns how many. */
static size_t chain_puts(struct vmi_ofi_endpoint *endpoint)
{
    const struct vmi_ofi *ofi = endpoint->device;
    struct vmi_ofi_copy *last = vmi_ofi_copy_at(endpoint->puts.next);
    size_t count = 1, size = last->chunk->size;
    for (; count < ofi->puts_together && last->operation.node.next != &endpoint->puts; count++) {
        struct vmi_ofi_copy *next = vmi_ofi_copy_at(last->operation.node.next);
        if ((size += next->chunk->size) > ofi->provider.info->ep_attr->max_msg_size)
            break;
        last = last->next_in_call = next;
    }
    last->next_in_call = NULL;
    return count;
}

/* A call that is complete once the socket has it needs no other beside it. More would hold up the
 * frames that report its chunks, so the receiver would ask for none until all had arrived. */
static bool must_await_completion(const struct vmi_ofi_endpoint *endpoint)
{
    return endpoint->rma_calls > 0 && completion_for_puts(endpoint->device) == FI_REMOTE_CQ_DATA;
}

bool vmi_ofi_push_puts(struct vmi_ofi_endpoint *endpoint, bool expects_more)
{
    struct vmi_ofi *ofi = endpoint->device;
    while (!vmi_list_is_empty(&endpoint->puts) && !must_await_completion(endpoint)) {
        struct vmi_ofi_copy *first = vmi_ofi_copy_at(endpoint->puts.next);
        if (chain_puts(endpoint) < ofi->puts_together && expects_more)
            return false;
        vmi_status status = vmi_ofi_start_copies(first, true);
        if (status == VMI_BUSY)
            return false;
        if (status != VMI_PENDING)
            vmi_ofi_move_copies(first, status, &ofi->finished_copies);
    }
    return true;
}
