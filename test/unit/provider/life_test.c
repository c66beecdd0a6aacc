/* What the provider offers, whom it hears, peers that end, and threads that wait. */
#include "rig.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONG_WAIT = 30000, KEY = 5 };

static char *own_program;
static char sent, received, other;

static int answer_to(struct fi_info *hints, const char *node)
{
    struct fi_info *info = NULL;
    int result = fi_getinfo(RIG_VERSION, node, NULL, 0, hints, &info);
    fi_freeinfo(info);
    fi_freeinfo(hints);
    return result;
}

static void getinfo_refuses_what_does_not_work(void **state VMI_UNUSED)
{
#define EXPECT_REFUSAL(field, value)                                                               \
    do {                                                                                           \
        struct fi_info *hints = rig_hints();                                                       \
        hints->field = value;                                                                      \
        assert_int_equal(answer_to(hints, NULL), -FI_ENODATA);                                     \
    } while (0)
    OK(answer_to(rig_hints(), NULL));
    assert_int_equal(answer_to(rig_hints(), "127.0.0.1"), -FI_ENODATA);
    EXPECT_REFUSAL(caps, FI_MSG | FI_TRIGGER);
    EXPECT_REFUSAL(caps, FI_RMA | FI_RMA_EVENT);
    EXPECT_REFUSAL(caps, FI_MSG | FI_HMEM);
    EXPECT_REFUSAL(addr_format, FI_SOCKADDR_IN);
    EXPECT_REFUSAL(ep_attr->type, FI_EP_MSG);
    EXPECT_REFUSAL(ep_attr->mem_tag_format, UINT64_MAX);
    EXPECT_REFUSAL(ep_attr->tx_ctx_cnt, FI_SHARED_CONTEXT);
    EXPECT_REFUSAL(tx_attr->msg_order, FI_ORDER_SAW);
    EXPECT_REFUSAL(tx_attr->op_flags, FI_COMMIT_COMPLETE);
    EXPECT_REFUSAL(domain_attr->cq_data_size, 8);
}

static void a_vector_gives_out_the_lowest_free_index(void **state VMI_UNUSED)
{
    struct fid_av *vector = nodes[0].vector;
    uint8_t addresses[2][FI_NAME_MAX] = {{0}}, found[FI_NAME_MAX];
    memcpy(addresses[1], nodes[2].address, FI_NAME_MAX);
    OK(fi_av_remove(vector, &(fi_addr_t){1}, 1, 0));
    assert_int_equal(fi_inject(nodes[0].endpoint, out, 8, 1), -FI_EINVAL);
    fi_addr_t indexes[2];
    int errors[2];
    assert_int_equal(fi_av_insert(vector, addresses, 2, indexes, FI_SYNC_ERR, errors), 1);
    assert_true(indexes[0] == FI_ADDR_NOTAVAIL && errors[0] == FI_EINVAL);
    assert_true(indexes[1] == 1 && errors[1] == 0);
    OK(fi_av_lookup(vector, 1, found, &(size_t){sizeof found}));
    assert_memory_equal(found, nodes[2].address, sizeof found);
    OK(fi_recv(nodes[2].endpoint, in, 8, NULL, 0, &received));
    OK(fi_inject(nodes[0].endpoint, out, 8, 1));
    rig_expect(&nodes[2], &received, 0);
}

static void a_sender_is_heard_that_the_receiver_has_not_inserted(void **state VMI_UNUSED)
{
    node_open(&nodes[0], (struct wishes){0});
    node_open(&nodes[1], (struct wishes){0});
    fi_addr_t receiver = node_insert(&nodes[0], nodes[1].address);
    OK(fi_recv(nodes[1].endpoint, in, 8, NULL, FI_ADDR_UNSPEC, &received));
    OK(fi_inject(nodes[0].endpoint, out, 8, receiver));
    assert_true(rig_expect(&nodes[1], &received, 0).source == FI_ADDR_NOTAVAIL);

    /* What it sent outlives it, and is found under the address that is inserted only then. */
    uint8_t address[FI_NAME_MAX];
    memcpy(address, nodes[0].address, sizeof address);
    OK(fi_tinject(nodes[0].endpoint, out, 100, receiver, 3));
    node_close(&nodes[0]);
    rig_settle();
    OK(fi_trecv(nodes[1].endpoint, in, 100, NULL, node_insert(&nodes[1], address), 3, 0, &other));
    rig_expect(&nodes[1], &other, 0);
    assert_memory_equal(in, out, 100);
}

static void a_sender_with_the_wrong_key_is_not_heard(void **state VMI_UNUSED)
{
    enum { IN_THE_KEY = 30 };
    uint8_t address[FI_NAME_MAX];
    memcpy(address, nodes[1].address, sizeof address);
    address[IN_THE_KEY] ^= 1;
    OK(fi_recv(nodes[1].endpoint, in, 8, NULL, FI_ADDR_UNSPEC, &received));
    const struct fi_msg message = {&(struct iovec){out, 8},         NULL,  1,
                                   node_insert(&nodes[0], address), &sent, 0};
    OK(fi_sendmsg(nodes[0].endpoint, &message, FI_DELIVERY_COMPLETE));
    rig_expect(&nodes[0], &sent, FI_EHOSTUNREACH);
    rig_expect_nothing(&nodes[1]);
}

/* Registered before the libraries' handlers, so it runs after them. */
static void linger(void)
{
    usleep(50000);
}

/* The child prints its address, and then only its link thread works. */
static int be_a_peer(bool exits)
{
    atexit(linger);
    node_open(&nodes[0], (struct wishes){0});
    if (write(STDOUT_FILENO, nodes[0].address, FI_NAME_MAX) != FI_NAME_MAX)
        return 1;
    struct fi_cq_tagged_entry entry;
    fi_recv(nodes[0].endpoint, in, 8, NULL, FI_ADDR_UNSPEC, NULL);
    fi_cq_sread(nodes[0].queue, &entry, 1, NULL, LONG_WAIT);
    sleep(exits ? 0 : LONG_WAIT / 1000);
    return 0;
}

static pid_t start_peer(char *manner, uint8_t address[FI_NAME_MAX])
{
    int ends[2];
    pid_t peer;
    posix_spawn_file_actions_t actions;
    OK(pipe(ends));
    OK(posix_spawn_file_actions_init(&actions));
    OK(posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO));
    OK(posix_spawn(&peer, own_program, &actions, NULL, (char *[]){own_program, manner, NULL},
                   environ));
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    assert_int_equal(read(ends[0], address, FI_NAME_MAX), FI_NAME_MAX);
    close(ends[0]);
    return peer;
}

static void a_killed_peer_fails_its_operations_and_no_others(void **state VMI_UNUSED)
{
    struct node *node = &nodes[0];
    uint8_t address[FI_NAME_MAX];
    pid_t child = start_peer("stays", address);
    fi_addr_t peer = node_insert(node, address);
    OK(fi_sendmsg(node->endpoint,
                  &(struct fi_msg){&(struct iovec){out, 8}, NULL, 1, peer, &sent, 0},
                  FI_DELIVERY_COMPLETE));
    rig_expect(node, &sent, 0);
    OK(fi_recv(node->endpoint, in, 8, NULL, FI_ADDR_UNSPEC, &received));
    OK(fi_trecv(node->endpoint, in, 8, NULL, peer, 0, 0, &other));
    OK(fi_tsend(node->endpoint, out, RIG_LARGEST, NULL, peer, 0, &other));
    OK(fi_read(node->endpoint, in, 8, NULL, peer, 0, KEY, &other));
    OK(fi_write(node->endpoint, out, RIG_LARGEST, NULL, peer, 0, KEY, &other));
    OK(fi_sendmsg(node->endpoint, &(struct fi_msg){.addr = peer, .context = &other}, FI_FENCE));
    rig_expect_nothing(node);
    OK(kill(child, SIGKILL));
    assert_int_equal(waitpid(child, NULL, 0), child);
    for (int i = 0; i < 5; i++) {
        const struct outcome outcome = rig_expect(node, &other, FI_EHOSTUNREACH);
        assert_non_null(strstr(
            fi_cq_strerror(node->queue, outcome.entry.prov_errno, outcome.entry.err_data, NULL, 0),
            "the peer is lost"));
    }
    OK(fi_inject(node->endpoint, out, 8, peer));
    rig_expect(node, NULL, FI_EHOSTUNREACH);
    OK(fi_trecv(node->endpoint, in, 8, NULL, peer, 0, 0, &other));
    rig_expect(node, &other, FI_EHOSTUNREACH);
    OK(fi_inject(nodes[1].endpoint, out, 8, 0));
    assert_int_equal(rig_expect(node, &received, 0).source, 1);
}

static void a_process_may_exit_with_its_endpoint_open_and_called(void **state VMI_UNUSED)
{
    uint8_t address[FI_NAME_MAX];
    pid_t child = start_peer("exits", address);
    const struct fi_msg message = {&(struct iovec){out, 8},         NULL,  1,
                                   node_insert(&nodes[0], address), &sent, 0};
    OK(fi_sendmsg(nodes[0].endpoint, &message, FI_DELIVERY_COMPLETE));
    rig_expect(&nodes[0], &sent, 0);
    usleep(10000);
    OK(fi_send(nodes[0].endpoint, out, 8, NULL, message.addr, &sent));
    OK(fi_recv(nodes[1].endpoint, in, 8, NULL, node_insert(&nodes[1], address), &received));
    int status;
    while (waitpid(child, &status, WNOHANG) == 0)
        rig_step();
    OK(status);
}

static void lose_the_second_node(void)
{
    node_close(&nodes[1]);
    OK(fi_recv(nodes[0].endpoint, in, 8, NULL, 1, &received));
    rig_expect(&nodes[0], &received, FI_EHOSTUNREACH);
}

static void a_peer_that_was_never_reached_fails_a_receive(void **state VMI_UNUSED)
{
    lose_the_second_node();
}

static void a_message_that_a_closing_peer_never_read_is_not_delivered(void **state VMI_UNUSED)
{
    const struct fi_msg message = {&(struct iovec){out, 8}, NULL, 1, 1, &sent, 0};
    OK(fi_sendmsg(nodes[0].endpoint, &message, FI_DELIVERY_COMPLETE));
    rig_expect(&nodes[0], &sent, 0);
    OK(fi_sendmsg(nodes[0].endpoint, &message, FI_DELIVERY_COMPLETE));
    node_close(&nodes[1]);
    int error = rig_next(nodes[0].queue).entry.err;
    assert_true(error == FI_ENOTCONN || error == FI_EHOSTUNREACH);
}

/* A peer that only ever called us is forgotten once it ends. Each round makes one more poll before
 * the reply, so one of them comes at that very moment. */
static void a_first_reply_to_a_peer_that_has_closed_fails(void **state VMI_UNUSED)
{
    node_open(&nodes[0], (struct wishes){0});
    for (int polls = 0; polls < 4; polls++) {
        node_open(&nodes[1], (struct wishes){0});
        fi_addr_t caller = node_insert(&nodes[0], nodes[1].address);
        OK(fi_recv(nodes[0].endpoint, in, 8, NULL, FI_ADDR_UNSPEC, &received));
        OK(fi_inject(nodes[1].endpoint, out, 8, node_insert(&nodes[1], nodes[0].address)));
        rig_expect(&nodes[0], &received, 0);
        node_close(&nodes[1]);
        usleep(20000);
        for (int i = 0; i < polls; i++)
            rig_step();
        OK(fi_sendmsg(nodes[0].endpoint, &(struct fi_msg){.addr = caller, .context = &sent},
                      FI_DELIVERY_COMPLETE));
        int error = rig_next(nodes[0].queue).entry.err;
        assert_true(error == FI_ENOTCONN || error == FI_EHOSTUNREACH);
    }
}

static void an_error_entry_may_be_used_again(void **state VMI_UNUSED)
{
    lose_the_second_node();
    struct fi_cq_err_entry entry = {0};
    for (int i = 0; i < 3; i++)
        OK(fi_send(nodes[0].endpoint, out, 8, NULL, 1, &sent));
    for (int i = 0; i < 3; i++) {
        assert_int_equal(fi_cq_readerr(nodes[0].queue, &entry, 0), 1);
        assert_non_null(strstr(entry.err_data, "the peer is lost"));
    }
    char own[9];
    entry = (struct fi_cq_err_entry){.err_data = own, .err_data_size = sizeof own};
    OK(fi_send(nodes[0].endpoint, out, 8, NULL, 1, &sent));
    assert_int_equal(fi_cq_readerr(nodes[0].queue, &entry, 0), 1);
    assert_string_equal(own, "the peer");
}

static void a_failure_ends_a_counters_wait_that_begins_after_it(void **state VMI_UNUSED)
{
    lose_the_second_node();
    OK(fi_write(nodes[0].endpoint, out, 8, NULL, 1, 0, KEY, &sent));
    assert_int_equal(fi_cntr_wait(nodes[0].counter, 1, 1000), -FI_EAVAIL);
    assert_int_equal(fi_cntr_wait(nodes[0].counter, 1, 0), -FI_ETIMEDOUT);
    OK(fi_write(nodes[0].endpoint, out, 8, NULL, 1, 0, KEY, &sent));
    assert_int_equal(fi_cntr_readerr(nodes[0].counter), 2);
    assert_int_equal(fi_cntr_wait(nodes[0].counter, 1, 0), -FI_ETIMEDOUT);
}

static void an_endpoint_that_closes_in_mid_transfer_has_its_buffer_back(void **state VMI_UNUSED)
{
    OK(fi_recv(nodes[1].endpoint, in, 8, NULL, 0, &received));
    OK(fi_inject(nodes[0].endpoint, out, 8, 1));
    rig_expect(&nodes[1], &received, 0);
    OK(fi_recv(nodes[1].endpoint, in, RIG_LARGEST, NULL, 0, &received));
    OK(fi_send(nodes[0].endpoint, out, RIG_LARGEST, NULL, 1, &sent));
    fi_cq_read(nodes[0].queue, NULL, 0);
    fi_cq_sread(nodes[1].queue, NULL, 0, NULL, 0);
    node_close(&nodes[1]);
    memset(in, 0, sizeof in);
    assert_ptr_equal(rig_next(nodes[0].queue).entry.op_context, &sent);
    assert_true(in[0] == 0 && memcmp(in, in + 1, sizeof in - 1) == 0);
    int error = 0;
    while (!error) {
        OK(fi_send(nodes[0].endpoint, out, 8, NULL, 1, &sent));
        error = rig_next(nodes[0].queue).entry.err;
        rig_step();
    }
    assert_true(error == FI_ENOTCONN || error == FI_EHOSTUNREACH);
}

static void automatic_progress_serves_a_target_that_makes_no_call(void **state VMI_UNUSED)
{
    rig_open_pair((struct wishes){0}, (struct wishes){.progress = FI_PROGRESS_AUTO});
    struct fid_mr *region;
    OK(fi_mr_reg(nodes[1].domain, out, sizeof out, FI_REMOTE_READ, 0, KEY, 0, &region, NULL));
    for (uint64_t round = 1; round <= 2; round++) {
        OK(fi_read(nodes[0].endpoint, in, sizeof in, NULL, 1, 0, KEY, NULL));
        OK(fi_cntr_wait(nodes[0].counter, round, LONG_WAIT));
        usleep(20000); /* its thread falls asleep */
    }
    assert_int_equal(memcmp(in, out, sizeof in), 0);
    OK(fi_close(&region->fid));
}

static void a_queues_descriptor_wakes_a_sleeper(void **state VMI_UNUSED)
{
    rig_open_pair((struct wishes){0}, (struct wishes){.wait = FI_WAIT_FD});
    struct fid *queue = &nodes[1].queue->fid;
    struct pollfd signal = {.events = POLLIN};
    OK(fi_control(queue, FI_GETWAIT, &signal.fd));
    OK(fi_recv(nodes[1].endpoint, in, 8, NULL, FI_ADDR_UNSPEC, &received));
    OK(fi_trywait(nodes[1].fabric, &queue, 1));
    OK(poll(&signal, 1, 10));
    OK(fi_inject(nodes[0].endpoint, out, 8, 1));
    assert_int_equal(poll(&signal, 1, LONG_WAIT), 1);
    assert_int_equal(fi_trywait(nodes[1].fabric, &queue, 1), -FI_EAGAIN);
    rig_expect(&nodes[1], &received, 0);
    OK(poll(&signal, 1, 0));
}

enum { THREADS = 4, ADDITIONS = 50 };

static void *await_entry(void *result)
{
    struct fi_cq_tagged_entry entry;
    *(_Atomic ssize_t *) result = fi_cq_sread(nodes[0].queue, &entry, 1, NULL, -1);
    return NULL;
}

static bool all_are(_Atomic ssize_t *results, ssize_t value)
{
    for (int i = 0; i < THREADS; i++)
        if (results[i] != value)
            return false;
    return true;
}

/* Nothing shows that a thread has begun to wait, so a late one gets another try. */
static void one_signal_ends_every_endless_wait(void **state VMI_UNUSED)
{
    bool has_sufficed = false;
    for (useconds_t pause = 10000; !has_sufficed && pause < 2000000; pause *= 4) {
        pthread_t threads[THREADS];
        _Atomic ssize_t results[THREADS] = {0};
        for (int i = 0; i < THREADS; i++)
            OK(pthread_create(&threads[i], NULL, await_entry, &results[i]));
        usleep(pause);
        OK(fi_cq_signal(nodes[0].queue));
        usleep(pause);
        has_sufficed = all_are(results, -FI_EAGAIN);
        for (; !all_are(results, -FI_EAGAIN); rig_settle())
            OK(fi_cq_signal(nodes[0].queue));
        for (int i = 0; i < THREADS; i++)
            OK(pthread_join(threads[i], NULL));
    }
    assert_true(has_sufficed);
}

static void *add_ones(void *failures)
{
    static const uint64_t one = 1;
    struct fi_cq_tagged_entry entry;
    for (int i = 0; i < ADDITIONS; i++)
        *(int *) failures +=
            fi_atomic(nodes[0].endpoint, &one, 1, NULL, 1, 0, KEY, FI_UINT64, FI_SUM, NULL) != 0 ||
            fi_cq_sread(nodes[0].queue, &entry, 1, NULL, LONG_WAIT) != 1;
    return NULL;
}

static void threads_share_an_endpoint(void **state VMI_UNUSED)
{
    rig_open_pair((struct wishes){0}, (struct wishes){.progress = FI_PROGRESS_AUTO});
    uint64_t sum = 0;
    struct fid_mr *region;
    OK(fi_mr_reg(nodes[1].domain, &sum, sizeof sum, FI_REMOTE_WRITE, 0, KEY, 0, &region, NULL));
    pthread_t threads[THREADS];
    int failures[THREADS] = {0};
    for (int i = 0; i < THREADS; i++)
        OK(pthread_create(&threads[i], NULL, add_ones, &failures[i]));
    for (int i = 0; i < THREADS; i++) {
        OK(pthread_join(threads[i], NULL));
        OK(failures[i]);
    }
    OK(fi_close(&region->fid));
    assert_int_equal(sum, THREADS * ADDITIONS);
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        WITHOUT_NODES(getinfo_refuses_what_does_not_work),
        WITH_NODES(a_vector_gives_out_the_lowest_free_index),
        WITHOUT_NODES(a_sender_is_heard_that_the_receiver_has_not_inserted),
        WITH_NODES(a_sender_with_the_wrong_key_is_not_heard),
        WITH_NODES(a_killed_peer_fails_its_operations_and_no_others),
        WITH_NODES(a_process_may_exit_with_its_endpoint_open_and_called),
        WITH_NODES(a_peer_that_was_never_reached_fails_a_receive),
        WITH_NODES(a_message_that_a_closing_peer_never_read_is_not_delivered),
        WITHOUT_NODES(a_first_reply_to_a_peer_that_has_closed_fails),
        WITH_NODES(an_error_entry_may_be_used_again),
        WITH_NODES(a_failure_ends_a_counters_wait_that_begins_after_it),
        WITH_NODES(an_endpoint_that_closes_in_mid_transfer_has_its_buffer_back),
        WITHOUT_NODES(automatic_progress_serves_a_target_that_makes_no_call),
        WITHOUT_NODES(a_queues_descriptor_wakes_a_sleeper),
        WITH_NODES(one_signal_ends_every_endless_wait),
        WITHOUT_NODES(threads_share_an_endpoint),
    };
    own_program = arguments[0];
    rig_find_provider();
    return count > 1 ? be_a_peer(strcmp(arguments[1], "exits") == 0)
                     : rig_run_over_each_link(tests, VMI_COUNT_OF(tests)) > 0;
}
