/* Ranks and their forwarders, all in this process. */
#include "../link/rig.h"

#include "netmod/forwarder/ledger.h"

#include <string.h>

static struct rig *start(struct rig *rig)
{
    rig_create(rig);
    rig_start(rig);
    return rig;
}

static void frames_arrive_whole_and_in_order_over_three_hops(void **state VMI_UNUSED)
{
    for (unsigned round = 0; round < 4; round++) {
        struct rig *rig = round < 2 ? rig_plan_grid(2, 2, 2) : rig_plan_grid(3, 2, 1);
        for (uint32_t rank = 0; rank < rig->size; rank++) {
            struct vmi_config *config = &rig->ranks[rank].config;
            config->wan_trunks = 1;
            config->wan_compress = round % 2;
            config->tls = round == 1 || (round == 2 && rank >= 2) ? VMI_TLS_OFF : VMI_TLS_WAN;
            config->wan_rate = round == 3 ? 2000 : 0;
        }
        rig_exchange(start(rig), 400, round);
        rig_free(rig);
    }
}

static void rank_that_does_not_read_stalls_only_its_own_senders(void **state VMI_UNUSED)
{
    struct rig *rig = start(rig_plan_grid(2, 1, 2));
    struct rig_rank *sender = &rig->ranks[0];
    assert_in_range(rig_fill(sender, 2), 16 * VMI_MIB, VMI_LEDGER_RANK_LIMIT + VMI_MIB);
    rig_until (rig->ranks[3].peers[0].received >= 2000) {
        rig_send(sender, 3, 60000, 0);
        vmi_links_poll(rig->ranks[3].links);
    }
    rig_receive(&rig->ranks[2], 0, sender->peers[2].sent);
    rig_free(rig);
}

/* Rank 1 uses up the host's credit with rank 2, however long that takes, but for rank 0's part. */
static struct rig *start_with_only_reserved_credit(size_t reserved)
{
    struct rig *rig = start(rig_plan_grid(2, 1, 2));
    struct rig_rank *filler = &rig->ranks[1];
    struct vmi_link *holder = rig_link(&rig->ranks[0], 2);
    assert_int_equal(vmi_link_reserve(holder, reserved), VMI_OK);
    for (int refusals = 0; refusals < 100; refusals++) {
        vmi_link_reserve(holder, reserved);
        if (rig_send(filler, 2, 60000, 0))
            refusals = 0;
        else
            vmi_links_sleep(filler->links, VMI_MILLISECOND);
    }
    return rig;
}

static void credit_that_a_computing_rank_has_reserved_comes_back(void **state VMI_UNUSED)
{
    struct rig *rig = start_with_only_reserved_credit(VMI_MIB);
    struct vmi_link *other = rig_link(&rig->ranks[1], 2);
    rig_until (vmi_link_reserve(other, VMI_MIB / 2) == VMI_OK)
        vmi_links_sleep(rig->ranks[1].links, VMI_MILLISECOND);
    rig_free(rig);
}

static void rank_that_waits_for_credit_holds_none(void **state VMI_UNUSED)
{
    struct rig *rig = start_with_only_reserved_credit(800 * VMI_KIB);
    struct vmi_link *waiter = rig_link(&rig->ranks[0], 2), *other = rig_link(&rig->ranks[1], 2);
    rig_until (vmi_link_reserve(waiter, VMI_MIB) == VMI_BUSY &&
               vmi_link_reserve(other, VMI_MIB / 2) == VMI_OK)
        vmi_links_sleep(rig->ranks[1].links, VMI_MILLISECOND);
    rig_free(rig);
}

static void receiver_over_its_budget_refuses_reservations(void **state VMI_UNUSED)
{
    struct rig *rig = start(rig_plan_grid(2, 1, 2));
    struct vmi_link *newcomer = rig_link(&rig->ranks[1], 2);
    vmi_links_throttle(rig->ranks[2].links, true);
    rig_fill(&rig->ranks[0], 2);
    assert_int_equal(vmi_link_reserve(newcomer, VMI_MIB), VMI_REFUSED);
    rig_receive(&rig->ranks[2], 0, rig->ranks[0].peers[2].sent);
    vmi_links_throttle(rig->ranks[2].links, false);
    rig_until (vmi_link_reserve(newcomer, VMI_MIB) == VMI_OK)
        vmi_links_sleep(rig->ranks[1].links, VMI_MILLISECOND);
    rig_free(rig);
}

static void frames_from_before_a_restart_are_dropped(void **state VMI_UNUSED)
{
    struct rig *rig = start(rig_plan_grid(2, 1, 1));
    for (unsigned round = 0; round < 3; round++) {
        rig_exchange(rig, 50, round);
        rig_fill(&rig->ranks[0], 1);
        rig_restart_rank(&rig->ranks[0]);
        rig_restart_rank(&rig->ranks[1]);
    }
    rig_exchange(rig, 50, 1);
    rig_free(rig);
}

/* Ranks 0 and 1 then have to do without the third site. */
static struct rig *lose_third_site(void)
{
    struct rig *rig = rig_plan_grid(3, 1, 1);
    for (uint32_t rank = 0; rank < rig->size; rank++)
        rig->ranks[rank].config.link_timeout = 1;
    rig_create(rig);
    vmi_links_destroy(rig->ranks[2].links);
    rig->size = 2;
    vmi_writer_free(&rig->ranks[2].address);
    vmi_forwarder_destroy(rig->hosts[2].forwarder);
    rig->hosts[2].forwarder = NULL;
    rig_start(rig);
    return rig;
}

static void site_out_of_reach_fails_only_those_who_send_to_it(void **state VMI_UNUSED)
{
    struct rig *rig = lose_third_site();
    rig_fill(&rig->ranks[0], 2);
    rig_exchange(rig, 200, 1);
    rig_until (rig->hosts[0].has_failed)
        vmi_links_sleep(rig->ranks[0].links, VMI_MILLISECOND);
    assert_non_null(strstr(rig->hosts[0].failure.text, "no trunk to host c at site c"));
    nanosleep(&(struct timespec){.tv_sec = 1}, NULL);
    assert_false(rig->hosts[1].has_failed);
    assert_true(rig_send(&rig->ranks[1], 2, 8, 0));
    rig_until (rig->hosts[1].has_failed)
        vmi_links_sleep(rig->ranks[1].links, VMI_MILLISECOND);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_arrive_whole_and_in_order_over_three_hops),
        cmocka_unit_test(rank_that_does_not_read_stalls_only_its_own_senders),
        cmocka_unit_test(credit_that_a_computing_rank_has_reserved_comes_back),
        cmocka_unit_test(rank_that_waits_for_credit_holds_none),
        cmocka_unit_test(receiver_over_its_budget_refuses_reservations),
        cmocka_unit_test(frames_from_before_a_restart_are_dropped),
        cmocka_unit_test(site_out_of_reach_fails_only_those_who_send_to_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
