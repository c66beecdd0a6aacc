#include "../unit.h"
#include "net/control/channel.h"
#include "net/control/loop.h"
#include "util/base.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LIMIT = 1 << 20 };

static const struct vmi_protocol protocol = {"test", 1, LIMIT};
static struct vmi_secret secret = {{1}, {2}};
static const struct vmi_secrets secrets = {&secret, 1};

struct end {
    struct vmi_channel *channel;
    unsigned messages, drains;
    bool frees_itself, closed;
    vmi_status status;
    struct vmi_error reason;
};

struct pair {
    struct event_base *base;
    int sockets[2];
    struct end near, far;
};

static size_t size_of_message(unsigned number)
{
    return number % 8 == 7 ? LIMIT : number * number * 37;
}

static void take_message(void *context, uint16_t type, struct vmi_reader *body)
{
    struct end *end = context;
    assert_int_equal(type, end->messages++);
    assert_int_equal(body->size, size_of_message(type));
    assert_true(body->size == 0 || (body->bytes[0] == type && body->bytes[body->size - 1] == type));
    if (end->frees_itself) {
        vmi_channel_free(end->channel);
        end->channel = NULL;
    }
}

static void note_close(void *context, vmi_status status, const char *reason)
{
    struct end *end = context;
    assert_false(end->closed);
    end->closed = true;
    end->status = vmi_fail(&end->reason, status, "%s", reason);
}

static void note_drain(void *context)
{
    struct end *end = context;
    end->drains++;
}

#define HANDLERS(end)                                                                              \
    (&(struct vmi_channel_handlers){end, take_message, note_close, .drained = note_drain})

static void open_plain(struct pair *pair, const struct vmi_protocol *far_protocol)
{
    int near = pair->sockets[0];
    int far = pair->sockets[1];
    pair->near.channel = vmi_channel_open(pair->base, near, near, &protocol, HANDLERS(&pair->near));
    pair->far.channel = vmi_channel_open(pair->base, far, far, far_protocol, HANDLERS(&pair->far));
}

static void open_tls(struct pair *pair, const struct vmi_secret *offered)
{
    pair->near.channel = vmi_channel_connect(pair->base, pair->sockets[0], offered, &protocol,
                                             HANDLERS(&pair->near));
    pair->far.channel =
        vmi_channel_accept(pair->base, pair->sockets[1], &secrets, &protocol, HANDLERS(&pair->far));
}

static void send_messages(const struct end *end, unsigned count)
{
    uint8_t *bytes = vmi_allocate(LIMIT);
    for (unsigned number = 0; number < count; number++) {
        memset(bytes, (int) number, size_of_message(number));
        vmi_channel_send(end->channel, (uint16_t) number, bytes, size_of_message(number));
    }
    free(bytes);
}

static void run_until_closed(struct pair *pair, const struct end *end)
{
    while (!end->closed)
        assert_int_equal(event_base_loop(pair->base, EVLOOP_ONCE), 0);
}

static void expect_all_to_arrive_before_the_close(struct pair *pair)
{
    send_messages(&pair->near, 40);
    vmi_channel_finish(pair->near.channel);
    run_until_closed(pair, &pair->far);
    run_until_closed(pair, &pair->near);
    assert_int_equal(pair->far.messages, 40);
    assert_int_equal(pair->far.status, VMI_CLOSED);
    assert_int_equal(pair->near.status, VMI_CLOSED);
}

static void messages_arrive_whole_and_in_order_past_a_login_banner(void **state)
{
    struct pair *pair = *state;
    static const char banner[] = "Welcome to the cluster. Your quota is nearly used up.\n";
    assert_int_equal(write(pair->sockets[0], banner, strlen(banner)), strlen(banner));
    open_plain(pair, &protocol);
    expect_all_to_arrive_before_the_close(pair);
}

static void messages_arrive_whole_and_in_order_over_tls(void **state)
{
    open_tls(*state, &secret);
    expect_all_to_arrive_before_the_close(*state);
}

static void a_sender_hears_when_its_backlog_has_drained(void **state)
{
    struct pair *pair = *state;
    open_tls(pair, &secret);
    send_messages(&pair->near, 40);
    assert_true(vmi_channel_backlog(pair->near.channel) > LIMIT);
    assert_int_equal(pair->near.drains, 0);
    while (pair->far.messages < 40)
        assert_int_equal(event_base_loop(pair->base, EVLOOP_ONCE), 0);
    assert_int_equal(pair->near.drains, 1);
}

static void expect_rejection(struct pair *pair, struct vmi_protocol far, const char *words)
{
    open_plain(pair, &far);
    send_messages(&pair->near, 8);
    run_until_closed(pair, &pair->far);
    assert_int_equal(pair->far.status, VMI_INVALID);
    assert_non_null(strstr(pair->far.reason.text, words));
}

static void another_version_is_named(void **state)
{
    expect_rejection(*state, (struct vmi_protocol){"test", 2, LIMIT}, "speaks version 1");
}

static void a_message_past_the_limit_closes_the_channel(void **state)
{
    expect_rejection(*state, (struct vmi_protocol){"test", 1, LIMIT - 1}, "past the limit");
}

static void nothing_is_delivered_without_the_key(void **state)
{
    struct pair *pair = *state;
    open_tls(pair, &(struct vmi_secret){{9}, {2}});
    send_messages(&pair->near, 3);
    run_until_closed(pair, &pair->near);
    assert_int_equal(pair->near.status, VMI_REFUSED);
    assert_int_equal(pair->far.messages, 0);
}

static void a_handler_may_free_its_channel(void **state)
{
    struct pair *pair = *state;
    open_plain(pair, &protocol);
    pair->far.frees_itself = true;
    send_messages(&pair->near, 3);
    run_until_closed(pair, &pair->near);
    assert_int_equal(pair->far.messages, 1);
    assert_false(pair->far.closed);
}

static int set_up(void **state)
{
    struct pair *pair = vmi_allocate_zeroed(1, sizeof *pair);
    pair->base = event_base_new();
    *state = pair;
    return socketpair(AF_UNIX, SOCK_STREAM, 0, pair->sockets);
}

static int tear_down(void **state)
{
    struct pair *pair = *state;
    vmi_channel_free(pair->near.channel);
    vmi_channel_free(pair->far.channel);
    event_base_free(pair->base);
    free(pair);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(messages_arrive_whole_and_in_order_past_a_login_banner),
        TEST(messages_arrive_whole_and_in_order_over_tls),
        TEST(a_sender_hears_when_its_backlog_has_drained),
        TEST(another_version_is_named),
        TEST(a_message_past_the_limit_closes_the_channel),
        TEST(nothing_is_delivered_without_the_key),
        TEST(a_handler_may_free_its_channel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
