/* Random operations among three endpoints, while some are cancelled, and regions and endpoints
 * close under them. Each ends exactly once, with the right bytes, and a buffer is freed as soon as
 * it is ours again, for the sanitizers to watch. Every message and region holds the start of `out`.
 * An argument gives the number of seeds. */
#include "rig.h"

#include <stdlib.h>
#include <string.h>

enum { OPERATIONS = 64, STEPS = 1500, LARGEST = 600000, KEY = 9, TAGS = 3 };
enum kind { SEND, TAGGED_SEND, RECEIVE, TAGGED_RECEIVE, MULTI_RECEIVE, CLAIM, READ, WRITE, KINDS };

static struct operation {
    struct node *node; /* NULL while it is free */
    enum kind kind;
    struct iovec buffer;
} operations[OPERATIONS];

static struct {
    struct fid_mr *handle;
    void *bytes;
} regions[RIG_NODES];

static unsigned seeds = 1, seed, successes;

static size_t below(size_t limit)
{
    return (size_t) rand_r(&seed) % limit;
}

static void *filled(size_t size)
{
    return memcpy(malloc(size + 1), out, size);
}

static void open_region(size_t node)
{
    regions[node].bytes = filled(LARGEST);
    OK(fi_mr_reg(nodes[node].domain, regions[node].bytes, LARGEST, FI_REMOTE_READ | FI_REMOTE_WRITE,
                 0, KEY, 0, &regions[node].handle, NULL));
}

static void close_region(size_t node)
{
    OK(fi_close(&regions[node].handle->fid));
    assert_int_equal(memcmp(regions[node].bytes, out, LARGEST), 0);
    free(regions[node].bytes);
}

static void release(struct operation *operation)
{
    free(operation->buffer.iov_base);
    *operation = (struct operation){0};
}

static void open_node(size_t node)
{
    node_open(&nodes[node], (struct wishes){.progress = FI_PROGRESS_AUTO});
    open_region(node);
}

static void close_node(size_t node)
{
    close_region(node);
    node_close(&nodes[node]);
    for (size_t i = 0; i < OPERATIONS; i++)
        if (operations[i].node == &nodes[node])
            release(&operations[i]);
}

static void insert_all(size_t node)
{
    for (size_t other = 0; other < RIG_NODES; other++)
        assert_int_equal(node_insert(&nodes[node], nodes[other].address), other);
}

static void replace_node(size_t node)
{
    close_node(node);
    open_node(node);
    insert_all(node);
    for (size_t other = 0; other < RIG_NODES; other++) {
        OK(fi_av_remove(nodes[other].vector, &(fi_addr_t){node}, 1, 0));
        assert_int_equal(node_insert(&nodes[other], nodes[node].address), node);
    }
}

static ssize_t post(struct operation *operation)
{
    static const uint64_t manners[] = {
        0, 0, 0, FI_INJECT, FI_FENCE, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE};
    struct fid_ep *endpoint = operation->node->endpoint;
    struct iovec whole = operation->buffer;
    size_t cut = below(whole.iov_len + 1), count = 1 + below(2);
    struct iovec halves[] = {{whole.iov_base, cut},
                             {(uint8_t *) whole.iov_base + cut, whole.iov_len - cut}};
    const struct iovec *pieces = count == 1 ? &whole : halves;
    fi_addr_t peer = below(RIG_NODES), source = below(2) ? peer : FI_ADDR_UNSPEC;
    uint64_t manner = manners[below(VMI_COUNT_OF(manners))], tag = below(TAGS);
    if (whole.iov_len > operation->node->info->tx_attr->inject_size)
        manner &= ~FI_INJECT;
    const struct fi_rma_iov range = {0, whole.iov_len, KEY};
    const struct fi_msg_rma access = {pieces, NULL, count, peer, &range, 1, operation, 0};
    switch (operation->kind) {
    case SEND:
        return fi_sendmsg(endpoint, &(struct fi_msg){pieces, NULL, count, peer, operation, 0},
                          manner);
    case TAGGED_SEND:
        return fi_tsendmsg(endpoint,
                           &(struct fi_msg_tagged){pieces, NULL, count, peer, tag, 0, operation, 0},
                           manner);
    case RECEIVE:
        return fi_recvv(endpoint, pieces, NULL, count, source, operation);
    case TAGGED_RECEIVE:
        return fi_trecvv(endpoint, pieces, NULL, count, source, tag, below(TAGS), operation);
    case MULTI_RECEIVE:
        return fi_recvmsg(endpoint, &(struct fi_msg){&whole, NULL, 1, source, operation, 0},
                          FI_MULTI_RECV);
    case CLAIM:
        return fi_trecvmsg(endpoint,
                           &(struct fi_msg_tagged){.addr = source, tag, .context = operation},
                           FI_PEEK | FI_CLAIM);
    case READ:
        return fi_readmsg(endpoint, &access, manner & FI_FENCE);
    default:
        return fi_writemsg(endpoint, &access, manner);
    }
}

static void start(struct operation *operation)
{
    static const size_t limits[] = {40, 40, 5000, 40000, LARGEST};
    enum kind kind = (enum kind) below(KINDS);
    size_t size = below(limits[below(VMI_COUNT_OF(limits))]);
    bool gives = kind == SEND || kind == TAGGED_SEND || kind == WRITE;
    *operation = (struct operation){
        &nodes[below(RIG_NODES)], kind, {gives ? filled(size) : calloc(size + 1, 1), size}};
    ssize_t result = post(operation);
    if (result == -FI_EAGAIN)
        release(operation);
    else
        OK(result);
}

static bool is_explained(int error)
{
    return error == FI_ECANCELED || error == FI_ETRUNC || error == FI_ENOMSG ||
           error == FI_EKEYREJECTED || error == FI_ENOTCONN || error == FI_EHOSTUNREACH;
}

static void take(struct node *node, const struct fi_cq_err_entry *entry)
{
    struct operation *operation = entry->op_context;
    assert_ptr_equal(operation->node, node);
    assert_true(entry->err == 0 || is_explained(entry->err));
    if (operation->kind == CLAIM && entry->err == 0) {
        operation->kind = TAGGED_RECEIVE;
        const struct fi_msg_tagged claim = {&operation->buffer, NULL, 1, .context = operation};
        OK(fi_trecvmsg(node->endpoint, &claim, FI_CLAIM));
        return;
    }
    bool is_multi = operation->kind == MULTI_RECEIVE;
    const void *bytes = is_multi ? entry->buf : operation->buffer.iov_base;
    size_t size = operation->kind == READ ? operation->buffer.iov_len : entry->len;
    if (size > 0 && (entry->err == 0 || entry->err == FI_ETRUNC))
        assert_int_equal(memcmp(bytes, out, size), 0);
    successes += entry->err == 0;
    if (!is_multi || entry->flags & FI_MULTI_RECV)
        release(operation);
}

static void take_entries(struct node *node)
{
    for (;;) {
        struct fi_cq_err_entry entry = {0};
        ssize_t count = fi_cq_read(node->queue, &entry, 1);
        if (count == -FI_EAVAIL)
            count = fi_cq_readerr(node->queue, &entry, 0);
        if (count != 1)
            return;
        take(node, &entry);
    }
}

static void step(void)
{
    struct operation *operation = &operations[below(OPERATIONS)];
    size_t node = below(RIG_NODES), choice = below(400);
    if (choice == 0) {
        replace_node(node);
    } else if (choice < 8) {
        close_region(node);
        open_region(node);
    } else if (choice < 130) {
        take_entries(&nodes[node]);
    } else if (!operation->node) {
        start(operation);
    } else if (choice < 200) {
        OK(fi_cancel(&operation->node->endpoint->fid, operation));
    }
}

static void cancel_the_rest(void)
{
    for (bool any_is_left = true; any_is_left; rig_step()) {
        any_is_left = false;
        for (struct operation *each = operations; each < operations + OPERATIONS; each++) {
            struct node *node = each->node;
            if (!node)
                continue;
            any_is_left = true;
            OK(fi_cancel(&node->endpoint->fid, each));
            take_entries(node);
        }
    }
}

static void every_operation_ends_once_with_the_right_bytes(void **state)
{
    for (unsigned first = 1; first <= seeds; first++) {
        print_message("seed %u\n", first);
        rig_prepare(state);
        seed = first;
        successes = 0;
        for (size_t node = 0; node < RIG_NODES; node++)
            open_node(node);
        for (size_t node = 0; node < RIG_NODES; node++)
            insert_all(node);
        for (int i = 0; i < STEPS; i++)
            step();
        cancel_the_rest();
        for (size_t node = 0; node < RIG_NODES; node++)
            close_node(node);
        assert_true(successes > 0);
    }
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_operation_ends_once_with_the_right_bytes)};
    if (count > 1)
        seeds = (unsigned) strtoul(arguments[1], NULL, 10);
    rig_find_provider();
    return rig_run_over_each_link(tests, VMI_COUNT_OF(tests)) > 0;
}
