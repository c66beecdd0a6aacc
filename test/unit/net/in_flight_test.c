/* The in-flight limit on a simulated path: one first-in, first-out link with room for any queue. */
#include "net/in_flight.h"

#include "../unit.h"
#include "util/base.h"
#include "util/clock.h"

#include <stdbool.h>

enum { SEGMENT = 64 * 1024, SEGMENTS_AN_ACKNOWLEDGEMENT = 4, MOST_SEGMENTS = 1024 };

struct segment {
    uint64_t sent_at, heard_at, in_flight;
};

/* Segments under way, oldest first. */
struct flow {
    struct segment segments[MOST_SEGMENTS];
    uint64_t sent, heard;
};

struct path {
    uint64_t mbit, round_trip;
    uint64_t rival_segments; /* what another flow keeps under way */
    uint64_t now, busy_until;
    struct flow ours, rival;
    struct vmi_in_flight_limit limit;
};

struct outcome {
    uint64_t percent_of_link, longest_wait;
};

static struct path *open_path(uint64_t mbit, uint64_t milliseconds)
{
    static struct path path;
    path = (struct path){.mbit = mbit,
                         .round_trip = milliseconds * VMI_MILLISECOND,
                         .limit = vmi_in_flight_limit_start()};
    return &path;
}

static void send_segment(struct path *path, struct flow *flow)
{
    path->busy_until = VMI_MAX(path->busy_until, path->now) + SEGMENT * 8000ULL / path->mbit;
    flow->segments[flow->sent % MOST_SEGMENTS] = (struct segment){
        path->now, path->busy_until + path->round_trip, (flow->sent + 1 - flow->heard) * SEGMENT};
    flow->sent++;
}

/* The last of the next count segments, once word of it has come back. */
static const struct segment *hear(const struct path *path, struct flow *flow, uint64_t count)
{
    const struct segment *last = &flow->segments[(flow->heard + count - 1) % MOST_SEGMENTS];
    if (flow->heard + count > flow->sent || last->heard_at > path->now)
        return NULL;
    flow->heard += count;
    return last;
}

static void tick(struct path *path)
{
    struct flow *ours = &path->ours, *rival = &path->rival;
    path->now += VMI_MILLISECOND / 10;
    for (const struct segment *last; (last = hear(path, ours, SEGMENTS_AN_ACKNOWLEDGEMENT));)
        vmi_in_flight_limit_learn(&path->limit, path->now - last->sent_at, last->in_flight,
                                  (uint64_t) SEGMENTS_AN_ACKNOWLEDGEMENT * SEGMENT);
    while (hear(path, rival, 1))
        continue;
    while (rival->sent - rival->heard < path->rival_segments)
        send_segment(path, rival);
    while ((ours->sent - ours->heard) * SEGMENT < path->limit.bytes &&
           ours->sent - ours->heard < MOST_SEGMENTS)
        send_segment(path, ours);
}

static struct outcome run_for(struct path *path, uint64_t seconds)
{
    uint64_t end = path->now + seconds * VMI_SECOND, heard = path->ours.heard, longest_wait = 0;
    while (path->now < end) {
        tick(path);
        longest_wait = VMI_MAX(longest_wait, VMI_MAX(path->busy_until, path->now) - path->now);
    }
    uint64_t bits = (path->ours.heard - heard) * SEGMENT * 8;
    return (struct outcome){bits / (path->mbit * seconds * 10000), longest_wait};
}

/* Everything arrives, and the next segment is acknowledged on its own. */
static void pause_sending(struct path *path)
{
    struct flow *ours = &path->ours;
    path->now = path->busy_until + VMI_SECOND;
    ours->heard = ours->sent;
    send_segment(path, ours);
    uint64_t trip = path->busy_until + path->round_trip - path->now;
    path->now += trip;
    ours->heard++;
    vmi_in_flight_limit_learn(&path->limit, trip, SEGMENT, SEGMENT);
}

static struct outcome once_settled(struct path *path)
{
    run_for(path, 4);
    return run_for(path, 10);
}

static void link_is_full_and_its_queue_is_short(void **state VMI_UNUSED)
{
    static const uint64_t paths[][2] = {{200, 50}, {200, 200}, {1000, 10}, {1000, 50}, {4000, 50}};
    for (size_t i = 0; i < VMI_COUNT_OF(paths); i++) {
        struct path *path = open_path(paths[i][0], paths[i][1]);
        struct outcome outcome = once_settled(path);
        assert_in_range(outcome.percent_of_link, 97, 100);
        assert_in_range(outcome.longest_wait, 0, path->round_trip / 4 + 20 * VMI_MILLISECOND);
    }
}

static void link_that_grows_faster_is_filled_again(void **state VMI_UNUSED)
{
    struct path *path = open_path(200, 50);
    once_settled(path);
    path->mbit = 2000;
    assert_in_range(once_settled(path).percent_of_link, 97, 100);
}

static void route_that_grows_longer_is_filled_again(void **state VMI_UNUSED)
{
    struct path *path = open_path(1000, 20);
    once_settled(path);
    path->round_trip *= 5;
    assert_in_range(once_settled(path).percent_of_link, 97, 100);
}

static void queue_of_a_rival_does_not_starve_us(void **state VMI_UNUSED)
{
    struct path *path = open_path(1000, 50);
    once_settled(path);
    path->rival_segments = 400;
    assert_in_range(once_settled(path).percent_of_link, 33, 75);
    path->rival_segments = 0;
    pause_sending(path);
    struct outcome alone = once_settled(path);
    assert_in_range(alone.percent_of_link, 97, 100);
    assert_in_range(alone.longest_wait, 0, 30 * VMI_MILLISECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(link_is_full_and_its_queue_is_short),
        cmocka_unit_test(link_that_grows_faster_is_filled_again),
        cmocka_unit_test(route_that_grows_longer_is_filled_again),
        cmocka_unit_test(queue_of_a_rival_does_not_starve_us),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
