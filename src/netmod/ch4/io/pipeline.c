#include "netmod/ch4/io/pipeline.h"

/* Small requests count for this much, which bounds their number. */
#define LEAST_WEIGHT (32 * VMI_KIB)

static size_t weight_of(const struct vmi_file_call *call)
{
    return VMI_MAX(call->size, LEAST_WEIGHT);
}

void vmi_file_pipeline_send(struct vmi_file_pipeline *pipeline, struct vmi_pieces pieces,
                            struct vmi_writer message)
{
    struct vmi_file_request request = pipeline->pattern;
    request.pieces = pieces;
    request.range = vmi_pieces_span(&pieces);
    struct vmi_file_call *call = vmi_file_call_start(pipeline->server, &request, message);
    call->next = NULL;
    *(pipeline->oldest ? &pipeline->newest->next : &pipeline->oldest) = call;
    pipeline->newest = call;
    pipeline->under_way += weight_of(call);
}

static void send_next(struct vmi_file_pipeline *pipeline, struct vmi_file_access *access)
{
    struct vmi_pieces pieces = {0};
    for (size_t room; access->left > 0 && (room = vmi_file_request_room(&pieces)) > 0;)
        vmi_pieces_add(&pieces, vmi_file_access_take(access, room));
    size_t data_size = pipeline->pattern.operation == VMI_FILE_WRITE ? pieces.size : 0;
    vmi_file_pipeline_send(pipeline, pieces, vmi_file_access_pack(access, data_size));
}

void vmi_file_pipeline_count(struct vmi_file_pipeline *pipeline, struct vmi_file_reply reply,
                             size_t asked)
{
    pipeline->total = (struct vmi_file_reply){reply.error, pipeline->total.value + reply.value};
    pipeline->fell_short = reply.error || reply.value < asked;
}

static void count_reply(struct vmi_file_pipeline *pipeline, struct vmi_file_access *access,
                        struct vmi_file_call *call)
{
    struct vmi_file_reply reply = vmi_file_call_reply(call);
    reply.value = VMI_MIN(reply.value, call->size);
    if (pipeline->pattern.operation == VMI_FILE_READ)
        vmi_file_access_unpack(access, call->reply, reply.value);
    vmi_file_pipeline_count(pipeline, reply, call->size);
}

unsigned vmi_file_pipeline_advance(struct vmi_file_pipeline *pipeline,
                                   struct vmi_file_access *access, size_t window)
{
    unsigned count = 0;
    while (pipeline->oldest && vmi_file_call_is_over(pipeline->oldest)) {
        struct vmi_file_call *call = pipeline->oldest;
        if (!pipeline->fell_short)
            count_reply(pipeline, access, call);
        pipeline->under_way -= weight_of(call);
        pipeline->oldest = call->next;
        free(call);
        count++;
    }
    if (access && pipeline->fell_short)
        access->left = 0;
    for (; access && access->left > 0 && pipeline->under_way < window; count++)
        send_next(pipeline, access);
    return count;
}

void vmi_file_pipeline_wait(struct vmi_file_pipeline *pipeline, struct vmi_file_access *access,
                            size_t most)
{
    for (MPIDI_VMI_wait_t wait = {{0}};;) {
        unsigned happened = vmi_file_pipeline_advance(pipeline, access, VMI_FILE_WINDOW);
        if (pipeline->under_way <= most)
            return;
        /* Sending polls the links, so replies may have come meanwhile. */
        if (happened)
            wait = (MPIDI_VMI_wait_t){{0}};
        else
            vmi_ch4_wait_step(&wait);
    }
}
