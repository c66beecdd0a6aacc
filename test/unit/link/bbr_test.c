/* Restarting BBR, on real loopback connections. The clock is the test's, except on a link. */
#include "net/bbr.h"

#include "net/socket.h"
#include "rig.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/tcp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DUE (8 * VMI_SECOND)

enum { LARGE = 64 * 1024, SMALL = 1024, PATH_RATE = 40000000, GAIN_OF_TWO = 512, NAME_SIZE = 16 };

static bool forbids_bbr;
static _Atomic unsigned choices_of_bbr;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int setsockopt(int descriptor, int level, int option, const void *value, socklen_t size)
{
    bool chooses_bbr = level == IPPROTO_TCP && option == TCP_CONGESTION && size == 3 &&
                       memcmp(value, "bbr", 3) == 0;
    choices_of_bbr += chooses_bbr;
    errno = EPERM;
    return chooses_bbr && forbids_bbr
               ? -1
               : (int) syscall(SYS_setsockopt, descriptor, level, option, value, size);
}

struct pair {
    int sender, receiver;
    struct vmi_bbr bbr;
};

static void ask(int descriptor, int option, void *answer, socklen_t size)
{
    memset(answer, 0, size);
    assert_int_equal(getsockopt(descriptor, IPPROTO_TCP, option, answer, &size), 0);
}

static struct tcp_info info_of(const struct pair *pair)
{
    struct tcp_info info;
    ask(pair->sender, TCP_INFO, &info, sizeof info);
    return info;
}

static struct tcp_bbr_info model_of(const struct pair *pair)
{
    struct tcp_bbr_info model;
    ask(pair->sender, TCP_CC_INFO, &model, sizeof model);
    return model;
}

static uint64_t measured_rate(const struct pair *pair)
{
    struct tcp_bbr_info model = model_of(pair);
    return (uint64_t) model.bbr_bw_hi << 32 | model.bbr_bw_lo;
}

static bool is_fresh(const struct pair *pair)
{
    return measured_rate(pair) == 0;
}

static bool uses(int descriptor, const char *control)
{
    char name[NAME_SIZE];
    ask(descriptor, TCP_CONGESTION, name, sizeof name);
    return strcmp(name, control) == 0;
}

static char bytes[LARGE];

static bool has_sent_all(const struct pair *pair)
{
    const struct tcp_info info = info_of(pair);
    return info.tcpi_unacked == 0 && info.tcpi_notsent_bytes == 0;
}

static void drain(const struct pair *pair)
{
    rig_until (has_sent_all(pair))
        (void) !read(pair->receiver, bytes, sizeof bytes);
}

static struct pair connect_pair(const char *control)
{
    forbids_bbr = false;
    struct pair pair = {.bbr = vmi_bbr_start(0)};
    struct vmi_listener listener;
    const struct vmi_listen_rules rules = {.loopback_only = true};
    assert_int_equal(vmi_socket_listen(&rules, &listener, NULL), VMI_OK);
    assert_int_equal(vmi_socket_dial(&listener.addresses.items[0], &pair.sender, NULL), VMI_OK);
    rig_until (vmi_socket_accept(listener.descriptor, &pair.receiver, NULL) == VMI_OK)
        continue;
    close(listener.descriptor);
    if (setsockopt(pair.sender, IPPROTO_TCP, TCP_CONGESTION, control, (socklen_t) strlen(control)))
        skip();
    assert_int_equal(write(pair.sender, bytes, SMALL), SMALL);
    drain(&pair);
    return pair;
}

static void close_pair(const struct pair *pair)
{
    close(pair->sender);
    close(pair->receiver);
}

static void announce(struct pair *pair, size_t size, uint64_t now)
{
    vmi_bbr_forestall_pause(&pair->bbr, pair->sender, size, now);
}

static void restart_comes_when_due_and_before_a_large_write(void **state VMI_UNUSED)
{
    struct pair pair = connect_pair("bbr");
    announce(&pair, LARGE, DUE / 2);
    announce(&pair, SMALL, DUE);
    assert_false(is_fresh(&pair));
    for (uint64_t now = DUE; now <= 3 * DUE; now += DUE) {
        announce(&pair, LARGE, now);
        assert_true(uses(pair.sender, "bbr") && is_fresh(&pair));
        assert_int_equal(write(pair.sender, bytes, SMALL), SMALL);
        drain(&pair);
        announce(&pair, LARGE, now + DUE / 2);
        assert_false(is_fresh(&pair));
    }
    close_pair(&pair);
}

static void busy_connection_keeps_its_pause(void **state VMI_UNUSED)
{
    struct pair pair = connect_pair("bbr");
    rig_until (write(pair.sender, bytes, LARGE) < 0)
        continue;
    unsigned before = choices_of_bbr;
    announce(&pair, LARGE, DUE);
    assert_int_equal(choices_of_bbr, before);
    drain(&pair);
    announce(&pair, LARGE, DUE);
    assert_true(is_fresh(&pair));
    close_pair(&pair);
}

static void hosts_choice_of_control_stands(void **state VMI_UNUSED)
{
    struct pair pair = connect_pair("reno");
    announce(&pair, LARGE, DUE);
    assert_true(uses(pair.sender, "reno"));
    close_pair(&pair);

    pair = connect_pair("bbr");
    forbids_bbr = true;
    announce(&pair, LARGE, DUE);
    assert_true(uses(pair.sender, "bbr") && !is_fresh(&pair));
    close_pair(&pair);
}

static void short_path_leaves_bbr_and_no_other_control(void **state VMI_UNUSED)
{
    struct pair pair = connect_pair("bbr");
    vmi_bbr_leave_on_short_path(pair.sender);
    assert_false(uses(pair.sender, "bbr"));
    close_pair(&pair);

    pair = connect_pair("reno");
    vmi_bbr_leave_on_short_path(pair.sender);
    assert_true(uses(pair.sender, "reno"));
    close_pair(&pair);
}

static void pace_that_was_only_the_programs_is_not_held(void **state VMI_UNUSED)
{
    struct pair pair = connect_pair("bbr");
    const struct tcp_info before = info_of(&pair);
    announce(&pair, LARGE, DUE);
    assert_true(is_fresh(&pair));
    assert_int_equal(info_of(&pair).tcpi_max_pacing_rate, before.tcpi_max_pacing_rate);
    assert_in_range(info_of(&pair).tcpi_pacing_rate, 1, before.tcpi_pacing_rate);
    close_pair(&pair);
}

/* Until BBR stops seeking a higher rate. */
static void send_steadily(const struct pair *pair)
{
    vmi_socket_cap_rate(pair->sender, PATH_RATE);
    rig_until (!is_fresh(pair) && model_of(pair).bbr_pacing_gain < GAIN_OF_TWO) {
        (void) !write(pair->sender, bytes, LARGE);
        (void) !read(pair->receiver, bytes, LARGE);
    }
    drain(pair);
}

static void pace_of_the_path_is_held_for_a_while(void **state VMI_UNUSED)
{
    struct pair pair = connect_pair("bbr");
    send_steadily(&pair);
    uint64_t rate = measured_rate(&pair);
    vmi_socket_cap_rate(pair.sender, UINT64_MAX);
    announce(&pair, LARGE, DUE);
    assert_true(is_fresh(&pair));
    assert_in_range(info_of(&pair).tcpi_max_pacing_rate, rate, 3 * rate / 2);
    rig_until (info_of(&pair).tcpi_max_pacing_rate == UINT64_MAX)
        announce(&pair, SMALL, DUE);
    close_pair(&pair);
}

static void link_between_sites_restarts_and_loses_nothing(void **state VMI_UNUSED)
{
    forbids_bbr = false;
    int sample = socket(AF_INET, SOCK_STREAM, 0);
    bool is_default = uses(sample, "bbr");
    close(sample);
    if (!is_default)
        skip();
    struct rig *rig = rig_run(2, RIG_DAEMONS);
    unsigned before = choices_of_bbr, seed = 0;
    rig_until (choices_of_bbr > before) {
        rig_exchange(rig, 20, seed++);
        usleep(100000);
    }
    rig_exchange(rig, 200, seed);
    assert_int_equal(rig->ranks[0].counters.link_resumes, 0);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(restart_comes_when_due_and_before_a_large_write),
        cmocka_unit_test(busy_connection_keeps_its_pause),
        cmocka_unit_test(hosts_choice_of_control_stands),
        cmocka_unit_test(short_path_leaves_bbr_and_no_other_control),
        cmocka_unit_test(pace_that_was_only_the_programs_is_not_held),
        cmocka_unit_test(pace_of_the_path_is_held_for_a_while),
        cmocka_unit_test(link_between_sites_restarts_and_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
