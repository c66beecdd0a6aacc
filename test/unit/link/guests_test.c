/* Links between the processes of two jobs. */
#include "rig.h"

static struct vmi_writer contact_of(struct rig_rank *rank)
{
    struct vmi_writer contact = {0};
    assert_int_equal(vmi_links_guest_address(rank->links, NULL, &contact, NULL), VMI_OK);
    assert_in_range(contact.size, 1, 100);
    return contact;
}

/* Frees the contact. */
static uint32_t add_guest(struct rig_rank *host, struct vmi_writer contact)
{
    struct vmi_reader reader = vmi_reader_of(contact.bytes, contact.size);
    struct vmi_peer *peer = NULL;
    assert_int_equal(vmi_links_add_guest(host->links, reader, &peer, NULL), VMI_OK);
    vmi_writer_free(&contact);
    return peer->id;
}

static uint32_t introduce(struct rig_rank *host, struct rig_rank *guest)
{
    return add_guest(host, contact_of(guest));
}

static struct vmi_writer open_port(struct rig_rank *rank, uint32_t *port)
{
    struct vmi_writer contact = {0};
    assert_int_equal(vmi_links_open_port(rank->links, port, &contact, NULL), VMI_OK);
    return contact;
}

static void caller_of_a_closed_port_gets_in_by_the_next(void **state VMI_UNUSED)
{
    struct rig *server = rig_run(1, RIG_ONE_HOST), *client = rig_run(1, RIG_ONE_HOST);
    struct rig_rank *owner = &server->ranks[0], *caller = &client->ranks[0];
    uint32_t closed = 0, open = 0;
    struct vmi_writer stale = open_port(owner, &closed);
    vmi_links_close_port(owner->links, closed);
    struct vmi_writer fresh = open_port(owner, &open);
    assert_int_not_equal(open, closed);

    assert_int_equal(add_guest(caller, stale), 1);
    assert_true(rig_send(caller, 1, 8, VMI_SEND_KEEP));
    for (uint64_t end = vmi_clock_now() + 300 * VMI_MILLISECOND; vmi_clock_now() < end;)
        vmi_links_poll(owner->links);
    assert_null(owner->peers[1].link);

    assert_int_equal(add_guest(caller, fresh), 1);
    rig_receive(owner, 1, 1);
    assert_int_equal(introduce(caller, owner), 1);
    rig_free(client);
    rig_free(server);
}

static void process_keeps_its_number(void **state VMI_UNUSED)
{
    struct rig *ours = rig_run(2, RIG_ONE_HOST), *theirs = rig_run(2, RIG_ONE_HOST);
    assert_int_equal(introduce(&ours->ranks[0], &theirs->ranks[1]), 2);
    assert_int_equal(introduce(&ours->ranks[0], &theirs->ranks[0]), 3);
    assert_int_equal(introduce(&ours->ranks[0], &theirs->ranks[1]), 2);
    assert_int_equal(introduce(&ours->ranks[0], &ours->ranks[1]), 1);
    rig_free(theirs);
    rig_free(ours);
}

static void damaged_contact_is_refused(void **state VMI_UNUSED)
{
    struct rig *rig = rig_run(1, RIG_ONE_HOST);
    struct vmi_writer contact = contact_of(&rig->ranks[0]);
    for (size_t size = 0; size < contact.size; size++) {
        struct vmi_reader reader = vmi_reader_of(contact.bytes, size);
        struct vmi_peer *peer = NULL;
        assert_int_equal(vmi_links_add_guest(rig->ranks[0].links, reader, &peer, NULL),
                         VMI_INVALID);
    }
    vmi_writer_free(&contact);
    rig_free(rig);
}

static void visit_and_leave(enum vmi_tls_scope tls, enum vmi_device_kind device)
{
    struct rig *server = rig_run(1, RIG_ONE_HOST), *client = rig_plan(1, RIG_ONE_HOST);
    client->ranks[0].config.tls = tls;
    client->ranks[0].config.links[VMI_LINK_HOST].devices[0].kind = device;
    rig_create(client);
    rig_start(client);
    struct rig_rank *host = &server->ranks[0], *guest = &client->ranks[0];
    assert_int_equal(add_guest(guest, open_port(host, &(uint32_t){0})), 1);
    host->peers[1].may_end = true;
    assert_true(rig_send(guest, 1, 5000, VMI_SEND_KEEP));
    rig_receive(host, 1, 1);

    struct vmi_writer given = contact_of(guest), learnt = {0};
    vmi_links_guest_address(host->links, vmi_links_peer(host->links, 1), &learnt, NULL);
    assert_int_equal(learnt.size, given.size);
    assert_memory_equal(learnt.bytes, given.bytes, given.size);
    vmi_writer_free(&given);
    vmi_writer_free(&learnt);

    assert_int_equal(vmi_link_device(rig_link(host, 1)), device);

    /* The guest leaves a frame unread, which resets a connection. */
    assert_true(rig_send(host, 1, 8, VMI_SEND_KEEP));
    assert_true(rig_send(guest, 1, 9000, 0));
    rig_free(client);
    for (int frame = 0; frame < 3; frame++)
        assert_true(rig_send(host, 1, 8, VMI_SEND_KEEP));
    rig_receive(host, 1, 2);
    rig_until (host->peers[1].end != VMI_OK)
        vmi_links_poll(host->links);
    assert_int_equal(host->peers[1].end, VMI_CLOSED);
    assert_true(vmi_links_flushed(host->links));
    rig_free(server);
}

static void guest_is_met_and_its_last_frames_outlive_it(void **state VMI_UNUSED)
{
    visit_and_leave(VMI_TLS_WAN, VMI_DEVICE_SHM);
    visit_and_leave(VMI_TLS_ALL, VMI_DEVICE_SHM);
    visit_and_leave(VMI_TLS_WAN, VMI_DEVICE_TCP);
    visit_and_leave(VMI_TLS_ALL, VMI_DEVICE_TCP);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(process_keeps_its_number),
        cmocka_unit_test(caller_of_a_closed_port_gets_in_by_the_next),
        cmocka_unit_test(damaged_contact_is_refused),
        cmocka_unit_test(guest_is_met_and_its_last_frames_outlive_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
