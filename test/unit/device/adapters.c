#include "adapters.h"

#include "util/base.h"

#include <dlfcn.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FABRICS = 2, PORT = 1, IPV4_GID = 1, FULL_MEMBER = 0x8000 };

struct play play;

struct listed {
    struct ibv_device device;
    struct played_adapter adapter;
};

struct context {
    struct adapter_use use;
    struct context *next;
    struct ibv_context *real;
    struct ibv_context_ops real_ops;
    int (*query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *, size_t);
    int event_pipe, other_async_fd, pair_count;
};

struct pair {
    struct pair *next;
    struct ibv_qp *real;
    struct context *context;
    uint16_t key;
    uint32_t destination;
    bool leads_nowhere;
    /* Of the requests that were lost, the first fails at once, and the others when it is stopped.
     */
    unsigned lost, completions_ready, completions_taken;
    uint64_t lost_id;
};

static struct context *contexts;
static struct pair *pairs; /* the latest first */

static void *real_function(const char *name)
{
    static void *library;
    if (!library)
        library = dlopen("libibverbs.so.1", RTLD_NOW);
    return dlsym(library, name);
}
#define REAL(name) ((__typeof__(name) *) real_function(#name))

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    (void) fprintf(stderr, "played adapters: %s\n", what);
    abort();
}

static struct context *context_of(const struct ibv_context *real)
{
    struct context *context = contexts;
    while (context && context->real != real)
        context = context->next;
    require(context, "an unknown context");
    return context;
}

static struct pair *pair_of(const struct ibv_qp *real)
{
    struct pair *pair = pairs;
    while (pair && pair->real != real)
        pair = pair->next;
    require(pair, "an unknown queue pair");
    return pair;
}

/* The program reads events from our pipe, but the kernel must be given its own descriptor. */
static void swap_async_fd(struct context *context)
{
    int descriptor = context->real->async_fd;
    context->real->async_fd = context->other_async_fd;
    context->other_async_fd = descriptor;
}

static bool is_infiniband(const struct played_adapter *adapter)
{
    return adapter->keys[0] || adapter->keys[1];
}

static void write_file(int folder, const char *path, const char *text)
{
    char parent[64] = "";
    for (const char *slash = path; text && (slash = strchr(slash + 1, '/'));)
        mkdirat(folder, memcpy(parent, path, (size_t) (slash - path)), 0700);
    int file = text ? openat(folder, path, O_WRONLY | O_CREAT, 0600) : -1;
    require(!text || (dprintf(file, "%s\n", text) > 0 && close(file) == 0), path);
}

/* In the current folder. */
static void make_sysfs(struct listed *listed)
{
    const struct played_adapter *adapter = &listed->adapter;
    strcpy(listed->device.ibdev_path, "sysfs.XXXXXX");
    require(mkdtemp(listed->device.ibdev_path), "no folder for sysfs");
    int folder = open(listed->device.ibdev_path, O_DIRECTORY);
    require(!adapter->pci_address || (mkdirat(folder, adapter->pci_address, 0700) == 0 &&
                                      symlinkat(adapter->pci_address, folder, "device") == 0),
            "no PCI address");
    write_file(folder, "device/local_cpulist", adapter->local_cpulist);
    write_file(folder, "ports/1/rate", adapter->rate);
    write_file(folder, "tc/1/traffic_class", adapter->traffic_class);
    close(folder);
}

static struct ibv_device *soft_roce(unsigned fabric)
{
    static struct ibv_device **real;
    if (!real)
        real = REAL(ibv_get_device_list)(NULL);
    for (size_t i = 0; real && real[i]; i++)
        if (strcmp(real[i]->name, fabric ? "rxe1" : "rxe0") == 0)
            return real[i];
    require(false, "they need test/beds/rdma-vm");
    return NULL;
}

/* A LID tells the fabric. */
static int query_port(struct ibv_context *real, uint8_t number, struct ibv_port_attr *state,
                      size_t size)
{
    const struct context *context = context_of(real);
    int failure = context->query_port(real, number, state, size);
    if (is_infiniband(&context->use.adapter)) {
        state->link_layer = IBV_LINK_LAYER_INFINIBAND;
        state->flags = 0;
        state->lid = (uint16_t) (1 + context->use.adapter.fabric);
        state->pkey_tbl_len = VMI_COUNT_OF(context->use.adapter.keys);
    }
    return failure;
}

/* A pair in another process is taken to have the same key. */
static bool keys_allow(const struct pair *pair)
{
    uint16_t other = pair->key;
    for (const struct pair *each = pairs; each; each = each->next)
        if (each->real->qp_num == pair->destination &&
            each->context->use.adapter.fabric == pair->context->use.adapter.fabric)
            other = each->key;
    return (pair->key ^ other) % FULL_MEMBER == 0 && (pair->key | other) > FULL_MEMBER;
}

static int post_send(struct ibv_qp *real, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    struct pair *pair = pair_of(real);
    if (!play.link_is_cut && !pair->leads_nowhere && keys_allow(pair))
        return pair->context->real_ops.post_send(real, request, refused);
    pair->lost++;
    pair->lost_id = request->wr_id;
    pair->completions_ready = 1;
    return 0;
}

static struct pair *pair_with_failure(const struct ibv_cq *queue)
{
    struct pair *pair = pairs;
    while (pair &&
           (pair->real->send_cq != queue || pair->completions_taken == pair->completions_ready))
        pair = pair->next;
    return pair;
}

static int poll_cq(struct ibv_cq *queue, int most, struct ibv_wc *completions)
{
    struct pair *pair = pair_with_failure(queue);
    if (!pair)
        return context_of(queue->context)->real_ops.poll_cq(queue, most, completions);
    *completions = (struct ibv_wc){.wr_id = pair->lost_id,
                                   .status = pair->completions_taken++ == 0 ? IBV_WC_RETRY_EXC_ERR
                                                                            : IBV_WC_WR_FLUSH_ERR};
    return 1;
}

static int req_notify_cq(struct ibv_cq *queue, int solicited_only)
{
    struct context *context = context_of(queue->context);
    context->use.early_signals += pair_with_failure(queue) != NULL;
    return context->real_ops.req_notify_cq(queue, solicited_only);
}

void adapter_raise(struct adapter_use *use, enum ibv_event_type type)
{
    const struct context *context = VMI_CONTAINER_OF(use, struct context, use);
    const struct pair *pair = pairs;
    while (pair->context != context)
        pair = pair->next;
    struct ibv_async_event event = {.element.qp = pair->real, .event_type = type};
    if (type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_PORT_ACTIVE)
        event.element.port_num = PORT;
    require(write(context->event_pipe, &event, sizeof event) == sizeof event, "no event");
    use->events_to_acknowledge++;
}

void adapter_unplug(struct adapter_use *use)
{
    struct context *context = VMI_CONTAINER_OF(use, struct context, use);
    close(context->event_pipe);
    context->event_pipe = -1;
}

/* The rest stand in for those of libibverbs. */
#pragma GCC visibility push(default)
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

struct ibv_device **ibv_get_device_list(int *count)
{
    static struct listed listed[VMI_COUNT_OF(play.adapters)];
    static struct ibv_device *list[VMI_COUNT_OF(play.adapters) + 1];
    size_t size = 0;
    for (; size < VMI_COUNT_OF(listed) && play.adapters[size].name; size++) {
        listed[size] = (struct listed){*soft_roce(play.adapters[size].fabric), play.adapters[size]};
        (void) snprintf(listed[size].device.name, IBV_SYSFS_NAME_MAX, "%s",
                        play.adapters[size].name);
        make_sysfs(&listed[size]);
        list[size] = &listed[size].device;
    }
    list[size] = NULL;
    if (count)
        *count = (int) size;
    return list;
}

void ibv_free_device_list(VMI_UNUSED struct ibv_device **list)
{
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    const struct listed *listed = VMI_CONTAINER_OF(device, struct listed, device);
    struct ibv_context *real = REAL(ibv_open_device)(soft_roce(listed->adapter.fabric));
    struct context *context = malloc(sizeof *context);
    int ends[2];
    require(real && context && pipe(ends) == 0, "Soft-RoCE does not open");
    *context = (struct context){.use.adapter = listed->adapter,
                                .next = contexts,
                                .real = real,
                                .real_ops = real->ops,
                                .query_port = verbs_get_ctx(real)->query_port,
                                .event_pipe = ends[1],
                                .other_async_fd = ends[0]};
    swap_async_fd(context);
    contexts = context;
    verbs_get_ctx(real)->query_port = query_port;
    real->ops.post_send = post_send;
    real->ops.poll_cq = poll_cq;
    real->ops.req_notify_cq = req_notify_cq;
    return real;
}

int ibv_close_device(struct ibv_context *real)
{
    struct context *context = context_of(real), **link = &contexts;
    require(context->pair_count == 0, "a queue pair was left");
    while (*link != context)
        link = &(*link)->next;
    *link = context->next;
    adapter_unplug(&context->use);
    close(context->other_async_fd);
    free(context);
    return REAL(ibv_close_device)(real);
}

int ibv_query_device(struct ibv_context *real, struct ibv_device_attr *limits)
{
    const struct played_adapter *adapter = &context_of(real)->use.adapter;
    int failure = REAL(ibv_query_device)(real, limits);
    if (adapter->lacks_shared_queue)
        limits->max_srq = 0;
    if (adapter->max_qp > 0)
        limits->max_qp = adapter->max_qp;
    return failure;
}

int ibv_query_pkey(struct ibv_context *real, VMI_UNUSED uint8_t port, int index, __be16 *key)
{
    *key = htobe16(context_of(real)->use.adapter.keys[index]);
    return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *real, int size, void *owner,
                             struct ibv_comp_channel *channel, int vector)
{
    swap_async_fd(context_of(real));
    struct ibv_cq *queue = REAL(ibv_create_cq)(real, size, owner, channel, vector);
    swap_async_fd(context_of(real));
    return queue;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *domain, struct ibv_srq_init_attr *shape)
{
    struct context *context = context_of(domain->context);
    if (context->use.adapter.lacks_shared_queue) {
        errno = EOPNOTSUPP;
        return NULL;
    }
    play.latest = &context->use;
    swap_async_fd(context);
    struct ibv_srq *queue = REAL(ibv_create_srq)(domain, shape);
    swap_async_fd(context);
    return queue;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *domain, void *memory, size_t size, uint64_t address,
                                unsigned access)
{
    struct adapter_use *use = &context_of(domain->context)->use;
    ++*(access & IBV_ACCESS_RELAXED_ORDERING ? &use->relaxed_regions : &use->strict_regions);
    return REAL(ibv_reg_mr_iova2)(domain, memory, size, address, access);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *plan)
{
    struct context *context = context_of(domain->context);
    if (context->use.adapter.max_qp > 0 && context->pair_count == context->use.adapter.max_qp) {
        errno = ENOMEM;
        return NULL;
    }
    swap_async_fd(context);
    struct ibv_qp *real = REAL(ibv_create_qp)(domain, plan);
    swap_async_fd(context);
    if (real) {
        struct pair *pair = malloc(sizeof *pair);
        require(pair, "no memory");
        *pair = (struct pair){pairs, real, context, .key = UINT16_MAX};
        pairs = pair;
        context->pair_count++;
    }
    return real;
}

int ibv_destroy_qp(struct ibv_qp *real)
{
    struct pair *pair = pair_of(real), **link = &pairs;
    while (*link != pair)
        link = &(*link)->next;
    *link = pair->next;
    pair->context->pair_count--;
    free(pair);
    return REAL(ibv_destroy_qp)(real);
}

/* All ports of a fabric are one Soft-RoCE adapter, so packets go to its own address. */
static void route_by_lid(struct pair *pair, struct ibv_ah_attr *route)
{
    pair->leads_nowhere = route->dlid != 1 + pair->context->use.adapter.fabric;
    route->is_global = true;
    route->grh = (struct ibv_global_route){.sgid_index = IPV4_GID, .hop_limit = 1};
    require(ibv_query_gid(pair->real->context, PORT, IPV4_GID, &route->grh.dgid) == 0, "no GID");
}

int ibv_modify_qp(struct ibv_qp *real, struct ibv_qp_attr *wanted, int which)
{
    struct pair *pair = pair_of(real);
    struct adapter_use *use = &pair->context->use;
    struct ibv_qp_attr attributes = *wanted;
    if ((which & IBV_QP_PKEY_INDEX) && is_infiniband(&use->adapter)) {
        use->key = pair->key = use->adapter.keys[wanted->pkey_index];
        attributes.pkey_index = 0;
    }
    if (wanted->qp_state == IBV_QPS_ERR)
        pair->completions_ready = pair->lost;
    if (wanted->qp_state == IBV_QPS_RTR) {
        if (play.arp_timeouts > 0) {
            play.arp_timeouts--;
            return ETIMEDOUT;
        }
        pair->destination = wanted->dest_qp_num;
        use->traffic_class = wanted->ah_attr.grh.traffic_class;
        use->service_level = wanted->ah_attr.sl;
        if (is_infiniband(&use->adapter))
            route_by_lid(pair, &attributes.ah_attr);
    }
    return REAL(ibv_modify_qp)(real, &attributes, which);
}

static struct context *reporter;

int ibv_get_async_event(struct ibv_context *real, struct ibv_async_event *event)
{
    reporter = context_of(real);
    ssize_t size = read(real->async_fd, event, sizeof *event);
    if (size == 0)
        errno = EIO;
    return size > 0 ? 0 : -1;
}

void ibv_ack_async_event(VMI_UNUSED struct ibv_async_event *event)
{
    reporter->use.events_to_acknowledge--;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#pragma GCC visibility pop
