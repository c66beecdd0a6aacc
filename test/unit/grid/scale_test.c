/* The CRM with many jobs, with a huge one, and at its limits. */
#include "rig.h"

#include "grid/messages.h"
#include "net/control/server.h"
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
    for (unsigned job = 0; job < JOBS; job++) {
        sites[job] = join_numbered(rig, job);
        RIG_RUN_UNTIL(rig, job % 20 != 0 || rig_count_jobs(rig, 0, VMI_JOB_WAITING, 1) > job);
    }
    RIG_RUN_UNTIL(rig, rig_count_jobs(rig, 0, VMI_JOB_WAITING, 1) == JOBS);
    for (unsigned job = 0; job < JOBS; job++) {
        sites[JOBS + job] = join_numbered(rig, job);
        RIG_RUN_UNTIL(rig, sites[job]->allocation && sites[JOBS + job]->allocation);
    }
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

/* This one process makes both ends of 496 channels, which a busy machine cannot do in time. */
static void a_hundred_thousand_ranks_at_32_sites_exchange_their_addresses(void **state)
{
    const char *is_long = getenv("TEST_LONG");
    if (!is_long || !is_long[0])
        skip();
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
    struct vmi_writer body;
};

static void note_answer(void *context, uint16_t type, struct vmi_reader *body)
{
    struct joiner *joiner = context;
    joiner->answer = type;
    joiner->body.size = 0;
    vmi_write_raw(&joiner->body, body->bytes, body->size);
}

static void ignore_close(VMI_UNUSED void *context, VMI_UNUSED vmi_status status,
                         VMI_UNUSED const char *reason)
{
}

static struct vmi_join join_of(const char *key, uint32_t total_ranks)
{
    static const char *names[] = {"host"};
    static uint32_t sizes[] = {1};
    return (struct vmi_join){key,
                             "site",
                             "random",
                             "",
                             "",
                             .total_ranks = total_ranks,
                             .host_count = 1,
                             .host_names = names,
                             .host_sizes = sizes};
}

static uint16_t join_alone(struct rig *rig, struct joiner *joiner, unsigned user,
                           struct vmi_join join)
{
    vmi_random(&join.gateway.pass, sizeof join.gateway.pass);
    struct vmi_writer body = {0};
    vmi_join_write(&body, &join);
    joiner->channel = vmi_channel_dial(
        rig->base, &(struct vmi_host_port){"127.0.0.1", rig->port}, &rig->secrets.items[user],
        &vmi_crm_protocol,
        &(struct vmi_channel_handlers){joiner, note_answer, .closed = ignore_close});
    vmi_channel_send_writer(joiner->channel, VMI_CRM_JOIN, &body);
    RIG_RUN_UNTIL(rig, joiner->answer != 0);
    return joiner->answer;
}

static void hang_up(struct joiner *joiners, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        vmi_channel_free(joiners[i].channel);
        vmi_writer_free(&joiners[i].body);
    }
}

static void expect_layout(const struct joiner *joiner, uint32_t ranks, uint32_t per_host)
{
    struct vmi_reader body = vmi_reader_of(joiner->body.bytes, joiner->body.size);
    struct vmi_grid_layout layout;
    assert_in_range(body.size, 4 * ranks, 5 * ranks);
    vmi_read_u32(&body);
    assert_true(vmi_grid_layout_read(body, &layout));
    assert_int_equal(layout.roster.size, ranks);
    uint32_t *counts = vmi_allocate_zeroed(layout.roster.host_count, sizeof *counts);
    for (uint32_t rank = 0; rank < ranks; rank++)
        counts[layout.roster.host_of_rank[rank]]++;
    for (uint32_t host = 0; host < layout.roster.host_count; host++)
        assert_int_equal(counts[host], per_host);
    free(counts);
    vmi_grid_layout_free(&layout);
}

static void allocate_at_32_sites(struct rig *rig, uint32_t ranks)
{
    enum { SITES = 32, PER_HOST = 25 };
    struct joiner joiners[SITES] = {0};
    struct vmi_join join = join_of("huge", ranks);
    join.host_count = ranks / SITES / PER_HOST;
    join.host_names = vmi_allocate_zeroed(join.host_count, sizeof *join.host_names);
    join.host_sizes = vmi_allocate_zeroed(join.host_count, sizeof *join.host_sizes);
    for (uint32_t host = 0; host < join.host_count; host++) {
        join.host_names[host] = "node0001";
        join.host_sizes[host] = PER_HOST;
    }
    for (unsigned i = 0; i < SITES; i++)
        join_alone(rig, &joiners[i], 0, join);
    for (unsigned i = 0; i < SITES; i++) {
        RIG_RUN_UNTIL(rig, joiners[i].answer != VMI_CRM_WAITING);
        assert_int_equal(joiners[i].answer, VMI_CRM_ALLOCATED);
        assert_int_equal(joiners[i].body.size, joiners[0].body.size);
    }
    expect_layout(&joiners[SITES - 1], ranks, PER_HOST);
    hang_up(joiners, SITES);
    vmi_join_free(&join);
}

/* A step that was quadratic in ranks would not finish the second. */
static void jobs_of_a_hundred_thousand_and_a_million_ranks_cost_5_bytes_a_rank(void **state)
{
    allocate_at_32_sites(*state, 100000);
    allocate_at_32_sites(*state, 1000000);
}

static void past_its_limits_a_user_is_refused_and_another_is_not(void **state)
{
    struct rig *rig = *state;
    struct joiner joiners[6] = {0};
    rig->job_limit = 2;
    rig_stop_crm(rig);
    rig_start_crm(rig);
    assert_int_equal(join_alone(rig, &joiners[0], 0, join_of("a", 3)), VMI_CRM_WAITING);
    assert_int_equal(join_alone(rig, &joiners[1], 0, join_of("b", 3)), VMI_CRM_WAITING);
    assert_int_equal(join_alone(rig, &joiners[2], 0, join_of("c", 3)), VMI_CRM_FULL);
    assert_int_equal(join_alone(rig, &joiners[3], 0, join_of("a", 3)), VMI_CRM_WAITING);
    assert_int_equal(join_alone(rig, &joiners[4], 1, join_of("a", VMI_GRID_RANK_LIMIT + 1)),
                     VMI_CRM_FAILED);
    assert_int_equal(join_alone(rig, &joiners[5], 1, join_of("a", VMI_GRID_RANK_LIMIT)),
                     VMI_CRM_WAITING);
    hang_up(joiners, VMI_COUNT_OF(joiners));
}

static void past_the_limit_on_connections_a_subjob_is_told_so(void **state)
{
    struct rig *rig = *state;
    struct joiner joiner = {0};
    rig->client_limit = 1;
    rig_stop_crm(rig);
    rig_start_crm(rig);
    assert_int_equal(join_alone(rig, &joiner, 1, join_of("a", 2)), VMI_CRM_WAITING);
    rig_expect_failure(rig, join_numbered(rig, 0), "has reached its limit");
    hang_up(&joiner, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(two_hundred_jobs_run_at_once),
        RIG_TEST(a_hundred_thousand_ranks_at_32_sites_exchange_their_addresses),
        RIG_TEST(jobs_of_a_hundred_thousand_and_a_million_ranks_cost_5_bytes_a_rank),
        RIG_TEST(past_its_limits_a_user_is_refused_and_another_is_not),
        RIG_TEST(past_the_limit_on_connections_a_subjob_is_told_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
