/* The provider's completions, and the buffers that it receives into. */
#include "netmod/device/ofi/state.h"

enum { COMPLETION_BATCH = 16 };

void vmi_ofi_post_receives(struct vmi_ofi *ofi)
{
    size_t size = ofi->prefix + sizeof(struct vmi_ofi_header) + ofi->room;
    vmi_list_for_each (node, &ofi->spent_buffers) {
        struct vmi_ofi_buffer *buffer = vmi_ofi_buffer_at(node);
        ssize_t result = fi_recv(ofi->ep, buffer->bytes, size, buffer->descriptor, FI_ADDR_UNSPEC,
                                 &buffer->operation.context);
        if (VMI_UNLIKELY(result == -FI_EAGAIN) &&
            !(vmi_list_is_empty(&ofi->posted_buffers) &&
              vmi_ofi_has_waited_too_long(ofi, &ofi->with_receives)))
            return;
        if (VMI_UNLIKELY(result != 0))
            vmi_fatal("libfabric's provider %s takes no receive buffer: %s",
                      ofi->provider.info->fabric_attr->prov_name, fi_strerror((int) -result));
        vmi_list_remove(node);
        vmi_list_append(&ofi->posted_buffers, node);
        ofi->with_receives = (struct vmi_ofi_patience){0};
    }
}

/* size counts for a receive. */
static void complete(struct vmi_ofi *ofi, struct vmi_ofi_operation *operation, size_t size,
                     vmi_status status)
{
    struct vmi_list *node = &operation->node;
    vmi_list_remove(node);
    switch (operation->purpose) {
    case VMI_OFI_RECEIVING:
        if (VMI_LIKELY(size > ofi->prefix))
            vmi_ofi_take_packet(ofi, vmi_ofi_header_in(ofi, vmi_ofi_buffer_at(node)),
                                size - ofi->prefix);
        /* It is posted again at the next call, after the rank has answered. */
        vmi_list_append(&ofi->spent_buffers, node);
        break;
    case VMI_OFI_SENDING:
        operation->endpoint->sends--;
        vmi_ofi_release_buffer(operation->endpoint, vmi_ofi_buffer_at(node));
        break;
    case VMI_OFI_COPYING:
        operation->endpoint->rma_calls--;
        if (!vmi_list_is_empty(&operation->endpoint->puts))
            vmi_ofi_enlist(&ofi->ready, &operation->endpoint->in_ready);
        vmi_ofi_move_copies(vmi_ofi_copy_at(node), status, &ofi->finished_copies);
        break;
    }
}

/* A receive may fail through a stranger, and an injected packet has no name. If a peer's packet was
 * lost by either, its queries will show that. */
static VMI_NOINLINE unsigned take_failure(struct vmi_ofi *ofi)
{
    char detail[256], text[256] = "";
    struct fi_cq_err_entry failure = {.err_data = detail, .err_data_size = sizeof detail};
    if (fi_cq_readerr(ofi->completions, &failure, 0) != 1)
        return 0;
    struct vmi_ofi_operation *operation =
        failure.flags & FI_REMOTE_WRITE ? NULL : failure.op_context;
    struct vmi_error cause = {""};
    vmi_error_set(&cause, "%s", fi_strerror(failure.err));
    if (failure.prov_errno != 0 && ofi->provider.medium == VMI_OFI_FABRIC)
        vmi_error_set(&cause, "%s (%s)", cause.text,
                      fi_cq_strerror(ofi->completions, failure.prov_errno, failure.err_data, text,
                                     sizeof text));
    if (operation && operation->purpose != VMI_OFI_RECEIVING)
        vmi_ofi_fail(operation->endpoint, cause.text);
    else
        vmi_log(VMI_LOG_DEBUG, "libfabric reports: %s", cause.text);
    if (operation)
        complete(ofi, operation, 0, VMI_FAILED);
    else
        ofi->has_unnamed_failure = ofi->has_had_unnamed_failure = true;
    return 1;
}

unsigned vmi_ofi_progress(struct vmi_ofi *ofi)
{
    struct fi_cq_data_entry entries[COMPLETION_BATCH];
    if (!vmi_list_is_empty(&ofi->spent_buffers))
        vmi_ofi_post_receives(ofi);
    ssize_t count = fi_cq_read(ofi->completions, entries, COMPLETION_BATCH);
    if (count == -FI_EAGAIN)
        return 0;
    if (VMI_UNLIKELY(count == -FI_EAVAIL))
        return take_failure(ofi);
    if (VMI_UNLIKELY(count < 0 && count != -FI_EINTR))
        vmi_fatal("libfabric's provider %s has failed: %s",
                  ofi->provider.info->fabric_attr->prov_name, fi_strerror((int) -count));
    for (ssize_t i = 0; i < count; i++)
        if (VMI_UNLIKELY(entries[i].flags & FI_REMOTE_WRITE))
            vmi_ofi_take_mark(ofi, entries[i].data);
        else if (VMI_LIKELY(entries[i].op_context))
            complete(ofi, entries[i].op_context, entries[i].len, VMI_OK);
    return (unsigned) VMI_MAX(count, 0);
}
