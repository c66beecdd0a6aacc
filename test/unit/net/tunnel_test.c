#include "../unit.h"
#include "net/control/loop.h"
#include "net/control/tunnel.h"
#include "util/memory.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STREAMS = 3, PIECE = 40000, TURN_LIMIT = 1000000 };

static const struct vmi_protocol protocol = {"test", 1, 1 << 20};

struct end {
    struct vmi_tunnel *tunnel;
    int sockets[STREAMS]; /* the users' ends */
    uint32_t messages;
    vmi_status breakage;
};

static struct event_base *base;
static struct end near, far;

static void take_message(void *context, VMI_UNUSED uint16_t type, struct vmi_reader *body)
{
    struct end *end = context;
    assert_int_equal(vmi_read_u32(body), end->messages++);
    assert_false(body->failed);
    assert_int_equal(body->size, 0);
}

static int make_socket(void *context, uint16_t purpose)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    ((struct end *) context)->sockets[purpose] = ends[0];
    return ends[1];
}

static void note_break(void *end, vmi_status status, VMI_UNUSED const char *reason)
{
    ((struct end *) end)->breakage = status;
}

static void attach(const struct end *end, int socket)
{
    vmi_tunnel_attach(end->tunnel, vmi_channel_open(base, socket, socket, &protocol,
                                                    &(struct vmi_channel_handlers){0}));
}

static void connect_anew(void)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    attach(&near, ends[0]);
    attach(&far, ends[1]);
}

static void turn(unsigned count)
{
    while (count-- > 0)
        event_base_loop(base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
}

static void send_number(uint32_t number)
{
    struct vmi_writer body = {0};
    vmi_write_u32(&body, number);
    vmi_tunnel_send(near.tunnel, 1, &body);
}

static void open_streams(void)
{
    connect_anew();
    for (unsigned stream = 0; stream < STREAMS; stream++)
        vmi_tunnel_open(near.tunnel, (uint16_t) stream, make_socket(&near, (uint16_t) stream));
    turn(20);
}

static uint8_t byte_at(size_t offset, unsigned stream)
{
    return (uint8_t) (offset % 251 + stream);
}

static size_t write_more(unsigned stream, size_t offset)
{
    uint8_t bytes[PIECE];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = byte_at(offset + i, stream);
    ssize_t size = write(near.sockets[stream], bytes, sizeof bytes);
    return size > 0 ? (size_t) size : 0;
}

static size_t read_more(unsigned stream, size_t offset)
{
    uint8_t bytes[2 * PIECE];
    ssize_t size = read(far.sockets[stream], bytes, sizeof bytes);
    for (ssize_t i = 0; i < size; i++)
        if (bytes[i] != byte_at(offset + (size_t) i, stream))
            fail_msg("stream %u has a wrong byte", stream);
    return size > 0 ? (size_t) size : 0;
}

static void nothing_is_lost_in_breaks_and_a_stalled_stream_stops_no_other(VMI_UNUSED void **state)
{
    unsigned short seed[3] = {1, 2, 3};
    size_t written[STREAMS] = {0}, taken[STREAMS] = {0};
    uint32_t sent = 0;
    open_streams();
    for (; taken[1] < 3 * (size_t) VMI_TUNNEL_WINDOW && sent < TURN_LIMIT; turn(1)) {
        send_number(sent++);
        for (unsigned stream = 0; stream < STREAMS; stream++) {
            written[stream] += write_more(stream, written[stream]);
            taken[stream] += stream > 0 ? read_more(stream, taken[stream]) : 0;
        }
        if (nrand48(seed) % 40 == 0)
            connect_anew();
    }
    assert_true(sent < TURN_LIMIT);
    assert_true(written[0] < 2 * (size_t) VMI_TUNNEL_WINDOW);
    for (unsigned stream = 0; stream < STREAMS; stream++) {
        for (unsigned i = 0; taken[stream] < written[stream] && i < TURN_LIMIT; i++, turn(1))
            taken[stream] += read_more(stream, taken[stream]);
        assert_int_equal(taken[stream], written[stream]);
    }
    turn(20);
    assert_int_equal(far.messages, sent);
}

static void a_half_close_and_a_close_arrive_after_the_data(VMI_UNUSED void **state)
{
    char bytes[8];
    open_streams();
    assert_int_equal(write(near.sockets[0], "ask", 3), 3);
    shutdown(near.sockets[0], SHUT_WR);
    turn(20);
    assert_int_equal(read(far.sockets[0], bytes, sizeof bytes), 3);
    assert_int_equal(read(far.sockets[0], bytes, sizeof bytes), 0);
    assert_int_equal(write(far.sockets[0], "reply", 5), 5);
    shutdown(far.sockets[1], SHUT_RDWR);
    assert_int_equal(write(near.sockets[1], "x", 1), 1);
    turn(20);
    assert_int_equal(read(near.sockets[0], bytes, sizeof bytes), 5);
    assert_int_equal(write(near.sockets[1], "x", 1), -1);
    assert_int_equal(errno, EPIPE);
}

static int set_up(VMI_UNUSED void **state)
{
    base = event_base_new();
    for (struct end *end = &near; end; end = end == &near ? &far : NULL) {
        const struct vmi_tunnel_handlers handlers = {end, take_message, make_socket, note_break};
        *end =
            (struct end){vmi_tunnel_create(base, end == &near, &handlers), .sockets = {-1, -1, -1}};
    }
    return 0;
}

static int tear_down(VMI_UNUSED void **state)
{
    vmi_tunnel_free(near.tunnel);
    vmi_tunnel_free(far.tunnel);
    for (unsigned stream = 0; stream < STREAMS; stream++) {
        close(near.sockets[stream]);
        close(far.sockets[stream]);
    }
    event_base_free(base);
    return 0;
}

static void zeros_after_a_cut_anywhere_are_a_farewell(void **state)
{
    enum { GREETING = 28 };
    static const uint8_t zeros[1024];
    uint8_t said[256];
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    attach(&near, ends[0]);
    send_number(0);
    send_number(1);
    turn(5);
    ssize_t size = read(ends[1], said, sizeof said);
    close(ends[1]);
    assert_true(size > GREETING);
    for (ssize_t cut = GREETING; cut <= size; cut++) {
        tear_down(state);
        set_up(state);
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
        attach(&far, ends[0]);
        assert_int_equal(write(ends[1], said, (size_t) cut), cut);
        assert_int_equal(write(ends[1], zeros, sizeof zeros), sizeof zeros);
        turn(5);
        close(ends[1]);
        assert_int_equal(far.breakage, VMI_REFUSED);
        assert_int_equal(far.messages == 2, cut == size);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        TEST(nothing_is_lost_in_breaks_and_a_stalled_stream_stops_no_other),
        TEST(a_half_close_and_a_close_arrive_after_the_data),
        TEST(zeros_after_a_cut_anywhere_are_a_farewell),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
