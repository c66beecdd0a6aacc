/* fi_getinfo. We offer one fabric and one domain, need no mode bits, and answer only hints that we
 * can meet in full. */
#include "netmod/provider/state.h"

#include "util/memory.h"

#define KINDS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define MESSAGE_DIRECTIONS (FI_SEND | FI_RECV)
#define MEMORY_DIRECTIONS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TRANSMIT_CAPABILITIES (KINDS | FI_SEND | FI_READ | FI_WRITE | FI_NAMED_RX_CTX | FI_FENCE)
#define RECEIVE_CAPABILITIES                                                                       \
    (KINDS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_MULTI_RECV | FI_DIRECTED_RECV |       \
     FI_SOURCE)
#define CAPABILITIES (TRANSMIT_CAPABILITIES | RECEIVE_CAPABILITIES | REACH)
/* Messages keep their order, and so do RMA and atomics together. The two may pass each other. */
#define ORDERS                                                                                     \
    (FI_ORDER_SAS | FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW | FI_ORDER_RMA_RAR | \
     FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR |                \
     FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

/* Queues and tables grow as needed. These are what we report unless more is asked for. */
enum { USUAL_DEPTH = 4096, USUAL_OBJECTS = 1024, USUAL_REGIONS = 1 << 20 };

uint64_t vmi_fi_capabilities_for(uint64_t wanted)
{
    if (wanted == 0)
        return CAPABILITIES;
    uint64_t given = wanted | REACH;
    if (!(given & KINDS))
        given |= KINDS;
    if (given & (FI_MSG | FI_TAGGED) && !(given & MESSAGE_DIRECTIONS))
        given |= MESSAGE_DIRECTIONS;
    if (given & (FI_RMA | FI_ATOMIC) && !(given & MEMORY_DIRECTIONS))
        given |= MEMORY_DIRECTIONS;
    return given;
}

uint64_t vmi_fi_narrow_rights(uint64_t capabilities, const struct fi_rx_attr *receive)
{
    uint64_t named = receive ? receive->caps & VMI_FI_REMOTE_RIGHTS : 0;
    return named ? capabilities & (named | ~VMI_FI_REMOTE_RIGHTS) : capabilities;
}

/* An endpoint gets its address as it opens, so this is the only source that can be asked for. */
static const uint8_t any_address[VMI_FI_ADDRESS_SIZE];

static bool names_a_source(const struct fi_info *wanted)
{
    return wanted->src_addr && (wanted->src_addrlen != sizeof any_address ||
                                memcmp(wanted->src_addr, any_address, sizeof any_address) != 0);
}

static bool is_other_name(const char *name)
{
    return name && strcmp(name, VMI_FI_NAME) != 0;
}

static bool exceeds_transmit(const struct fi_tx_attr *wanted)
{
    return wanted->caps & ~CAPABILITIES || wanted->op_flags & ~VMI_FI_TRANSMIT_FLAGS ||
           wanted->msg_order & ~ORDERS || wanted->comp_order ||
           wanted->inject_size > VMI_FI_INJECT_LIMIT || wanted->iov_limit > VMI_FI_IOV_LIMIT ||
           wanted->rma_iov_limit > VMI_FI_IOV_LIMIT;
}

static bool exceeds_receive(const struct fi_rx_attr *wanted)
{
    return wanted->caps & ~CAPABILITIES || wanted->op_flags & ~VMI_FI_RECEIVE_FLAGS ||
           wanted->msg_order & ~ORDERS || wanted->comp_order ||
           wanted->iov_limit > VMI_FI_IOV_LIMIT;
}

static bool exceeds_endpoint(const struct fi_ep_attr *wanted)
{
    return (wanted->type != FI_EP_UNSPEC && wanted->type != FI_EP_RDM) ||
           wanted->protocol != FI_PROTO_UNSPEC || wanted->max_msg_size > VMI_FI_MESSAGE_LIMIT ||
           wanted->max_order_raw_size > VMI_FI_MESSAGE_LIMIT ||
           wanted->max_order_waw_size > VMI_FI_MESSAGE_LIMIT ||
           wanted->max_order_war_size > VMI_FI_INDIVISIBLE_LIMIT ||
           wanted->mem_tag_format > VMI_FI_TAG_MASK || wanted->tx_ctx_cnt > VMI_FI_CONTEXT_LIMIT ||
           wanted->rx_ctx_cnt > VMI_FI_CONTEXT_LIMIT || wanted->auth_key_size > 0;
}

static bool exceeds_domain(const struct fi_domain_attr *wanted)
{
    return is_other_name(wanted->name) || wanted->caps & ~REACH ||
           wanted->threading > FI_THREAD_ENDPOINT || wanted->av_type > FI_AV_TABLE ||
           (wanted->mr_mode & (VMI_FI_MR_BASIC | VMI_FI_MR_SCALABLE) &&
            wanted->mr_mode & ~(VMI_FI_MR_BASIC | VMI_FI_MR_SCALABLE | FI_MR_LOCAL)) ||
           wanted->mr_key_size > sizeof(uint64_t) || wanted->cq_data_size > sizeof(uint32_t) ||
           wanted->max_ep_tx_ctx > VMI_FI_CONTEXT_LIMIT ||
           wanted->max_ep_rx_ctx > VMI_FI_CONTEXT_LIMIT || wanted->max_ep_stx_ctx > 0 ||
           wanted->max_ep_srx_ctx > 0 || wanted->mr_iov_limit > 1 || wanted->auth_key_size > 0;
}

const char *vmi_fi_unmet_part(const struct fi_info *wanted)
{
    if (wanted->caps & ~CAPABILITIES)
        return "capabilities";
    if (wanted->addr_format != FI_FORMAT_UNSPEC || names_a_source(wanted) ||
        (wanted->dest_addr && wanted->dest_addrlen != VMI_FI_ADDRESS_SIZE))
        return "addresses";
    if (wanted->tx_attr && exceeds_transmit(wanted->tx_attr))
        return "transmit attributes";
    if (wanted->rx_attr && exceeds_receive(wanted->rx_attr))
        return "receive attributes";
    if (wanted->ep_attr && exceeds_endpoint(wanted->ep_attr))
        return "endpoint attributes";
    if (wanted->domain_attr && exceeds_domain(wanted->domain_attr))
        return "domain attributes";
    if (wanted->fabric_attr && is_other_name(wanted->fabric_attr->name))
        return "fabric name";
    return NULL;
}

static void describe_sides(struct fi_info *info, const struct fi_tx_attr *transmit,
                           const struct fi_rx_attr *receive)
{
    *info->tx_attr = (struct fi_tx_attr){.caps = info->caps & TRANSMIT_CAPABILITIES,
                                         .op_flags = transmit->op_flags,
                                         .msg_order = ORDERS,
                                         .inject_size = VMI_FI_INJECT_LIMIT,
                                         .size = VMI_MAX(transmit->size, (size_t) USUAL_DEPTH),
                                         .iov_limit = VMI_FI_IOV_LIMIT,
                                         .rma_iov_limit = VMI_FI_IOV_LIMIT};
    *info->rx_attr = (struct fi_rx_attr){.caps = info->caps & RECEIVE_CAPABILITIES,
                                         .op_flags = receive->op_flags,
                                         .msg_order = ORDERS,
                                         .size = VMI_MAX(receive->size, (size_t) USUAL_DEPTH),
                                         .iov_limit = VMI_FI_IOV_LIMIT};
}

static void describe_endpoint(struct fi_ep_attr *given, const struct fi_ep_attr *wanted)
{
    /* Alternating bits say that any mask will do. */
    static const uint64_t any_fields = UINT64_C(0xaaaaaaaaaaaaaaaa) & VMI_FI_TAG_MASK;
    given->type = FI_EP_RDM;
    given->protocol_version = 1;
    given->max_msg_size = given->max_order_raw_size = given->max_order_waw_size =
        VMI_FI_MESSAGE_LIMIT;
    given->max_order_war_size = VMI_FI_INDIVISIBLE_LIMIT;
    given->mem_tag_format = wanted->mem_tag_format ? wanted->mem_tag_format : any_fields;
    given->tx_ctx_cnt = VMI_MAX(wanted->tx_ctx_cnt, 1);
    given->rx_ctx_cnt = VMI_MAX(wanted->rx_ctx_cnt, 1);
}

/* Keys are the caller's and addresses are offsets, unless it insists on the basic mode. */
static int registration_mode(uint32_t version, int wanted)
{
    if (wanted & VMI_FI_MR_SCALABLE)
        return VMI_FI_MR_SCALABLE;
    if (wanted & VMI_FI_MR_BASIC)
        return VMI_FI_MR_BASIC;
    return version < FI_VERSION(1, 5) ? VMI_FI_MR_SCALABLE : 0;
}

static void describe_domain(struct fi_domain_attr *given, const struct fi_domain_attr *wanted,
                            uint32_t version)
{
    given->domain = wanted->domain;
    given->name = vmi_text_copy(VMI_FI_NAME);
    given->threading = wanted->threading ? wanted->threading : FI_THREAD_SAFE;
    given->control_progress =
        wanted->control_progress ? wanted->control_progress : FI_PROGRESS_AUTO;
    given->data_progress = wanted->data_progress ? wanted->data_progress : FI_PROGRESS_MANUAL;
    given->resource_mgmt = FI_RM_ENABLED;
    given->av_type = wanted->av_type ? wanted->av_type : FI_AV_TABLE;
    given->mr_mode = registration_mode(version, wanted->mr_mode);
    given->mr_key_size = sizeof(uint64_t);
    given->cq_data_size = sizeof(uint32_t);
    given->cq_cnt = VMI_MAX(wanted->cq_cnt, (size_t) USUAL_OBJECTS);
    given->ep_cnt = VMI_MAX(wanted->ep_cnt, (size_t) USUAL_OBJECTS);
    given->cntr_cnt = VMI_MAX(wanted->cntr_cnt, (size_t) USUAL_OBJECTS);
    given->mr_cnt = VMI_MAX(wanted->mr_cnt, (size_t) USUAL_REGIONS);
    given->tx_ctx_cnt = given->rx_ctx_cnt = given->ep_cnt;
    given->max_ep_tx_ctx = given->max_ep_rx_ctx = VMI_FI_CONTEXT_LIMIT;
    given->mr_iov_limit = 1;
    given->caps = REACH;
    given->max_err_data = VMI_FI_ERROR_TEXT_SIZE;
}

/* Only libfabric knows how large its structs have become, so it allocates them. A fresh one also
 * stands in for the hints that are missing. */
int vmi_fi_get_info(uint32_t version, const char *node, const char *service,
                    uint64_t flags VMI_UNUSED, const struct fi_info *hints, struct fi_info **info)
{
    /* An address holds a key, so none follows from a host's name. */
    if (node || service || (hints && vmi_fi_unmet_part(hints)))
        return -FI_ENODATA;
    struct fi_info *given = fi_allocinfo(), *blank = fi_allocinfo();
    if (!given || !blank) {
        fi_freeinfo(given);
        fi_freeinfo(blank);
        return -FI_ENOMEM;
    }
    const struct fi_info *wanted = hints ? hints : blank;
#define PART(name) (wanted->name ? wanted->name : blank->name)
    given->caps = vmi_fi_narrow_rights(vmi_fi_capabilities_for(wanted->caps), wanted->rx_attr);
    describe_sides(given, PART(tx_attr), PART(rx_attr));
    describe_endpoint(given->ep_attr, PART(ep_attr));
    describe_domain(given->domain_attr, PART(domain_attr), version);
#undef PART
    given->fabric_attr->fabric = wanted->fabric_attr ? wanted->fabric_attr->fabric : NULL;
    given->fabric_attr->name = vmi_text_copy(VMI_FI_NAME);
    given->src_addr = vmi_duplicate(any_address, sizeof any_address);
    given->src_addrlen = sizeof any_address;
    if (wanted->dest_addr) {
        given->dest_addr = vmi_duplicate(wanted->dest_addr, wanted->dest_addrlen);
        given->dest_addrlen = wanted->dest_addrlen;
    }
    fi_freeinfo(blank);
    *info = given;
    return 0;
}
