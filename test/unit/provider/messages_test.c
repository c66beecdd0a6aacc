/* Messages through the provider. Node 0 sends, and node 1 receives. */
#include "rig.h"

#include <string.h>

#define SENDER (&nodes[0])
#define RECEIVER (&nodes[1])

static const size_t sizes[] = {0, 8, 41, 16384, 16385, 100000, 300000, RIG_LARGEST};
static char sent, received, other;

static void send_tagged(struct node *node, size_t size, uint64_t tag, void *context, uint64_t flags)
{
    const struct fi_msg_tagged message = {&(struct iovec){out, size}, .iov_count = 1, .addr = 1,
                                          .tag = tag, .context = context};
    OK(fi_tsendmsg(node->endpoint, &message, flags));
}

static void receive_tagged(size_t size, uint64_t tag, void *context, uint64_t flags)
{
    const struct fi_msg_tagged message = {&(struct iovec){in, size}, .iov_count = 1,
                                          .addr = FI_ADDR_UNSPEC, .tag = tag, .context = context};
    OK(fi_trecvmsg(RECEIVER->endpoint, &message, flags));
}

static struct outcome peek_until_found(uint64_t tag, void *context, uint64_t flags)
{
    for (;; rig_step()) {
        receive_tagged(0, tag, context, FI_PEEK | flags);
        const struct outcome outcome = rig_next(RECEIVER->queue);
        if (outcome.entry.err != FI_ENOMSG)
            return outcome;
    }
}

static void messages_arrive_whole_at_every_level_of_completion(void **state VMI_UNUSED)
{
    static const uint64_t levels[] = {0, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE};
    for (size_t i = 0; i < VMI_COUNT_OF(sizes) * VMI_COUNT_OF(levels) * 2; i++) {
        size_t size = sizes[i % VMI_COUNT_OF(sizes)];
        bool is_expected = i / VMI_COUNT_OF(sizes) % 2;
        memset(in, 0, size);
        if (is_expected)
            receive_tagged(size, i, &received, 0);
        send_tagged(SENDER, size, i, &sent, levels[i / VMI_COUNT_OF(sizes) / 2]);
        if (!is_expected) {
            assert_int_equal(peek_until_found(i, &other, 0).entry.len, size);
            receive_tagged(size, i, &received, 0);
        }
        const struct outcome outcome = rig_expect(RECEIVER, &received, 0);
        assert_int_equal(outcome.entry.flags, FI_TAGGED | FI_RECV);
        assert_int_equal(outcome.entry.len, size);
        assert_int_equal(outcome.entry.tag, i);
        assert_int_equal(outcome.source, 0);
        assert_int_equal(memcmp(in, out, size), 0);
        assert_int_equal(rig_expect(SENDER, &sent, 0).entry.flags, FI_TAGGED | FI_SEND);
    }
}

static void pieces_are_gathered_and_scattered(void **state VMI_UNUSED)
{
    for (size_t i = 1; i < VMI_COUNT_OF(sizes); i++) {
        size_t size = sizes[i], cut = size / 3;
        const struct iovec from[] = {{out, cut}, {NULL, 0}, {out + cut, size - cut}};
        const struct iovec to[] = {{in + size - 5, 5}, {in, size - 5}};
        OK(fi_recvv(RECEIVER->endpoint, to, NULL, 2, FI_ADDR_UNSPEC, &received));
        OK(fi_sendv(SENDER->endpoint, from, NULL, 3, 1, &sent));
        assert_int_equal(rig_expect(RECEIVER, &received, 0).entry.flags, FI_MSG | FI_RECV);
        rig_expect(SENDER, &sent, 0);
        assert_int_equal(memcmp(in + size - 5, out, 5), 0);
        assert_int_equal(memcmp(in, out + 5, size - 5), 0);
    }
}

static void delivery_and_match_completions_wait_for_the_receiver(void **state VMI_UNUSED)
{
    send_tagged(SENDER, 8, 1, &sent, FI_MATCH_COMPLETE);
    peek_until_found(1, &other, 0);
    rig_expect_nothing(SENDER);
    receive_tagged(8, 1, &received, 0);
    rig_expect(RECEIVER, &received, 0);
    rig_expect(SENDER, &sent, 0);

    send_tagged(SENDER, 8, 2, &sent, FI_DELIVERY_COMPLETE);
    struct fi_cq_tagged_entry entry;
    assert_int_equal(fi_cq_sread(SENDER->queue, &entry, 1, NULL, 30), -FI_EAGAIN);
    rig_expect(SENDER, &sent, 0);
}

/* A receiver that has its message may compute for hours. */
static void delivery_completes_without_another_call_at_the_receiver(void **state VMI_UNUSED)
{
    for (size_t i = 0; i < VMI_COUNT_OF(sizes); i++) {
        receive_tagged(sizes[i], 0, &received, 0);
        send_tagged(SENDER, sizes[i], 0, &sent, FI_DELIVERY_COMPLETE);
        rig_expect(RECEIVER, &received, 0);
        struct fi_cq_tagged_entry entry;
        assert_int_equal(fi_cq_sread(SENDER->queue, &entry, 1, NULL, 30000), 1);
    }
}

static void receives_match_by_kind_mask_and_source(void **state VMI_UNUSED)
{
    const uint64_t highest = UINT64_C(1) << 57;
    OK(fi_recv(RECEIVER->endpoint, in, 8, NULL, FI_ADDR_UNSPEC, &other));
    OK(fi_trecv(RECEIVER->endpoint, in, 8, NULL, 2, 0, UINT64_MAX, &sent));
    OK(fi_trecv(RECEIVER->endpoint, in, 8, NULL, FI_ADDR_UNSPEC, highest, 0xf0, &received));
    OK(fi_tinject(SENDER->endpoint, out, 8, 1, 0x30));
    OK(fi_tinjectdata(SENDER->endpoint, out, 8, 0xfedcba98, 1, highest | 0x30));
    struct outcome outcome = rig_expect(RECEIVER, &received, 0);
    assert_int_equal(outcome.entry.tag, highest | 0x30);
    assert_int_equal(outcome.entry.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
    assert_int_equal(outcome.entry.data, 0xfedcba98);
    OK(fi_injectdata(nodes[2].endpoint, out, 8, 0, 1));
    assert_int_equal(rig_expect(RECEIVER, &other, 0).entry.flags,
                     FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA);
    OK(fi_tinject(nodes[2].endpoint, out, 8, 1, 7));
    assert_int_equal(rig_expect(RECEIVER, &sent, 0).source, 2);
    rig_expect_nothing(SENDER);
}

static void bad_arguments_are_refused(void **state VMI_UNUSED)
{
    struct fid_ep *endpoint = SENDER->endpoint;
    const struct iovec pieces[5] = {{0}};
    assert_int_equal(fi_tinject(endpoint, out, 8, 1, UINT64_C(1) << 58), -FI_EINVAL);
    assert_int_equal(fi_trecv(endpoint, in, 8, NULL, 1, UINT64_C(1) << 63, 0, NULL), -FI_EINVAL);
    assert_int_equal(fi_inject(endpoint, out, 8, RIG_NODES), -FI_EINVAL);
    assert_int_equal(fi_inject(endpoint, out, 8, FI_ADDR_UNSPEC), -FI_EINVAL);
    assert_int_equal(fi_inject(endpoint, out, SENDER->info->tx_attr->inject_size + 1, 1),
                     -FI_EMSGSIZE);
    assert_int_equal(fi_sendv(endpoint, pieces, NULL, 5, 1, NULL), -FI_EINVAL);
    assert_int_equal(fi_sendmsg(endpoint, &(struct fi_msg){.addr = 1}, FI_TRIGGER), -FI_EBADFLAGS);
    assert_int_equal(fi_trecvmsg(endpoint, &(struct fi_msg_tagged){.context = &other}, FI_CLAIM),
                     -FI_EINVAL);
    rig_expect_nothing(SENDER);
}

static void a_long_message_is_cut_short_with_an_error(void **state VMI_UNUSED)
{
    for (size_t i = 1; i < VMI_COUNT_OF(sizes); i++) {
        receive_tagged(sizes[i] - 3, 0, &received, 0);
        send_tagged(SENDER, sizes[i], 0, &sent, FI_DELIVERY_COMPLETE);
        const struct outcome outcome = rig_expect(RECEIVER, &received, FI_ETRUNC);
        assert_int_equal(outcome.entry.len, sizes[i] - 3);
        assert_int_equal(outcome.entry.olen, 3);
        assert_int_equal(in[sizes[i] - 3], 0);
        rig_expect(SENDER, &sent, 0);
    }
}

static void a_claimed_message_goes_only_to_its_claimant(void **state VMI_UNUSED)
{
    for (size_t size = 8; size < RIG_LARGEST; size *= 100000) {
        send_tagged(SENDER, size, 5, &sent, 0);
        assert_int_equal(peek_until_found(5, &received, FI_CLAIM).entry.len, size);
        receive_tagged(0, 5, &other, FI_PEEK);
        rig_expect(RECEIVER, &other, FI_ENOMSG);
        receive_tagged(size, 0, &received, FI_CLAIM);
        assert_int_equal(rig_expect(RECEIVER, &received, 0).entry.tag, 5);
        assert_int_equal(memcmp(in, out, size), 0);
        rig_expect(SENDER, &sent, 0);

        send_tagged(SENDER, size, 6, &sent, 0);
        assert_int_equal(peek_until_found(6, &other, FI_DISCARD).entry.err, 0);
        rig_expect(SENDER, &sent, 0);
        receive_tagged(0, 6, &other, FI_PEEK);
        rig_expect(RECEIVER, &other, FI_ENOMSG);
    }
}

static void cancelled_operations_say_so_and_match_nothing(void **state VMI_UNUSED)
{
    receive_tagged(8, 1, &other, 0);
    receive_tagged(8, 1, &received, 0);
    OK(fi_cancel(&RECEIVER->endpoint->fid, &other));
    rig_expect(RECEIVER, &other, FI_ECANCELED);
    send_tagged(SENDER, RIG_LARGEST, 2, &sent, 0);
    peek_until_found(2, &other, 0);
    OK(fi_cancel(&SENDER->endpoint->fid, &sent));
    rig_expect(SENDER, &sent, FI_ECANCELED);
    OK(fi_tinject(SENDER->endpoint, out, 8, 1, 1));
    rig_expect(RECEIVER, &received, 0);
    receive_tagged(0, 2, &other, FI_PEEK);
    rig_expect(RECEIVER, &other, FI_ENOMSG);
}

static void post_multi_receive(size_t offset, size_t size, void *context)
{
    const struct fi_msg message = {&(struct iovec){in + offset, size}, .iov_count = 1,
                                   .addr = FI_ADDR_UNSPEC, .context = context};
    OK(fi_recvmsg(RECEIVER->endpoint, &message, FI_MULTI_RECV));
}

static void expect_slice(void *context, size_t offset, size_t size, uint64_t release)
{
    const struct outcome outcome = rig_expect(RECEIVER, context, 0);
    assert_int_equal(outcome.entry.flags, FI_MSG | FI_RECV | release);
    assert_ptr_equal(outcome.entry.buf, in + offset);
    assert_int_equal(outcome.entry.len, size);
    assert_int_equal(memcmp(in + offset, out, size), 0);
}

static void a_multi_receive_buffer_is_released_when_nearly_full(void **state VMI_UNUSED)
{
    OK(fi_setopt(&RECEIVER->endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &(size_t){50},
                 sizeof(size_t)));
    post_multi_receive(0, 240, &received);
    post_multi_receive(1000, 200, &other);
    OK(fi_recv(RECEIVER->endpoint, in + 2000, 200, NULL, FI_ADDR_UNSPEC, &sent));
    for (size_t i = 0; i < 3; i++)
        OK(fi_inject(SENDER->endpoint, out, 100, 1));
    OK(fi_inject(SENDER->endpoint, out, 101, 1));
    expect_slice(&received, 0, 100, 0);
    expect_slice(&received, 100, 100, FI_MULTI_RECV);
    expect_slice(&other, 1000, 100, 0);
    assert_int_equal(rig_expect(RECEIVER, &other, 0).entry.flags, FI_MULTI_RECV);
    expect_slice(&sent, 2000, 101, 0);
}

static void a_multi_receive_buffer_outlasts_its_slowest_message(void **state VMI_UNUSED)
{
    enum { LARGE = 1 << 20 };
    post_multi_receive(0, LARGE + 64, &received);
    OK(fi_send(SENDER->endpoint, out, LARGE, NULL, 1, &sent));
    OK(fi_inject(SENDER->endpoint, out, 8, 1));
    assert_false(rig_expect(RECEIVER, &received, 0).entry.flags & FI_MULTI_RECV);
    assert_true(rig_expect(RECEIVER, &received, 0).entry.flags & FI_MULTI_RECV);
    assert_int_equal(memcmp(in, out, LARGE), 0);
    assert_int_equal(memcmp(in + LARGE, out, 8), 0);
}

static void a_fence_holds_back_all_that_follows(void **state VMI_UNUSED)
{
    send_tagged(SENDER, RIG_LARGEST, 1, &sent, 0);
    send_tagged(SENDER, 8, 2, &other, FI_FENCE);
    OK(fi_tinject(SENDER->endpoint, out, 8, 1, 3));
    peek_until_found(1, &other, 0);
    receive_tagged(8, 3, &other, 0);
    rig_expect_nothing(RECEIVER);
    receive_tagged(RIG_LARGEST, 1, &received, 0);
    rig_expect(RECEIVER, &received, 0);
    rig_expect(RECEIVER, &other, 0);
    rig_expect(SENDER, &sent, 0);
    rig_expect(SENDER, &other, 0);
}

static void injects_push_back_on_their_sender_and_keep_their_order(void **state VMI_UNUSED)
{
    enum { SIZE = 16384, MOST = 8192 };
    uint64_t count = 0;
    ssize_t result;
    while ((result = fi_tinject(SENDER->endpoint, out + count, SIZE, 1, count)) == 0)
        assert_true(++count < MOST);
    assert_int_equal(result, -FI_EAGAIN);
    for (uint64_t i = 0; i < count; i++) {
        OK(fi_trecv(RECEIVER->endpoint, in, SIZE, NULL, 0, 0, UINT64_MAX, &received));
        assert_int_equal(rig_expect(RECEIVER, &received, 0).entry.tag, i);
        assert_int_equal(memcmp(in, out + i, SIZE), 0);
    }
    assert_int_equal(fi_cntr_read(SENDER->counter), count);
}

static void selective_completions_are_still_counted(void **state VMI_UNUSED)
{
    rig_open_pair((struct wishes){.queue_flags = FI_SELECTIVE_COMPLETION}, (struct wishes){0});
    send_tagged(SENDER, 8, 1, &other, 0);
    send_tagged(SENDER, 8, 1, &sent, FI_COMPLETION);
    rig_expect(SENDER, &sent, 0);
    OK(fi_cntr_wait(SENDER->counter, 2, 30000));
    assert_int_equal(fi_cntr_wait(SENDER->counter, 3, 5), -FI_ETIMEDOUT);
    rig_expect_nothing(SENDER);
}

static void an_endpoint_reaches_itself(void **state VMI_UNUSED)
{
    for (size_t i = 0; i < VMI_COUNT_OF(sizes); i++) {
        OK(fi_trecv(RECEIVER->endpoint, in, sizes[i], NULL, 1, 0, 0, &received));
        send_tagged(RECEIVER, sizes[i], 0, &received, FI_DELIVERY_COMPLETE);
        rig_expect(RECEIVER, &received, 0);
        rig_expect(RECEIVER, &received, 0);
        assert_int_equal(memcmp(in, out, sizes[i]), 0);
    }
}

static void each_context_of_a_scalable_endpoint_gets_its_own_messages(void **state VMI_UNUSED)
{
    const struct wishes scalable = {.is_scalable = true};
    rig_open_pair(scalable, scalable);
    struct fid_ep *transmitters[2], *receivers[2];
    for (int i = 0; i < 2; i++) {
        OK(fi_tx_context(SENDER->endpoint, i, NULL, &transmitters[i], NULL));
        OK(fi_rx_context(RECEIVER->endpoint, i, NULL, &receivers[i], NULL));
        assert_int_equal(fi_inject(transmitters[i], out, 8, 1), -FI_EOPBADSTATE);
        OK(fi_ep_bind(transmitters[i], &SENDER->queue->fid, FI_TRANSMIT));
        OK(fi_ep_bind(receivers[i], &RECEIVER->queue->fid, FI_RECV));
        OK(fi_enable(transmitters[i]));
        OK(fi_enable(receivers[i]));
        OK(fi_trecv(receivers[i], in, 8, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, receivers[i]));
        OK(fi_recv(receivers[i], in, 8, NULL, FI_ADDR_UNSPEC, &receivers[i]));
    }
    assert_int_equal(fi_tx_context(SENDER->endpoint, 2, NULL, transmitters, NULL), -FI_EINVAL);
    assert_int_equal(fi_close(&SENDER->endpoint->fid), -FI_EBUSY);
    for (int i = 1; i >= 0; i--) {
        OK(fi_tinject(transmitters[1 - i], out, 8, fi_rx_addr(1, i, 1), 9));
        assert_int_equal(rig_expect(RECEIVER, receivers[i], 0).entry.tag, 9);
        OK(fi_inject(transmitters[1 - i], out, 8, fi_rx_addr(1, i, 1)));
        rig_expect(RECEIVER, &receivers[i], 0);
    }
    for (int i = 0; i < 2; i++)
        OK(fi_close(&transmitters[i]->fid) | fi_close(&receivers[i]->fid));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_NODES(messages_arrive_whole_at_every_level_of_completion),
        WITH_NODES(pieces_are_gathered_and_scattered),
        WITH_NODES(delivery_and_match_completions_wait_for_the_receiver),
        WITH_NODES(delivery_completes_without_another_call_at_the_receiver),
        WITH_NODES(receives_match_by_kind_mask_and_source),
        WITH_NODES(bad_arguments_are_refused),
        WITH_NODES(a_long_message_is_cut_short_with_an_error),
        WITH_NODES(a_claimed_message_goes_only_to_its_claimant),
        WITH_NODES(cancelled_operations_say_so_and_match_nothing),
        WITH_NODES(a_multi_receive_buffer_is_released_when_nearly_full),
        WITH_NODES(a_multi_receive_buffer_outlasts_its_slowest_message),
        WITH_NODES(a_fence_holds_back_all_that_follows),
        WITH_NODES(injects_push_back_on_their_sender_and_keep_their_order),
        WITHOUT_NODES(selective_completions_are_still_counted),
        WITH_NODES(an_endpoint_reaches_itself),
        WITHOUT_NODES(each_context_of_a_scalable_endpoint_gets_its_own_messages),
    };
    rig_find_provider();
    return rig_run_over_each_link(tests, VMI_COUNT_OF(tests)) > 0;
}
