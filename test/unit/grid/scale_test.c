/* The CRM with many jobs, with a huge one, and at its limits. */
#include "rig.h"

#include "grid/messages.h"
#include "net/server.h"
#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One process holds what every site and the CRM would. */
static void require_descriptors(size_t count)
{
    if (vmi_descriptor_limit() < count)
        skip();
}

static struct site *join_numbered(struct rig *rig, unsigned number)
{
    char key[16];
    snprintf(key, sizeof key, "job%u", number);
    return rig_join(rig, (struct vmi_subjob_request){.key = key, .total_ranks = 2}, 1);
}

static void two_hundred_jobs_run_at_once(void **state)
{
    enum { JOBS = 200 };
    struct rig *rig = *state;
    struct site *sites[2 * JOBS];
    require_descriptors(16000);
    for (unsigned i = 0; i < 2 * JOBS; i++) {
        sites[i] = join_numbered(rig, i % JOBS);
        rig_turn(rig);
    }
    for (unsigned i = 0; i < 2 * JOBS; i++)
        RIG_RUN_UNTIL(rig, sites[i]->allocation);
    assert_int_equal(rig_count_jobs(rig, 0, VMI_JOB_RUNNING, 2), JOBS);
    for (unsigned job = 0; job < JOBS; job++)
        assert_int_equal(sites[job]->allocation->roster.job,
                         sites[JOBS + job]->allocation->roster.job);
    for (unsigned i = 0; i < 2 * JOBS; i++)
        vmi_subjob_finish(sites[i]->subjob, 0);
    for (unsigned i = 0; i < 2 * JOBS; i++)
        RIG_RUN_UNTIL(rig, sites[i]->ended);
    RIG_RUN_UNTIL(rig, rig_count_jobs(rig, 0, VMI_JOB_FINISHED, 2) == JOBS);
}

static void a_hundred_thousand_ranks_at_32_sites_exchange_their_addresses(void **state)
{
    enum { SITES = 32, HOSTS = 125, PER_HOST = 25, SITE_RANKS = HOSTS * PER_HOST, CARD_SIZE = 16 };
    struct rig *rig = *state;
    struct site *sites[SITES];
    struct vmi_subjob_host hosts[HOSTS];
    require_descriptors(12000);
    for (unsigned host = 0; host < HOSTS; host++)
        hosts[host] = (struct vmi_subjob_host){"node", PER_HOST};
    struct vmi_subjob_request request = {.key = "huge",
                                         .total_ranks = SITES * SITE_RANKS,
                                         .allocator_uri = "random",
                                         .hosts = hosts,
                                         .host_count = HOSTS};
    for (unsigned i = 0; i < SITES; i++)
        sites[i] = rig_join(rig, request, 0);
    static uint8_t cards[SITE_RANKS * CARD_SIZE];
    for (unsigned i = 0; i < SITES; i++) {
        RIG_RUN_UNTIL(rig, sites[i]->allocation);
        assert_int_equal(sites[i]->allocation->roster.size, 100000);
        memset(cards, (int) sites[i]->allocation->site, sizeof cards);
        vmi_subjob_gather(sites[i]->subjob, cards, sizeof cards);
    }
    for (unsigned i = 0; i < SITES; i++) {
        RIG_RUN_UNTIL(rig, sites[i]->gathers == 1);
        assert_int_equal(sites[i]->gathered.size, SITES * sizeof cards);
        for (unsigned site = 0; site < SITES; site++)
            assert_int_equal(sites[i]->gathered.bytes[site * sizeof cards], site);
    }
}

/* A client that only joins, which is far cheaper than a subjob. */
struct joiner {
    struct vmi_channel *channel;
    uint16_t answer;
};

static void note_answer(void *context, uint16_t type, VMI_UNUSED struct vmi_reader *body)
{
    struct joiner *joiner = context;
    joiner->answer = type;
}

static void ignore_close(VMI_UNUSED void *context, VMI_UNUSED vmi_status status,
                         VMI_UNUSED const char *reason)
{
}

static uint16_t join_alone(struct rig *rig, struct joiner *joiner, unsigned user, unsigned number,
                           uint32_t total_ranks)
{
    char key[16];
    snprintf(key, sizeof key, "job%u", number);
    struct vmi_join join = {key,
                            "site",
                            "",
                            "",
                            "",
                            total_ranks,
                            .host_count = 1,
                            .host_names = (const char *[]){"host"},
                            .host_sizes = (uint32_t[]){1}};
    vmi_random(&join.gateway.pass, sizeof join.gateway.pass);
    struct vmi_writer body = {0};
    vmi_join_write(&body, &join);
    joiner->channel = vmi_channel_dial(
        rig->base, &(struct vmi_endpoint){"127.0.0.1", rig->port}, &rig->secrets.items[user],
        &vmi_crm_protocol,
        &(struct vmi_channel_handlers){joiner, note_answer, .closed = ignore_close});
    vmi_channel_send_writer(joiner->channel, VMI_CRM_JOIN, &body);
    RIG_RUN_UNTIL(rig, joiner->answer != 0);
    return joiner->answer;
}

static void past_its_limits_a_user_is_refused_and_another_is_not(void **state)
{
    enum { JOINERS = VMI_CRM_JOB_LIMIT + 2 };
    struct rig *rig = *state;
    require_descriptors(4096);
    struct joiner *joiners = vmi_allocate_zeroed(JOINERS, sizeof *joiners);
    for (unsigned i = 0; i < VMI_CRM_JOB_LIMIT; i++)
        assert_int_equal(join_alone(rig, &joiners[i], 0, i, 2), VMI_CRM_WAITING);
    rig_expect_failure(rig, join_numbered(rig, JOINERS), "has reached its limit");
    assert_int_equal(join_alone(rig, &joiners[JOINERS - 2], 1, 0, VMI_GRID_RANK_LIMIT + 1),
                     VMI_CRM_FAILED);
    assert_int_equal(join_alone(rig, &joiners[JOINERS - 1], 1, 0, VMI_GRID_RANK_LIMIT),
                     VMI_CRM_WAITING);
    for (unsigned i = 0; i < JOINERS; i++)
        vmi_channel_free(joiners[i].channel);
    free(joiners);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(two_hundred_jobs_run_at_once),
        RIG_TEST(a_hundred_thousand_ranks_at_32_sites_exchange_their_addresses),
        RIG_TEST(past_its_limits_a_user_is_refused_and_another_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
