#include "netmod/ch4/io/background.h"

#include "netmod/ch4/io/pipeline.h"
#include "util/memory.h"

#include <stdatomic.h>

struct transfer {
    struct vmi_list node;
    ADIO_File romio; /* until it is over */
    struct vmi_file_access access;
    struct vmi_file_pipeline pipeline;
    MPI_Request request;
    int error;
    atomic_int references; /* ours, and that of the request, which may be freed first */
};

static struct vmi_progress_hook advancer;
static struct vmi_list transfers = {&transfers, &transfers};

static struct transfer *transfer_at(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct transfer, node);
}

static int release(void *state)
{
    struct transfer *transfer = state;
    if (atomic_fetch_sub(&transfer->references, 1) == 1)
        free(transfer);
    return MPI_SUCCESS;
}

static int report(void *state, MPI_Status *status)
{
    const struct transfer *transfer = state;
    PMPI_Status_set_elements_x(status, MPI_BYTE, (MPI_Count) transfer->pipeline.total.value);
    PMPI_Status_set_cancelled(status, false);
    status->MPI_SOURCE = status->MPI_TAG = MPI_UNDEFINED;
    return transfer->error;
}

static int decline_to_cancel(void *state VMI_UNUSED, int is_complete VMI_UNUSED)
{
    return MPI_SUCCESS;
}

static void finish(struct transfer *transfer)
{
    transfer->error =
        ADIOI_Err_create_code(__func__, transfer->romio->filename, transfer->pipeline.total.error);
    vmi_list_remove(&transfer->node);
    vmi_ch4_progress_thread_release();
    PMPI_Grequest_complete(transfer->request);
    release(transfer);
}

/* They share one window, the oldest first. */
static unsigned advance_all(struct vmi_progress_hook *hook VMI_UNUSED)
{
    static size_t under_way;
    unsigned count = 0;
    vmi_list_for_each (node, &transfers) {
        struct transfer *transfer = transfer_at(node);
        struct vmi_file_pipeline *pipeline = &transfer->pipeline;
        size_t others = under_way - pipeline->under_way;
        count += vmi_file_pipeline_advance(pipeline, &transfer->access,
                                           VMI_FILE_WINDOW - VMI_MIN(others, VMI_FILE_WINDOW));
        under_way = others + pipeline->under_way;
        if (pipeline->under_way > 0)
            continue;
        if (transfer->access.left > 0)
            break;
        finish(transfer);
        count++;
    }
    return count;
}

int vmi_file_background_start(MPI_File romio, enum vmi_file_operation operation,
                              const struct vmi_file_access *access, MPI_Request *request)
{
    struct transfer *transfer = vmi_allocate(sizeof *transfer);
    *transfer = (struct transfer){.romio = romio, .access = *access, .references = 2};
    transfer->pipeline = (struct vmi_file_pipeline){
        .server = vmi_file_of(romio)->server, .pattern = vmi_file_request_for(romio, operation)};
    int error = PMPI_Grequest_start(report, release, decline_to_cancel, transfer, request);
    if (error != MPI_SUCCESS) {
        free(transfer);
        return error;
    }
    transfer->request = *request;
    vmi_file_require_progress_thread();
    vmi_ch4_lock();
    if (!advancer.run) {
        advancer.run = advance_all;
        vmi_progress_add_hook(vmi_ch4.engine, &advancer);
    }
    vmi_list_append(&transfers, &transfer->node);
    vmi_ch4_progress_thread_hold();
    vmi_progress_wake(vmi_ch4.engine);
    vmi_ch4_unlock();
    return MPI_SUCCESS;
}

static bool has_transfers(ADIO_File romio)
{
    vmi_list_for_each (node, &transfers)
        if (!romio || transfer_at(node)->romio == romio)
            return true;
    return false;
}

void vmi_file_background_wait(MPI_File romio)
{
    vmi_ch4_lock();
    for (MPIDI_VMI_wait_t wait = {{0}}; has_transfers(romio);)
        vmi_ch4_wait_step(&wait);
    vmi_ch4_unlock();
}

void vmi_file_background_stop(void)
{
    advancer.run = NULL;
}
