#include "netmod/device/verbs/fabric.h"

#include "util/clock.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { ACKNOWLEDGE_TIMEOUT = 14 /* 67 ms */, PAUSE_MICROSECONDS = 100 };

struct end {
    const struct vmi_verbs_port *port;
    struct ibv_pd *domain;
    struct ibv_cq *completions;
    struct ibv_qp *pair;
    struct vmi_verbs_path path;
};

static bool make_end(struct end *end)
{
    end->domain = ibv_alloc_pd(end->port->context);
    end->completions = end->domain ? ibv_create_cq(end->port->context, 1, NULL, NULL, 0) : NULL;
    struct ibv_qp_init_attr plan = {
        .send_cq = end->completions,
        .recv_cq = end->completions,
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
    };
    end->pair = end->completions ? ibv_create_qp(end->domain, &plan) : NULL;
    return end->pair && vmi_verbs_pair_initialise(end->pair, end->port);
}

static void destroy_end(const struct end *end)
{
    if (end->pair)
        ibv_destroy_qp(end->pair);
    if (end->completions)
        ibv_destroy_cq(end->completions);
    if (end->domain)
        ibv_dealloc_pd(end->domain);
}

static bool connect_end(struct end *end, const struct end *other, uint32_t first_packet)
{
    end->path.queue_pair = other->pair->qp_num;
    end->path.first_packet = first_packet;
    return vmi_verbs_pair_start_receiving(end->pair, end->port, &end->path) &&
           vmi_verbs_pair_start_sending(end->pair, first_packet, ACKNOWLEDGE_TIMEOUT);
}

static bool is_answered(const struct end *end)
{
    struct ibv_send_wr nothing = {.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
    struct ibv_send_wr *refused = NULL;
    if (ibv_post_send(end->pair, &nothing, &refused) != 0)
        return false;
    uint64_t deadline = vmi_clock_now() + VMI_SECOND;
    for (bool is_late = false; !is_late; usleep(PAUSE_MICROSECONDS)) {
        struct ibv_wc completion;
        is_late = vmi_clock_now() > deadline;
        if (ibv_poll_cq(end->completions, 1, &completion) > 0)
            return completion.status == IBV_WC_SUCCESS;
    }
    return false;
}

vmi_status vmi_verbs_check_one_fabric(const struct vmi_verbs_port *one,
                                      const struct vmi_verbs_port *other, struct vmi_error *error)
{
    struct end writer = {one, .path.address = other->address};
    struct end target = {other, .path.address = one->address};
    vmi_status status = vmi_verbs_path_find(one, true, &writer.path, error);
    if (status == VMI_OK)
        status = vmi_verbs_path_find(other, false, &target.path, error);
    if (status != VMI_OK)
        return status;
    uint32_t first_packet = vmi_verbs_first_packet();
    if (!make_end(&writer) || !make_end(&target) || !connect_end(&writer, &target, first_packet) ||
        !connect_end(&target, &writer, first_packet))
        status = vmi_fail(error, VMI_FAILED, "they do not connect: %s", strerror(errno));
    else if (!is_answered(&writer))
        status = vmi_fail(error, VMI_FAILED, "there is no answer");
    destroy_end(&writer);
    destroy_end(&target);
    return status;
}
