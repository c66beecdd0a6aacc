#include "netmod/ch4/io/call.h"

#include "netmod/ch4/p2p/out_of_band.h"
#include "util/memory.h"

static void on_sent(struct vmi_send *send)
{
    vmi_writer_free(&VMI_CONTAINER_OF(send, struct vmi_file_call, send)->message);
    send->done = NULL;
}

struct vmi_file_call *vmi_file_call_start(struct vmi_file_address server,
                                          struct vmi_file_request *request,
                                          struct vmi_writer message)
{
    static uint32_t calls;
    uint32_t reply_tag = calls++ % INT32_MAX;
    size_t reply_size =
        VMI_FILE_REPLY_OVERHEAD + (request->operation == VMI_FILE_READ ? request->pieces.size : 0);
    struct vmi_file_call *call = vmi_allocate(sizeof *call + reply_size);
    call->size = request->pieces.size;
    call->message = message;
    request->key = server.key;
    vmi_file_request_write(request, &call->message);
    vmi_pieces_free(&request->pieces);

    call->receive =
        (struct vmi_receive){.wanted = {vmi_ch4_oob_bits(VMI_OOB_FILE_REPLY, (int) reply_tag),
                                        .source = server.peer->id},
                             .data = {call->reply, reply_size, NULL},
                             .done = vmi_ch4_on_blocking_received};
    if (vmi_receive_start(vmi_ch4.engine, &call->receive) == VMI_OK)
        call->receive.done = NULL;
    int queue = request->lock == VMI_FILE_NO_LOCK ? VMI_FILE_NEVER_WAITS : VMI_FILE_MAY_WAIT;
    call->send =
        (struct vmi_send){.envelope = {vmi_ch4_oob_bits(VMI_OOB_FILE_REQUEST, queue), reply_tag},
                          .flags = VMI_MESSAGE_COLLECTIVE,
                          .data = {call->message.bytes, call->message.size, NULL},
                          .done = on_sent};
    if (vmi_send_start(vmi_engine_vc(vmi_ch4.engine, server.peer), &call->send) == VMI_OK)
        on_sent(&call->send);
    return call;
}

struct vmi_file_reply vmi_file_call_reply(const struct vmi_file_call *call)
{
    if (call->receive.arrival.size > call->receive.data.size)
        return (struct vmi_file_reply){.error = ENOLINK};
    return vmi_file_reply_read(call->reply, call->receive.arrival.size);
}

struct vmi_file_reply vmi_file_ask(struct vmi_file_address server, struct vmi_file_request request)
{
    vmi_ch4_lock();
    struct vmi_file_call *call = vmi_file_call_start(server, &request, (struct vmi_writer){0});
    for (MPIDI_VMI_wait_t wait = {{0}}; !vmi_file_call_is_over(call);)
        vmi_ch4_wait_step(&wait);
    vmi_ch4_unlock();
    struct vmi_file_reply reply = vmi_file_call_reply(call);
    free(call);
    return reply;
}
