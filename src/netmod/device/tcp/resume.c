/* Keeping a session connected: heartbeats, replacing lanes that break or fall silent, adding more,
 * and giving up.
 *
 * After a break, whichever end has something to send dials. So does an end that dialed the other
 * directly, which may be the only way round that works. */
#include "netmod/device/tcp/session.h"

#include "util/log.h"

#include <stdio.h>

/* So that an outage just short of -link-timeout leaves time to connect again. */
#define TIME_TO_RECONNECT (3 * VMI_SECOND)
#define PAUSE_BETWEEN_WIDENINGS (500 * VMI_MILLISECOND)
/* A relayed link holds sockets at two gateways, and perhaps the CRM. */
#define IDLE_RELAY_TIME (120 * VMI_SECOND)

enum { BEATS_PER_PATIENCE = 4 };

static bool awaits_peer(const struct vmi_tcp_session *session)
{
    return !vmi_list_is_empty(&session->unacknowledged) || session->filling;
}

static bool needs_connection(const struct vmi_tcp_session *session)
{
    const struct vmi_tcp_rail *rail = &session->rail;
    return awaits_peer(session) || session->is_out_of_window || session->must_dial ||
           (rail->is_guest && rail->is_needed && rail->conferred);
}

void vmi_tcp_session_dial(struct vmi_tcp_rail *rail)
{
    struct vmi_tcp_session *session = vmi_tcp_session_of(rail);
    if (session->lanes_connected > 0 || session->must_dial)
        return;
    session->must_dial = true;
    vmi_tcp_tend_by(rail->tcp, 0);
}

static void close_lane(struct vmi_tcp_session *session, struct vmi_tcp_lane *lane)
{
    vmi_tcp_session_take_back(session, lane);
    vmi_tcp_lane_close(lane);
    if (--session->lanes_connected == 0)
        vmi_tcp_handshakes_cancel(&session->rail.handshakes); /* those for further lanes */
    if (session->waiting_bytes > 0)
        vmi_tcp_flush_later(&session->rail, true);
    vmi_tcp_tend_by(session->rail.tcp, 0);
}

void vmi_tcp_session_lose(struct vmi_tcp_session *session, struct vmi_tcp_lane *lane,
                          const char *cause)
{
    vmi_log(VMI_LOG_DEBUG, "lost a connection to peer %u: %s", session->rail.peer, cause);
    snprintf(session->cause, sizeof session->cause, "%s", cause);
    /* Data still queued for a peer that we have given up on would only be in the way. */
    vmi_socket_reset_on_close(lane->connection.descriptor, true);
    close_lane(session, lane);
}

void vmi_tcp_session_attach(struct vmi_tcp_rail *rail, const struct vmi_tcp_newcomer *newcomer)
{
    struct vmi_tcp_session *session = vmi_tcp_session_of(rail);
    struct vmi_tcp_lane *lane = &session->lanes[newcomer->lane];
    if (lane->connection.descriptor >= 0)
        vmi_tcp_session_lose(session, lane, "the peer replaced it");
    if (lane->epoch > 0) {
        rail->tcp->counters->link_resumes++;
        vmi_log(VMI_LOG_WARNING, "resumed the link to rank %u, after: %s", rail->contact.rank,
                session->cause);
    }
    vmi_tcp_lane_open(lane, newcomer);
    session->lanes_connected++;
    session->must_dial = false;
    session->widen_at = 0;
    vmi_tcp_session_send_header(session, lane, VMI_TCP_DATA);
    vmi_tcp_session_listen(rail);
    vmi_tcp_session_flush(rail);
    if (rail->ops->has_unsent(rail))
        vmi_tcp_flush_later(rail, true);
    vmi_tcp_tend_by(rail->tcp, 0);
}

/* Dials the missing lanes by the route of one that we dialed. Returns when to look again. */
static uint64_t widen(struct vmi_tcp_session *session, uint64_t now)
{
    const struct vmi_tcp_lane *model = NULL;
    for (unsigned i = 0; i < session->lane_limit && !model; i++)
        if (session->lanes[i].dialed)
            model = &session->lanes[i];
    if (!model || session->lanes_connected >= session->lanes_wanted)
        return VMI_NEVER;
    if (now < session->widen_at)
        return session->widen_at;
    for (unsigned i = 0; i < session->lanes_wanted; i++)
        if (session->lanes[i].connection.descriptor < 0 && !vmi_tcp_is_dialing(&session->rail, i))
            vmi_tcp_handshake_dial(&session->rail, &model->route, i);
    session->widen_at = now + PAUSE_BETWEEN_WIDENINGS;
    return session->widen_at;
}

static void beat_on_lane(struct vmi_tcp_session *session, struct vmi_tcp_lane *lane, uint64_t now)
{
    if (lane->heard)
        lane->heard_at = now;
    lane->heard = false;
    vmi_tcp_connection_trim(&lane->connection);
    if (now - lane->heard_at >= session->rail.patience) {
        vmi_tcp_session_lose(session, lane, "it fell silent");
    } else if (lane->route.relayed && session->idle_for >= IDLE_RELAY_TIME) {
        snprintf(session->cause, sizeof session->cause, "a long pause");
        close_lane(session, lane);
    } else if (!lane->connection.blocked) {
        vmi_tcp_session_send_header(session, lane, VMI_TCP_DATA);
    }
    if (session->lanes_wanted < session->lane_limit && lane->connection.descriptor >= 0 &&
        vmi_tcp_connection_is_at_buffer_limit(&lane->connection))
        session->lanes_wanted = session->lane_limit;
}

/* The peer's link thread acknowledges whatever its rank does, so a lack of that is the network's
 * fault, even if connections can still be made. */
static bool is_stalled(const struct vmi_tcp_session *session)
{
    if (awaits_peer(session))
        return session->acknowledged == session->acknowledged_at_beat;
    return session->lanes_connected == 0 && needs_connection(session);
}

static void beat(struct vmi_tcp_session *session, uint64_t now)
{
    struct vmi_tcp_rail *rail = &session->rail;
    uint64_t interval = rail->patience / BEATS_PER_PATIENCE;
    /* Time for which this process was stopped is not held against the peer. */
    uint64_t elapsed = session->beat_at ? VMI_MIN(now - session->last_beat, 2 * interval) : 0;
    session->last_beat = now;
    /* On a common grid, so that the thread wakes once for all sessions. */
    session->beat_at = (now / interval + 1) * interval;

    vmi_tcp_session_listen(rail);
    uint64_t traffic = session->window_used + session->received;
    bool idle = traffic == session->traffic_at_beat && !needs_connection(session);
    session->idle_for = idle && session->lanes_connected > 0 ? session->idle_for + elapsed : 0;
    session->traffic_at_beat = traffic;
    for (unsigned i = 0; i < session->lane_limit; i++)
        if (session->lanes[i].connection.descriptor >= 0)
            beat_on_lane(session, &session->lanes[i], now);

    session->stalled_for = is_stalled(session) ? session->stalled_for + elapsed : 0;
    session->acknowledged_at_beat = session->acknowledged;
    if (!rail->ended &&
        session->stalled_for > vmi_tcp_link_timeout(rail->tcp) + interval + TIME_TO_RECONNECT)
        vmi_tcp_rail_time_out(rail, session->cause);
}

/* Returns when to look again. */
static uint64_t watch_lanes(struct vmi_tcp_session *session, uint64_t now)
{
    if (now < session->watch_at)
        return session->watch_at;
    for (unsigned i = 0; i < session->lane_limit; i++)
        vmi_tcp_lane_watch(&session->lanes[i]);
    return VMI_NEVER;
}

uint64_t vmi_tcp_session_tend(struct vmi_tcp_rail *rail, uint64_t now)
{
    struct vmi_tcp_session *session = vmi_tcp_session_of(rail);
    if (now >= session->beat_at)
        beat(session, now);
    if (rail->ended)
        return VMI_NEVER;
    uint64_t next;
    if (session->lanes_connected > 0) {
        uint64_t watch_at = watch_lanes(session, now), widen_at = widen(session, now);
        next = VMI_MIN(watch_at, widen_at);
    } else if (needs_connection(session) || (rail->was_direct && rail->is_needed)) {
        next = vmi_tcp_search(rail, now);
    } else {
        vmi_tcp_search_end(rail, NULL);
        session->beat_at = 0;
        return VMI_NEVER;
    }
    return VMI_MIN(next, session->beat_at);
}
