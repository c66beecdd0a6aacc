#include "rig.h"

#include "util/clock.h"

#include <stdlib.h>
#include <string.h>

#define TIME_LIMIT (60 * VMI_SECOND)

struct node nodes[RIG_NODES];
uint8_t out[RIG_LARGEST], in[RIG_LARGEST];
static uint64_t deadline = VMI_NEVER;

void rig_find_provider(void)
{
    setenv("FI_PROVIDER_PATH", PROVIDER_FOLDER, 1);
    setenv("FI_PROVIDER", "vmi", 1);
    setenv("VMI_IFACE", "lo", 1);
}

int rig_run_over_each_link(const struct CMUnitTest *tests, size_t count)
{
    static const struct {
        const char *name, *specfile, *tls;
    } links[] = {{"shared memory", "auto", "wan"},
                 {"resuming TCP", "tcp-only", "wan"},
                 {"TLS", "tcp-only", "all"},
                 {"plain TCP", "tcp-only", "off"}};
    int failures = 0;
    for (size_t i = 0; i < VMI_COUNT_OF(links); i++) {
        setenv("VMI_SPECFILE", links[i].specfile, 1);
        setenv("VMI_TLS", links[i].tls, 1);
        print_message("over %s\n", links[i].name);
        failures += _cmocka_run_group_tests(links[i].name, tests, count, NULL, NULL);
    }
    return failures;
}

struct fi_info *rig_hints(void)
{
    struct fi_info *hints = fi_allocinfo();
    assert_non_null(hints);
    hints->fabric_attr->prov_name = strdup("vmi");
    return hints;
}

void node_open(struct node *node, struct wishes wishes)
{
    struct fi_info *hints = rig_hints();
    hints->caps = wishes.capabilities;
    hints->rx_attr->caps = wishes.receive_capabilities;
    hints->domain_attr->mr_mode = wishes.mr_mode;
    hints->domain_attr->data_progress = wishes.progress;
    hints->ep_attr->tx_ctx_cnt = hints->ep_attr->rx_ctx_cnt = wishes.is_scalable ? 2 : 0;
    OK(fi_getinfo(RIG_VERSION, NULL, NULL, 0, hints, &node->info));
    fi_freeinfo(hints);
    OK(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
    OK(fi_domain(node->fabric, node->info, &node->domain, NULL));
    enum fi_wait_obj wait = wishes.wait ? wishes.wait : FI_WAIT_UNSPEC;
    struct fi_av_attr vector = {.type = FI_AV_TABLE, .rx_ctx_bits = wishes.is_scalable};
    struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_TAGGED, .wait_obj = wait};
    OK(fi_av_open(node->domain, &vector, &node->vector, NULL));
    OK(fi_cq_open(node->domain, &queue, &node->queue, NULL));
    OK(fi_cntr_open(node->domain, &(struct fi_cntr_attr){.wait_obj = wait}, &node->counter, NULL));
    if (wishes.is_scalable) {
        OK(fi_scalable_ep(node->domain, node->info, &node->endpoint, NULL));
    } else {
        OK(fi_endpoint(node->domain, node->info, &node->endpoint, NULL));
        OK(fi_ep_bind(node->endpoint, &node->queue->fid,
                      FI_TRANSMIT | FI_RECV | wishes.queue_flags));
        OK(fi_ep_bind(node->endpoint, &node->counter->fid, FI_SEND | FI_READ | FI_WRITE));
    }
    OK(fi_ep_bind(node->endpoint, &node->vector->fid, 0));
    OK(fi_enable(node->endpoint));
    OK(fi_getname(&node->endpoint->fid, node->address, &(size_t){sizeof node->address}));
}

void node_close(struct node *node)
{
    if (!node->info)
        return;
    const struct node closing = *node;
    *node = (struct node){0};
    OK(fi_close(&closing.endpoint->fid));
    OK(fi_close(&closing.counter->fid));
    OK(fi_close(&closing.queue->fid));
    OK(fi_close(&closing.vector->fid));
    OK(fi_close(&closing.domain->fid));
    OK(fi_close(&closing.fabric->fid));
    fi_freeinfo(closing.info);
}

fi_addr_t node_insert(struct node *node, const void *address)
{
    fi_addr_t index;
    assert_int_equal(fi_av_insert(node->vector, address, 1, &index, 0, NULL), 1);
    return index;
}

static void introduce(size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t other = 0; other < count; other++)
            assert_int_equal(node_insert(&nodes[i], nodes[other].address), other);
}

void rig_open_pair(struct wishes first, struct wishes second)
{
    node_open(&nodes[0], first);
    node_open(&nodes[1], second);
    introduce(2);
}

int rig_prepare(void **state VMI_UNUSED)
{
    deadline = vmi_clock_now() + TIME_LIMIT;
    if (!out[1])
        for (uint32_t i = 0; i < RIG_LARGEST; i++)
            out[i] = (uint8_t) (1 + i * 2654435761U % 251);
    memset(in, 0, sizeof in);
    return 0;
}

int rig_open_nodes(void **state)
{
    rig_prepare(state);
    for (size_t i = 0; i < RIG_NODES; i++)
        node_open(&nodes[i], (struct wishes){0});
    introduce(RIG_NODES);
    return 0;
}

int rig_close_nodes(void **state VMI_UNUSED)
{
    for (size_t i = 0; i < RIG_NODES; i++)
        node_close(&nodes[i]);
    return 0;
}

void rig_step(void)
{
    for (size_t i = 0; i < RIG_NODES; i++)
        if (nodes[i].info)
            fi_cq_read(nodes[i].queue, NULL, 0);
    assert_true(vmi_clock_now() < deadline);
}

void rig_settle(void)
{
    for (uint64_t end = vmi_clock_now() + 20 * VMI_MILLISECOND; vmi_clock_now() < end;)
        rig_step();
}

struct outcome rig_next(struct fid_cq *queue)
{
    for (;; rig_step()) {
        struct outcome outcome = {0};
        ssize_t count = fi_cq_readfrom(queue, &outcome.entry, 1, &outcome.source);
        if (count == -FI_EAVAIL)
            count = fi_cq_readerr(queue, &outcome.entry, 0);
        if (count == 1)
            return outcome;
        assert_int_equal(count, -FI_EAGAIN);
    }
}

struct outcome rig_expect(struct node *node, const void *context, int error)
{
    const struct outcome outcome = rig_next(node->queue);
    assert_int_equal(outcome.entry.err, error);
    assert_ptr_equal(outcome.entry.op_context, context);
    return outcome;
}

void rig_expect_nothing(struct node *node)
{
    rig_settle();
    assert_int_equal(fi_cq_read(node->queue, NULL, 0), -FI_EAGAIN);
}
