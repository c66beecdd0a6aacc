#include "netmod/ch4/coll/traffic.h"

#include "netmod/ch4/coll/buffer.h"
#include "util/memory.h"

/* A larger message dwarfs its handshake, and would be a burden to a receiver that is not ready. */
#define LARGEST_WITHOUT_HANDSHAKE (4 * VMI_MIB)

struct transfer {
    union {
        struct vmi_send send;
        struct vmi_receive receive;
    };
    struct vmi_step_message message;
    void *staging; /* for bytes that are fleeting, or scattered and not whole elements */
};

static struct vmi_list ready = {&ready, &ready};

static struct vmi_ch4_traffic *traffic_of(const struct vmi_step_message *message)
{
    return VMI_CONTAINER_OF(message->task.execution, struct vmi_ch4_traffic, execution);
}

static struct transfer *create_transfer(const struct vmi_step_message *message)
{
    struct transfer *transfer = vmi_allocate(sizeof *transfer);
    transfer->message = *message;
    transfer->staging = NULL;
    return transfer;
}

static void finish_transfer(struct transfer *transfer)
{
    struct vmi_ch4_traffic *traffic = traffic_of(&transfer->message);
    vmi_execution_arrived(&transfer->message.task);
    if (vmi_list_is_empty(&traffic->ready))
        vmi_list_append(&ready, &traffic->ready);
    free(transfer->staging);
    free(transfer);
}

static void on_sent(struct vmi_send *send)
{
    vmi_ch4_data_close(&send->data);
    finish_transfer(VMI_CONTAINER_OF(send, struct transfer, send));
}

/* Like MPICH, we let a block be shorter than its receiver said, but not a broadcast or an
 * operand. */
static void check_length(struct vmi_ch4_traffic *traffic, const struct vmi_receive *receive)
{
    size_t arrived = receive->arrival.size, expected = receive->data.size;
    if (traffic->error ||
        (arrived < expected && traffic->execution.plan.call.collective >= VMI_GATHER))
        return;
    char text[128];
    snprintf(text, sizeof text, "rank %d sent %zu bytes where this rank's arguments call for %zu",
             vmi_ch4_sender(&receive->arrival), arrived, expected);
    traffic->error = vmi_ch4_error(arrived > expected ? MPI_ERR_TRUNCATE : MPI_ERR_OTHER, text);
}

static void on_received(struct vmi_receive *receive)
{
    struct transfer *transfer = VMI_CONTAINER_OF(receive, struct transfer, receive);
    const struct vmi_step_message *message = &transfer->message;
    if (VMI_UNLIKELY(receive->arrival.size != message->length))
        check_length(traffic_of(message), receive);
    if (VMI_UNLIKELY(receive->arrival.data & VMI_CH4_MARK_FAILED) && !traffic_of(message)->error)
        traffic_of(message)->error = vmi_ch4_error(
            MPI_ERR_OTHER, "this collective failed at a rank that passed its data on to this one");
    if (transfer->staging)
        vmi_coll_stream_write(message->stream, message->offset,
                              VMI_MIN(message->length, receive->arrival.size), transfer->staging);
    vmi_ch4_data_close(&receive->data);
    finish_transfer(transfer);
}

static struct vmi_data staged_data(struct transfer *transfer)
{
    const struct vmi_step_message *message = &transfer->message;
    transfer->staging = vmi_allocate(message->length);
    if (message->sends)
        vmi_coll_stream_read(message->stream, message->offset, message->length, transfer->staging);
    return (struct vmi_data){transfer->staging, message->length, NULL};
}

static struct vmi_data scattered_data(struct transfer *transfer)
{
    const struct vmi_step_message *message = &transfer->message;
    struct vmi_ch4_block elements;
    if (vmi_ch4_find_elements(message->stream, message->offset, message->length, &elements))
        return vmi_ch4_data_open(elements.address, elements.count, elements.datatype);
    return staged_data(transfer);
}

static unsigned send_flags(const struct vmi_step_message *message, const struct vmi_peer *peer)
{
    bool skips_handshake =
        peer->distance == VMI_LINK_WAN && message->length <= LARGEST_WITHOUT_HANDSHAKE;
    return VMI_MESSAGE_COLLECTIVE | (skips_handshake ? VMI_MESSAGE_NO_HANDSHAKE : 0);
}

static bool is_in_other_group(const struct vmi_step_message *message)
{
    return VMI_UNLIKELY(message->peer >= message->task.execution->plan.layout->size);
}

static void start_send(const struct vmi_step_message *message, int tag, struct vmi_data data)
{
    struct vmi_ch4_traffic *traffic = traffic_of(message);
    bool leaves_group = is_in_other_group(message);
    int rank = (int) message->peer;
    struct vmi_peer *peer = leaves_group
                                ? vmi_ch4_peer(traffic->between, rank - traffic->comm->local_size)
                                : vmi_ch4_peer(traffic->comm, rank);
    uint32_t context = leaves_group ? traffic->other_context : traffic->context;
    struct vmi_vc *vc = vmi_engine_vc(vmi_ch4.engine, peer);
    const struct vmi_envelope envelope = {vmi_ch4_bits(context, tag),
                                          (uint32_t) traffic->comm->rank |
                                              (traffic->error ? VMI_CH4_MARK_FAILED : 0)};
    unsigned flags = send_flags(message, peer);
    bool is_scattered = !data.bytes && data.size > 0;
    if (!is_scattered && vmi_send_now(vc, envelope, data.bytes, data.size, flags)) {
        vmi_execution_arrived(&message->task);
        return;
    }
    struct transfer *transfer = create_transfer(message);
    transfer->send.envelope = envelope;
    transfer->send.flags = flags;
    if (message->stream == traffic->fleeting && data.size > 0 && data.size <= traffic->longest_copy)
        transfer->send.data = staged_data(transfer);
    else
        transfer->send.data = is_scattered ? scattered_data(transfer) : data;
    transfer->send.done = on_sent;
    if (vmi_send_start(vc, &transfer->send) == VMI_OK)
        on_sent(&transfer->send);
}

static void start_receive(const struct vmi_step_message *message, int tag, struct vmi_data data)
{
    struct transfer *transfer = create_transfer(message);
    transfer->receive.data = !data.bytes && data.size > 0 ? scattered_data(transfer) : data;
    transfer->receive.done = on_received;
    const struct vmi_ch4_traffic *traffic = traffic_of(message);
    int rank = (int) message->peer;
    transfer->receive.wanted = is_in_other_group(message)
                                   ? vmi_ch4_match(traffic->between, traffic->context,
                                                   rank - traffic->comm->local_size, tag)
                                   : vmi_ch4_match(traffic->comm, traffic->context, rank, tag);
    if (vmi_receive_start(vmi_ch4.engine, &transfer->receive) == VMI_OK)
        on_received(&transfer->receive);
}

void vmi_ch4_traffic_carry(const struct vmi_step_message *message)
{
    int tag = traffic_of(message)->first_tag + (int) message->tag;
    struct vmi_data data = {NULL, message->length, NULL};
    if (message->length > 0)
        data.bytes =
            (uint8_t *) vmi_coll_stream_locate(message->stream, message->offset, message->length);
    if (message->sends)
        start_send(message, tag, data);
    else
        start_receive(message, tag, data);
}

struct vmi_ch4_traffic *vmi_ch4_traffic_take_ready(void)
{
    if (vmi_list_is_empty(&ready))
        return NULL;
    struct vmi_list *node = ready.next;
    vmi_list_remove(node);
    return VMI_CONTAINER_OF(node, struct vmi_ch4_traffic, ready);
}
