/* Keeping a session connected: heartbeats, replacing streams that break or fall silent, adding
 * more, and giving up.
 *
 * After a break, whichever end has something to send dials. So does an end that dialed the other
 * directly, which may be the only way round that works. */
#include "netmod/device/tcp/session.h"

#include "util/log.h"
#include "util/memory.h"

#include <stdlib.h>

/* So that an outage just short of -link-timeout leaves time to connect again. */
#define TIME_TO_RECONNECT (3 * VMI_SECOND)
#define PAUSE_BETWEEN_WIDENINGS (500 * VMI_MILLISECOND)
#define TIME_AWAY (25 * VMI_MILLISECOND)

enum { BEATS_PER_PATIENCE = 4 };

/* A guest's death shows only in that it cannot be reached. */
static bool needs_connection(const struct vmi_tcp_session *session)
{
    const struct vmi_tcp_endpoint *endpoint = &session->endpoint;
    const struct vmi_session_progress progress = vmi_session_progress(session->flow);
    return progress.awaits_acknowledgement || progress.awaits_window || session->must_dial ||
           (endpoint->peer->is_guest && vmi_pairing_has_connected(endpoint->pairing));
}

/* The link thread reads for a rank that computes, so that the sender need not wait for it. From a
 * rank that polls it stays away for a while. */
static void on_news(struct vmi_watch *watch)
{
    struct vmi_tcp_stream *stream = VMI_CONTAINER_OF(watch, struct vmi_tcp_stream, news);
    struct vmi_tcp_session *session = vmi_tcp_session_of(stream->connection.endpoint);
    struct vmi_tcp *tcp = session->endpoint.tcp;
    /* A daemon never computes, so this watch is not armed again. */
    if (tcp->context.roster->is_of_hosts)
        return;
    stream->is_watched = false;
    if (session->polls_seen == tcp->polls && !tcp->armed) {
        vmi_tcp_session_listen(&session->endpoint);
        vmi_tcp_stream_watch(stream);
        return;
    }
    session->polls_seen = tcp->polls;
    /* On a common grid, so that the thread wakes once for all sessions. */
    session->watch_at = (vmi_clock_now() / TIME_AWAY + 1) * TIME_AWAY;
    vmi_timer_run_by(&tcp->timer, session->watch_at);
}

static void attach(void *context, const struct vmi_connection *newcomer)
{
    struct vmi_tcp_endpoint *endpoint = context;
    struct vmi_tcp_session *session = vmi_tcp_session_of(endpoint);
    struct vmi_tcp_stream *stream = &session->streams[newcomer->stream];
    if (vmi_tcp_stream_is_open(stream))
        vmi_tcp_session_close_stream(session, stream, "the peer replaced it", true);
    if (newcomer->is_replacement) {
        /* A daemon reads it without the guard. */
        __atomic_add_fetch(&endpoint->tcp->context.counters->link_resumes, 1, __ATOMIC_RELAXED);
        vmi_peers_get(endpoint->tcp->context.peers, endpoint->peer->id)->resumes++;
        vmi_log(VMI_LOG_WARNING, "resumed the link to %s, after: %s",
                vmi_peer_name(endpoint->tcp->context.roster, endpoint->peer).text, session->cause);
    }
    vmi_tcp_stream_open(stream, newcomer, on_news);
    session->streams_connected++;
    session->must_dial = false;
    session->widen_at = 0;
    vmi_tcp_session_send_header(session, stream, VMI_TCP_DATA);
    vmi_tcp_session_listen(endpoint);
    vmi_tcp_session_flush(endpoint);
    if (vmi_tcp_session_has_unsent(endpoint))
        vmi_tcp_flush_later(endpoint, true);
    vmi_timer_run_by(&endpoint->tcp->timer, 0);
    vmi_tcp_wake(endpoint->tcp);
}

/* Dials the missing streams. Returns when to look again. */
static uint64_t widen(struct vmi_tcp_session *session, uint64_t now)
{
    if (session->streams_connected >= session->streams_wanted)
        return VMI_NEVER;
    if (now < session->widen_at)
        return session->widen_at;
    if (!vmi_pairing_widen(session->endpoint.pairing, session->streams_wanted))
        return VMI_NEVER;
    return session->widen_at = now + PAUSE_BETWEEN_WIDENINGS;
}

static void beat_on_stream(struct vmi_tcp_session *session, struct vmi_tcp_stream *stream,
                           uint64_t now)
{
    if (stream->heard)
        stream->heard_at = now;
    stream->heard = false;
    vmi_tcp_connection_trim(&stream->connection);
    if (now - stream->heard_at >= session->endpoint.terms.patience) {
        vmi_tcp_session_close_stream(session, stream, "it fell silent", false);
    } else if (!stream->connection.blocked) {
        vmi_tcp_session_send_header(session, stream, VMI_TCP_DATA);
    }
}

/* The peer's link thread acknowledges whatever its rank does, so a lack of that is the network's
 * fault, even if connections can still be made. */
static bool is_stalled(const struct vmi_tcp_session *session)
{
    const struct vmi_session_progress progress = vmi_session_progress(session->flow);
    if (progress.awaits_acknowledgement)
        return progress.acknowledged == session->at_beat.acknowledged;
    return session->streams_connected == 0 && needs_connection(session);
}

static void beat(struct vmi_tcp_session *session, uint64_t now)
{
    struct vmi_tcp_endpoint *endpoint = &session->endpoint;
    uint64_t interval = endpoint->terms.patience / BEATS_PER_PATIENCE;
    /* Time for which this process was stopped is not held against the peer. */
    uint64_t elapsed = session->beat_at ? VMI_MIN(now - session->last_beat, 2 * interval) : 0;
    session->last_beat = now;
    /* On a common grid, so that the thread wakes once for all sessions. */
    session->beat_at = (now / interval + 1) * interval;

    vmi_tcp_session_listen(endpoint);
    for (unsigned i = 0; i < session->stream_limit; i++)
        if (session->streams[i].connection.descriptor >= 0)
            beat_on_stream(session, &session->streams[i], now);

    session->stalled_for = is_stalled(session) ? session->stalled_for + elapsed : 0;
    session->at_beat = vmi_session_progress(session->flow);
    if (!endpoint->ended &&
        session->stalled_for > vmi_tcp_link_timeout(endpoint->tcp) + interval + TIME_TO_RECONNECT)
        vmi_tcp_time_out(endpoint, session->cause);
}

/* Returns when to look again. */
static uint64_t watch_streams(struct vmi_tcp_session *session, uint64_t now)
{
    if (now < session->watch_at)
        return session->watch_at;
    for (unsigned i = 0; i < session->stream_limit; i++)
        vmi_tcp_stream_watch(&session->streams[i]);
    return VMI_NEVER;
}

static uint64_t tend(struct vmi_tcp_endpoint *endpoint, uint64_t now)
{
    struct vmi_tcp_session *session = vmi_tcp_session_of(endpoint);
    if (now >= session->beat_at)
        beat(session, now);
    if (endpoint->ended)
        return VMI_NEVER;
    if (session->streams_connected > 0) {
        uint64_t watch_at = watch_streams(session, now), widen_at = widen(session, now);
        return VMI_MIN(session->beat_at, VMI_MIN(watch_at, widen_at));
    }
    bool is_wanted = needs_connection(session) || vmi_pairing_was_direct(endpoint->pairing);
    vmi_pairing_search(endpoint->pairing, is_wanted);
    if (is_wanted)
        return session->beat_at;
    session->beat_at = 0;
    return VMI_NEVER;
}

static void close_session(struct vmi_tcp_endpoint *endpoint, bool lingers)
{
    struct vmi_tcp_session *session = vmi_tcp_session_of(endpoint);
    bool says_goodbye = endpoint->peer->is_guest && !endpoint->ended;
    for (unsigned i = 0; i < session->stream_limit; i++) {
        struct vmi_tcp_stream *stream = &session->streams[i];
        if (!vmi_tcp_stream_is_open(stream))
            continue;
        if (says_goodbye)
            vmi_tcp_session_send_header(session, stream, VMI_TCP_GOODBYE);
        if (says_goodbye && lingers)
            vmi_tcp_connection_linger(&stream->connection);
        vmi_tcp_stream_close(stream);
    }
    vmi_list_remove(&endpoint->in_unflushed);
    vmi_session_destroy(session->flow);
    free(session);
}

static const struct vmi_tcp_manner session_manner = {
    .send = vmi_tcp_session_send,
    .dial = vmi_tcp_session_dial,
    .attach = attach,
    .receive = vmi_tcp_session_receive,
    .flush = vmi_tcp_session_flush,
    .has_unsent = vmi_tcp_session_has_unsent,
    .tend = tend,
    .listen = vmi_tcp_session_listen,
    .close = close_session,
};

struct vmi_tcp_endpoint *vmi_tcp_session_create(const struct vmi_tcp_endpoint *common)
{
    unsigned limit = common->terms.stream_limit;
    struct vmi_tcp_session *session =
        vmi_allocate_zeroed(1, sizeof *session + limit * sizeof(struct vmi_tcp_stream));
    session->endpoint = *common;
    session->endpoint.manner = &session_manner;
    session->endpoint.endpoint.limits.body_limit = VMI_TCP_SESSION_BODY_LIMIT;
    session->endpoint.endpoint.limits.eagerlen = VMI_TCP_EAGERLEN;
    session->crosses_sites = common->peer->distance == VMI_LINK_WAN;
    session->flow = vmi_session_create(&common->tcp->segments, session->crosses_sites);
    session->stream_limit = limit;
    session->streams_wanted = VMI_MAX(common->terms.streams, 1);
    for (unsigned i = 0; i < limit; i++)
        session->streams[i].connection =
            (struct vmi_tcp_connection){.endpoint = &session->endpoint, .descriptor = -1};
    return &session->endpoint;
}
