/* Trunks and other links on a network that breaks, eavesdrops and sends strangers. */
#include "rig.h"
#include "saboteur.h"

#include "netmod/connect/proof.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { SHORT_PATIENCE = 3 /* tenths of a second */ };

static struct rig *plan(enum vmi_tls_scope tls, uint64_t streams)
{
    struct rig *rig = rig_plan(2, RIG_DAEMONS);
    for (uint32_t rank = 0; rank < 2; rank++) {
        rig->ranks[rank].config.tls = tls;
        rig->ranks[rank].config.wan_streams = streams;
    }
    return rig;
}

/* Puts the saboteur in front of both ranks, and starts them. */
static struct saboteur *interpose(struct rig *rig, struct saboteur_plan sabotage)
{
    rig_create(rig);
    struct saboteur *saboteur = saboteur_start(&sabotage);
    bool crosses_sites = rig->site_of_host[0] != rig->site_of_host[1];
    for (uint32_t rank = 0; rank < 2; rank++) {
        struct vmi_contact contact = rig_contact(&rig->ranks[rank], crosses_sites);
        contact.addresses.items[0] = saboteur_guard(saboteur, &contact.addresses.items[0]);
        if (sabotage.faults)
            contact.patience = SHORT_PATIENCE;
        rig_set_contact(&rig->ranks[rank], crosses_sites, &contact);
    }
    rig_start(rig);
    return saboteur;
}

static void soak(enum vmi_tls_scope tls, uint64_t streams, unsigned faults)
{
    const char *is_long = getenv("TEST_LONG");
    unsigned count = is_long && *is_long == '1' ? 200 : 12, seed = faults + (unsigned) streams;
    struct rig *rig = plan(tls, streams);
    struct saboteur *saboteur = interpose(rig, (struct saboteur_plan){faults, count, seed, false});
    while (saboteur_faults_left(saboteur) > 0)
        rig_exchange(rig, 100, seed++);
    rig_exchange(rig, 100, seed);
    const struct vmi_counters *counters = &rig->ranks[0].counters;
    assert_true(counters->link_resumes >= count / 6);
    rig_free(rig);
    saboteur_stop(saboteur);
}

static void resets_silences_and_flipped_bits_lose_nothing(void **state VMI_UNUSED)
{
    soak(VMI_TLS_WAN, 1, SABOTEUR_RESET | SABOTEUR_SILENCE | SABOTEUR_FLIP);
}

static void faults_on_several_streams_lose_nothing(void **state VMI_UNUSED)
{
    soak(VMI_TLS_WAN, 4, SABOTEUR_RESET | SABOTEUR_FLIP);
}

static void resets_without_tls_lose_nothing(void **state VMI_UNUSED)
{
    soak(VMI_TLS_OFF, 2, SABOTEUR_RESET);
}

static void link_resumes_while_its_sender_computes(void **state VMI_UNUSED)
{
    struct rig *rig = rig_plan(2, RIG_HOST_EACH);
    rig->ranks[0].config.tls = VMI_TLS_ALL;
    struct saboteur *saboteur =
        interpose(rig, (struct saboteur_plan){SABOTEUR_RESET | SABOTEUR_SILENCE, 3, 5, false});
    for (int frame = 0; frame < 200; frame++)
        assert_true(rig_send(&rig->ranks[0], 1, 60000, VMI_SEND_KEEP));
    rig_receive(&rig->ranks[1], 0, 200);
    assert_int_equal(saboteur_faults_left(saboteur), 0);
    rig_free(rig);
    saboteur_stop(saboteur);
}

static size_t bytes_sent_with_no_answer(enum rig_layout layout)
{
    struct rig *rig = rig_plan(2, layout);
    rig->ranks[0].config.tls = rig->ranks[1].config.tls = VMI_TLS_ALL;
    struct saboteur *saboteur = interpose(rig, (struct saboteur_plan){0});
    rig_exchange(rig, 1, 1);
    saboteur_swallow(saboteur);
    size_t bytes = rig_fill(&rig->ranks[0], 1);
    rig_free(rig);
    saboteur_stop(saboteur);
    return bytes;
}

static void only_links_between_sites_keep_their_queue_short(void **state VMI_UNUSED)
{
    assert_in_range(bytes_sent_with_no_answer(RIG_DAEMONS), 3 * VMI_MIB, 5 * VMI_MIB);
    assert_in_range(bytes_sent_with_no_answer(RIG_HOST_EACH), 30 * VMI_MIB, 32 * VMI_MIB);
}

static bool capture_shows_bodies(enum vmi_tls_scope first, enum vmi_tls_scope second)
{
    struct rig *rig = plan(first, 1);
    rig->ranks[1].config.tls = second;
    struct saboteur *saboteur = interpose(rig, (struct saboteur_plan){.records = true});
    rig_exchange(rig, 50, 1);
    bool seen = saboteur_has_seen(saboteur, RIG_MARK);
    rig_free(rig);
    saboteur_stop(saboteur);
    return seen;
}

static void capture_shows_bodies_only_if_both_sites_turn_tls_off(void **state VMI_UNUSED)
{
    assert_false(capture_shows_bodies(VMI_TLS_WAN, VMI_TLS_WAN));
    assert_false(capture_shows_bodies(VMI_TLS_OFF, VMI_TLS_WAN));
    assert_true(capture_shows_bodies(VMI_TLS_OFF, VMI_TLS_OFF));
}

static void every_stream_that_either_site_asks_for_carries_data(void **state VMI_UNUSED)
{
    struct rig *rig = plan(VMI_TLS_WAN, 0);
    rig->ranks[1].config.wan_streams = 4;
    struct saboteur *saboteur = interpose(rig, (struct saboteur_plan){0});
    rig_until (saboteur_count_connections(saboteur, VMI_MIB) == 4) {
        rig_exchange(rig, 100, 1);
    }
    /* Where both ends dial at once, one more connection gets as far as its handshake. */
    assert_int_equal(saboteur_count_connections(saboteur, 32 * VMI_KIB), 4);
    rig_free(rig);
    saboteur_stop(saboteur);
}

static void assert_is_dropped(const struct vmi_ip_address *listener, const void *bytes, size_t size)
{
    int descriptor = saboteur_dial(listener);
    send(descriptor, bytes, size, MSG_NOSIGNAL);
    struct pollfd hang_up = {.fd = descriptor, .events = POLLRDHUP};
    assert_int_equal(poll(&hang_up, 1, 30000), 1);
    close(descriptor);
}

static void replay_call(enum vmi_tls_scope tls)
{
    struct rig *rig = plan(tls, 1);
    struct saboteur *saboteur = interpose(rig, (struct saboteur_plan){.records = true});
    assert_true(rig_send(&rig->ranks[1], 0, 1000, VMI_SEND_KEEP));
    rig_receive(&rig->ranks[0], 1, 1);
    struct vmi_writer call = {0};
    saboteur_copy_first_call(saboteur, &call);
    const struct vmi_contact contact = rig_contact(&rig->ranks[0], true);
    assert_is_dropped(&contact.addresses.items[0], call.bytes, call.size);
    assert_true(rig_send(&rig->ranks[1], 0, 1000, VMI_SEND_KEEP));
    rig_receive(&rig->ranks[0], 1, 2);
    assert_int_equal(rig->ranks[0].counters.link_resumes, 0);
    vmi_writer_free(&call);
    rig_free(rig);
    saboteur_stop(saboteur);
}

static void replayed_handshake_is_refused(void **state VMI_UNUSED)
{
    replay_call(VMI_TLS_WAN);
    replay_call(VMI_TLS_OFF);
}

static void other_key_is_refused(void **state VMI_UNUSED)
{
    struct rig *rig = rig_run(2, RIG_HOST_EACH);
    const struct vmi_contact contact = rig_contact(&rig->ranks[0], false);
    /* A guest's claim must fail too, while the rank has no key for guests. */
    for (uint8_t is_guest = 0; is_guest < 2; is_guest++) {
        const struct vmi_claim claim = {VMI_CONNECT_VERSION, is_guest, .encrypted = true};
        const uint8_t key[VMI_KEY_SIZE] = {0};
        int descriptor = saboteur_dial(&contact.addresses.items[0]);
        struct vmi_tls *tls = vmi_tls_client(descriptor, &claim, sizeof claim, key);
        vmi_status status = vmi_tls_handshake(tls, NULL);
        assert_true(status != VMI_OK && status != VMI_BUSY);
        vmi_tls_free(tls);
        close(descriptor);
    }
    rig_exchange(rig, 10, 1);
    rig_free(rig);
}

/* It ignores the challenge, and says hello as rank 1 would. */
static void plain_caller_without_the_key_is_refused(void **state VMI_UNUSED)
{
    struct rig *rig = rig_run(2, RIG_HOST_EACH);
    const struct vmi_contact contact = rig_contact(&rig->ranks[0], false);
    struct vmi_proof proof = {.claim = {.version = VMI_CONNECT_VERSION}};
    struct vmi_writer greeting = {0}, hello = {0}, call = {0};
    vmi_proof_greet(&proof, 0, &greeting);
    vmi_write_raw(&hello, (const uint8_t[]){0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0}, 14);
    vmi_proof_sign(&proof, &hello);
    vmi_write_blob(&call, greeting.bytes, greeting.size);
    vmi_write_blob(&call, hello.bytes, hello.size);
    assert_is_dropped(&contact.addresses.items[0], call.bytes, call.size);
    rig_exchange(rig, 10, 1);
    vmi_writer_free(&call);
    vmi_writer_free(&hello);
    vmi_writer_free(&greeting);
    rig_free(rig);
}

static void plain_listener_without_the_key_is_sent_nothing(void **state VMI_UNUSED)
{
    struct rig *rig = rig_plan(2, RIG_HOST_EACH);
    rig->ranks[0].roster.key[0] ^= 1;
    rig->ranks[1].config.link_timeout = 1;
    rig->ranks[1].peers[0].may_end = true;
    struct saboteur *saboteur = interpose(rig, (struct saboteur_plan){.records = true});
    assert_true(rig_send(&rig->ranks[1], 0, 1000, VMI_SEND_KEEP));
    rig_until (rig->ranks[1].peers[0].end == VMI_TIMEOUT) {
        vmi_links_poll(rig->ranks[1].links);
        vmi_links_sleep(rig->ranks[1].links, VMI_MILLISECOND);
    }
    assert_true(saboteur_count_connections(saboteur, 1) > 0);
    assert_false(saboteur_has_seen(saboteur, RIG_MARK));
    rig_free(rig);
    saboteur_stop(saboteur);
}

static void garbage_and_idle_strangers_do_not_disturb_a_job(void **state VMI_UNUSED)
{
    struct rig *rig = rig_run(2, RIG_HOST_EACH);
    const struct vmi_contact contact = rig_contact(&rig->ranks[0], false);
    int idle[1000];
    for (size_t i = 0; i < VMI_COUNT_OF(idle); i++) {
        idle[i] = saboteur_dial(&contact.addresses.items[0]);
        if (i % 2)
            send(idle[i], "\x16\3\1", 3, MSG_NOSIGNAL); /* how TLS starts */
    }
    uint8_t garbage[20000];
    for (unsigned seed = 1, round = 0; round < 20; round++) {
        for (size_t i = 0; i < sizeof garbage; i++)
            garbage[i] = (uint8_t) rand_r(&seed);
        assert_is_dropped(&contact.addresses.items[0], garbage, sizeof garbage);
    }
    assert_true(rig_send(&rig->ranks[1], 0, 8, VMI_SEND_KEEP));
    rig_receive(&rig->ranks[0], 1, 1);
    for (size_t i = 0; i < VMI_COUNT_OF(idle); i++)
        close(idle[i]);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resets_silences_and_flipped_bits_lose_nothing),
        cmocka_unit_test(faults_on_several_streams_lose_nothing),
        cmocka_unit_test(resets_without_tls_lose_nothing),
        cmocka_unit_test(link_resumes_while_its_sender_computes),
        cmocka_unit_test(only_links_between_sites_keep_their_queue_short),
        cmocka_unit_test(capture_shows_bodies_only_if_both_sites_turn_tls_off),
        cmocka_unit_test(every_stream_that_either_site_asks_for_carries_data),
        cmocka_unit_test(replayed_handshake_is_refused),
        cmocka_unit_test(other_key_is_refused),
        cmocka_unit_test(plain_caller_without_the_key_is_refused),
        cmocka_unit_test(plain_listener_without_the_key_is_sent_nothing),
        cmocka_unit_test(garbage_and_idle_strangers_do_not_disturb_a_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
