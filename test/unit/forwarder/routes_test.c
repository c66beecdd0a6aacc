#include "../unit.h"

#include "netmod/forwarder/routes.h"
#include "util/base.h"

#include <stdlib.h>

enum { SITE_LIMIT = 5, HOST_LIMIT = 40 };

static uint32_t site_of_host[SITE_LIMIT * HOST_LIMIT];
static struct vmi_roster roster = {.site_of_host = site_of_host};

static struct vmi_routes routes_of(const uint32_t *hosts, uint32_t site_count)
{
    roster.site_count = site_count;
    roster.host_count = 0;
    for (uint32_t site = 0; site < site_count; site++)
        for (uint32_t host = 0; host < hosts[site]; host++)
            site_of_host[roster.host_count++] = site;
    return vmi_routes_create(&roster);
}

static void trunks_follow_the_smaller_site_and_the_options(void **state VMI_UNUSED)
{
    struct vmi_routes routes = routes_of((const uint32_t[]){3, 20, 30}, 3);
    assert_int_equal(vmi_routes_trunk_count(&routes, 0, 1), 3);
    assert_int_equal(vmi_routes_trunk_count(&routes, 2, 1), 8);
    routes.sites[2].trunks_wanted = 25;
    assert_int_equal(vmi_routes_trunk_count(&routes, 1, 2), 20);
    routes.sites[1].trunks_wanted = 2;
    assert_int_equal(vmi_routes_trunk_count(&routes, 1, 2), 2);
    routes.sites[0].is_capped = true;
    assert_int_equal(vmi_routes_trunk_count(&routes, 2, 0), 1);
    vmi_routes_free(&routes);
}

static void follow(const struct vmi_routes *routes, uint32_t from, uint32_t to)
{
    unsigned hops = 0, crossings = 0;
    for (uint32_t host = from, next; host != to; host = next) {
        next = vmi_routes_next_hop(routes, host, to);
        assert_true(++hops <= 3);
        if (site_of_host[next] == site_of_host[host])
            continue;
        crossings++;
        assert_int_equal(vmi_routes_far_end(routes, host, site_of_host[next]), next);
        assert_int_equal(vmi_routes_far_end(routes, next, site_of_host[host]), host);
        const struct vmi_route_site *site = &routes->sites[site_of_host[host]];
        assert_true(!site->is_capped || host == site->first_host);
    }
    assert_int_equal(crossings, 1);
}

static void every_way_crosses_once_on_a_trunk_that_both_ends_know(void **state VMI_UNUSED)
{
    for (unsigned seed = 1, round = 0; round < 200; round++) {
        uint32_t hosts[SITE_LIMIT], site_count = 2 + (uint32_t) rand_r(&seed) % (SITE_LIMIT - 1);
        for (uint32_t site = 0; site < site_count; site++)
            hosts[site] = 1 + (uint32_t) rand_r(&seed) % HOST_LIMIT / (1 + round % 8);
        struct vmi_routes routes = routes_of(hosts, site_count);
        for (uint32_t site = 0; site < site_count; site++) {
            routes.sites[site].is_capped = rand_r(&seed) % 6 == 0;
            routes.sites[site].trunks_wanted = rand_r(&seed) % 3 ? 0 : rand_r(&seed) % 12;
        }
        for (uint32_t from = 0; from < roster.host_count; from++)
            for (uint32_t to = 0; to < roster.host_count; to++)
                if (site_of_host[from] != site_of_host[to])
                    follow(&routes, from, to);
        vmi_routes_free(&routes);
    }
}

static void no_host_of_a_large_site_ends_two_trunks(void **state VMI_UNUSED)
{
    struct vmi_routes routes = routes_of((const uint32_t[]){30, 30, 30, 30}, 4);
    unsigned all_ends = 0;
    for (uint32_t host = 0; host < roster.host_count; host++) {
        unsigned ends = 0;
        for (uint32_t site = 0; site < roster.site_count; site++)
            ends += vmi_routes_far_end(&routes, host, site) != VMI_NO_HOST;
        assert_true(ends <= 1);
        all_ends += ends;
    }
    assert_int_equal(all_ends, 4 * 3 * 8);
    vmi_routes_free(&routes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trunks_follow_the_smaller_site_and_the_options),
        cmocka_unit_test(every_way_crosses_once_on_a_trunk_that_both_ends_know),
        cmocka_unit_test(no_host_of_a_large_site_ends_two_trunks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
