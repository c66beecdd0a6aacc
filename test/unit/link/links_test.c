/* The promises of link.h, on each kind of link. */
#include "rig.h"

struct kind {
    enum rig_layout layout;
    enum vmi_tls_scope tls;
    uint64_t streams;
};

static struct kind shm = {RIG_ONE_HOST, VMI_TLS_WAN, 0}, site = {RIG_HOST_EACH, VMI_TLS_WAN, 0},
                   site_tls = {RIG_HOST_EACH, VMI_TLS_ALL, 0},
                   wan = {RIG_SITE_EACH, VMI_TLS_WAN, 0},
                   wan_plain_streams = {RIG_SITE_EACH, VMI_TLS_OFF, 3};

static struct rig *run(void **state, uint32_t size)
{
    const struct kind *kind = *state;
    struct rig *rig = rig_plan(size, kind->layout);
    for (uint32_t rank = 0; rank < size; rank++) {
        rig->ranks[rank].config.tls = kind->tls;
        rig->ranks[rank].config.wan_streams = kind->streams;
    }
    rig_create(rig);
    rig_start(rig);
    return rig;
}

static void frames_arrive_whole_and_in_order_when_all_dial_at_once(void **state)
{
    struct rig *rig = run(state, 5);
    rig_exchange(rig, 300, 1);
    for (uint32_t rank = 0; rank < rig->size; rank++) {
        assert_true(vmi_links_flushed(rig->ranks[rank].links));
        assert_int_equal(rig->ranks[rank].counters.link_resumes, 0);
    }
    rig_free(rig);
}

static void first_frame_leaves_while_its_sender_computes(void **state)
{
    struct rig *rig = run(state, 3);
    for (uint32_t sender = 0; sender < 3; sender += 2) {
        assert_true(rig_send(&rig->ranks[sender], 1, 100, VMI_SEND_KEEP));
        rig_receive(&rig->ranks[1], sender, 1);
    }
    rig_free(rig);
}

static void computing_rank_accepts_a_connection(void **state)
{
    struct rig *rig = run(state, 2);
    assert_true(rig_send(&rig->ranks[1], 0, 8, VMI_SEND_KEEP));
    rig_until (vmi_links_flushed(rig->ranks[1].links))
        vmi_links_sleep(rig->ranks[1].links, VMI_MILLISECOND);
    rig_receive(&rig->ranks[0], 1, 1);
    rig_free(rig);
}

static void burst_leaves_while_its_sender_computes(void **state)
{
    struct rig *rig = run(state, 2);
    rig_exchange(rig, 1, 1);
    for (int frame = 0; frame < 50; frame++)
        assert_true(rig_send(&rig->ranks[0], 1, 8, VMI_SEND_GATHER));
    rig_receive(&rig->ranks[1], 0, 51);
    rig_free(rig);
}

static void backlog_leaves_in_order_while_its_sender_computes(void **state)
{
    struct rig *rig = run(state, 2);
    struct rig_rank *sender = &rig->ranks[0];
    rig_exchange(rig, 1, 1);
    assert_in_range(rig_fill(sender, 1), 1, 40 * VMI_MIB);
    rig_until (vmi_link_backlog(rig_link(sender, 1)) > 2 * VMI_MIB)
        assert_true(rig_send(sender, 1, 4096, VMI_SEND_KEEP));
    assert_false(rig_send(sender, 1, 0, VMI_SEND_SHORT));
    assert_false(vmi_links_flushed(sender->links));
    rig_receive(&rig->ranks[1], 0, sender->peers[1].sent);
    assert_true(vmi_links_flushed(sender->links));
    assert_int_equal(vmi_link_backlog(rig_link(sender, 1)), 0);
    rig_free(rig);
}

static void room_wakes_a_sender_that_was_refused(void **state)
{
    struct rig *rig = run(state, 2);
    struct rig_rank *sender = &rig->ranks[0];
    rig_exchange(rig, 1, 1);
    rig_fill(sender, 1);
    size_t size = body_limit_of(rig_link(sender, 1));
    vmi_links_arm(sender->links);
    while (rig_send(sender, 1, size, 0))
        continue;
    rig_receive(&rig->ranks[1], 0, sender->peers[1].sent);
    rig_until (rig_send(sender, 1, size, 0)) {
        vmi_links_sleep(sender->links, 61 * VMI_SECOND);
        rig_is_in_time(deadline);
        vmi_links_poll(sender->links);
    }
    vmi_links_disarm(sender->links);
    rig_free(rig);
}

static void peer_that_does_not_read_for_long_is_not_given_up(void **state)
{
    const struct kind *kind = *state;
    struct rig *rig = rig_plan(2, kind->layout);
    rig->ranks[0].config.link_timeout = 1;
    rig_create(rig);
    rig->ranks[0].config.link_timeout = 60; /* time enough to connect */
    rig_start(rig);
    rig_exchange(rig, 1, 1);
    rig->ranks[0].config.link_timeout = 1;
    rig_fill(&rig->ranks[0], 1);
    nanosleep(&(struct timespec){.tv_sec = 4}, NULL);
    rig_receive(&rig->ranks[1], 0, rig->ranks[0].peers[1].sent);
    rig_free(rig);
}

static void much_is_taken_in_for_a_rank_that_computes(void **state)
{
    struct rig *rig = run(state, 2);
    struct rig_rank *sender = &rig->ranks[0];
    rig_exchange(rig, 1, 1);
    for (int frame = 0; frame < 400; frame++)
        assert_true(rig_send(sender, 1, 60000, VMI_SEND_KEEP));
    rig_until (vmi_links_flushed(sender->links))
        vmi_links_sleep(sender->links, VMI_MILLISECOND);
    rig_receive(&rig->ranks[1], 0, sender->peers[1].sent);
    rig_free(rig);
}

static void link_to_self_uses_shared_memory(void **state)
{
    struct rig *rig = run(state, 2);
    assert_int_equal(vmi_link_device(rig_link(&rig->ranks[1], 1)), VMI_DEVICE_SHM);
    assert_true(rig_send(&rig->ranks[1], 1, 8, 0));
    rig_receive(&rig->ranks[1], 1, 1);
    rig_free(rig);
}

static void large_body_is_read_into_its_place(void **state)
{
    struct rig *rig = run(state, 2);
    assert_true(rig_send(&rig->ranks[0], 1, 200001, VMI_SEND_KEEP));
    rig_receive(&rig->ranks[1], 0, 1);
    assert_int_equal(rig->ranks[1].peers[0].placed, 1);
    rig_free(rig);
}

static void quiet_peer_is_heard_beside_a_busy_one(void **state)
{
    struct rig *rig = run(state, 3);
    struct rig_rank *receiver = &rig->ranks[0];
    rig_exchange(rig, 1, 1);
    rig_until (receiver->peers[2].received == 2) {
        rig_send(&rig->ranks[1], 0, 8, 0);
        if (receiver->peers[1].received > 100 && rig->ranks[2].peers[0].sent == 1)
            assert_true(rig_send(&rig->ranks[2], 0, 8, 0));
        vmi_links_poll(receiver->links);
    }
    rig_free(rig);
}

#define ON(kind, test)                                                                             \
    {                                                                                              \
#test " (" #kind ")", test, NULL, NULL, &(kind)                                            \
    }
#define ON_EVERY_KIND(test)                                                                        \
    ON(shm, test), ON(site, test), ON(site_tls, test), ON(wan, test), ON(wan_plain_streams, test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EVERY_KIND(frames_arrive_whole_and_in_order_when_all_dial_at_once),
        ON_EVERY_KIND(first_frame_leaves_while_its_sender_computes),
        ON_EVERY_KIND(computing_rank_accepts_a_connection),
        ON_EVERY_KIND(burst_leaves_while_its_sender_computes),
        ON_EVERY_KIND(backlog_leaves_in_order_while_its_sender_computes),
        ON_EVERY_KIND(room_wakes_a_sender_that_was_refused),
        ON_EVERY_KIND(quiet_peer_is_heard_beside_a_busy_one),
        ON(site, peer_that_does_not_read_for_long_is_not_given_up),
        ON(site_tls, much_is_taken_in_for_a_rank_that_computes),
        ON(wan, much_is_taken_in_for_a_rank_that_computes),
        ON(site, link_to_self_uses_shared_memory),
        ON(site, large_body_is_read_into_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
