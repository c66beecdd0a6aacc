/* -grid-check. The pairs of sites take turns, so that they do not share a link. In each turn the
 * first site times messages to the second, and a gather takes its line of the report to all. */
#include "grid/subjob_state.h"

#include <stdio.h>
#include <string.h>

enum { PINGS = 4, FILLER_SIZE = 64 * 1024 };
#define FIRST_WINDOW (4 * FILLER_SIZE)
#define WIDEST_WINDOW (64 * VMI_MIB)
/* The rate is that of the second half, when TCP has found its pace. */
#define HALF_TIME (750 * VMI_MILLISECOND)

static void ping(struct vmi_subjob *subjob)
{
    subjob->check.started = vmi_clock_now();
    vmi_peer_send(subjob->sites[subjob->check.second].peer, VMI_SITE_FILLER, NULL, 0);
}

static void take_next_turn(struct vmi_subjob *subjob)
{
    uint32_t first = subjob->check.first;
    uint32_t second = subjob->check.second + 1;
    if (second == subjob->site_count)
        second = ++first + 1;
    subjob->check = (struct vmi_subjob_check){first, second, .round_trip = UINT64_MAX};
    if (second >= subjob->site_count) {
        vmi_subjob_finish(subjob, 0);
    } else if (first == subjob->allocation.site) {
        subjob->check.measuring = true;
        ping(subjob);
    } else {
        vmi_subjob_gather(subjob, NULL, 0);
    }
}

void vmi_subjob_check_start(struct vmi_subjob *subjob)
{
    printf("The CRM accepts the secret, and the versions match at all sites (%u).\n",
           subjob->site_count);
    fflush(stdout);
    take_next_turn(subjob);
}

static void report(struct vmi_subjob *subjob, double megabits_per_second)
{
    struct vmi_subjob_check *check = &subjob->check;
    struct vmi_error line;
    vmi_error_set(&line, "\"%s\" to \"%s\": round trip %.1f ms, %.1f Mbit/s, %s", subjob->join.site,
                  subjob->layout.roster.site_names[check->second],
                  (double) check->round_trip / (double) VMI_MILLISECOND, megabits_per_second,
                  vmi_subjob_route_text(subjob, check->second).text);
    check->measuring = false;
    vmi_subjob_gather(subjob, line.text, strlen(line.text));
}

static void fill(struct vmi_subjob *subjob, struct vmi_peer *peer, uint64_t now)
{
    static const uint8_t filler[FILLER_SIZE];
    struct vmi_subjob_check *check = &subjob->check;
    uint64_t arrived = check->sent - vmi_peer_unacknowledged(peer);
    if (check->halfway_time == 0 && now - check->started >= HALF_TIME) {
        check->halfway_time = now;
        check->halfway_bytes = arrived;
    } else if (check->halfway_time > 0 && now - check->halfway_time >= HALF_TIME &&
               arrived > check->halfway_bytes) {
        report(subjob, 8e3 * (double) (arrived - check->halfway_bytes) /
                           (double) (now - check->halfway_time));
        return;
    }
    /* The window follows what has arrived, so a slow link is not left with a long queue. */
    while (vmi_peer_unacknowledged(peer) < VMI_MIN(FIRST_WINDOW + arrived / 2, WIDEST_WINDOW)) {
        vmi_peer_send(peer, VMI_SITE_FILLER, filler, sizeof filler);
        check->sent = arrived + vmi_peer_unacknowledged(peer);
    }
}

void vmi_subjob_check_acknowledged(void *context, uint32_t site)
{
    struct vmi_subjob *subjob = context;
    struct vmi_subjob_check *check = &subjob->check;
    struct vmi_peer *peer = subjob->sites[site].peer;
    if (!check->measuring || site != check->second || subjob->failed || subjob->finished)
        return;
    uint64_t now = vmi_clock_now();
    if (check->pings < PINGS) {
        if (vmi_peer_unacknowledged(peer) > 0)
            return;
        check->round_trip = VMI_MIN(check->round_trip, now - check->started);
        if (++check->pings < PINGS) {
            ping(subjob);
            return;
        }
        check->started = now;
    }
    fill(subjob, peer, now);
}

void vmi_subjob_check_gathered(void *context, const struct vmi_reader *blobs,
                               VMI_UNUSED uint32_t count)
{
    struct vmi_subjob *subjob = context;
    struct vmi_reader line = blobs[subjob->check.first];
    printf("%.*s\n", (int) line.size, (const char *) line.bytes);
    fflush(stdout);
    take_next_turn(subjob);
}
