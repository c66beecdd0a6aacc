/* A session's data: packing frames into segments, dealing those to streams, and delivering them. */
#include "netmod/device/tcp/session.h"

#include "util/log.h"

#include <stdio.h>

_Static_assert(VMI_SEGMENT_LIMIT ==
                   VMI_TCP_SESSION_BODY_LIMIT + sizeof(struct vmi_tcp_frame_header),
               "the largest frame fills a segment");

/* Our word in a segment's header is its kind, above how many streams the sender would like. */
enum { KIND_SHIFT = 16 };

void vmi_tcp_session_send_header(struct vmi_tcp_session *session, struct vmi_tcp_stream *stream,
                                 enum vmi_tcp_kind kind)
{
    const struct vmi_segment_header header =
        vmi_session_header(session->flow, kind << KIND_SHIFT | session->streams_wanted);
    vmi_tcp_stream_write(stream, &header, sizeof header, false);
    if (stream->connection.blocked)
        vmi_tcp_flush_later(&session->endpoint, false);
}

void vmi_tcp_session_dial(struct vmi_tcp_endpoint *endpoint)
{
    struct vmi_tcp_session *session = vmi_tcp_session_of(endpoint);
    if (session->streams_connected > 0 || session->must_dial)
        return;
    session->must_dial = true;
    vmi_timer_run_by(&endpoint->tcp->timer, 0);
}

void vmi_tcp_session_close_stream(struct vmi_tcp_session *session, struct vmi_tcp_stream *stream,
                                  const char *cause, bool is_replaced)
{
    struct vmi_tcp_endpoint *endpoint = &session->endpoint;
    snprintf(session->cause, sizeof session->cause, "%s", cause);
    vmi_log(VMI_LOG_DEBUG, "lost a connection to peer %u: %s", endpoint->peer->id, cause);
    /* Data still queued for a peer that we have given up on would only be in the way. */
    vmi_socket_reset_on_close(stream->connection.descriptor, true);
    vmi_session_lose_carrier(session->flow, stream);
    vmi_tcp_stream_close(stream);
    session->streams_connected--;
    if (!is_replaced)
        vmi_pairing_lose(endpoint->pairing, (unsigned) (stream - session->streams));
    if (vmi_session_has_waiting(session->flow))
        vmi_tcp_flush_later(endpoint, true);
    vmi_timer_run_by(&endpoint->tcp->timer, 0);
}

/* Takes turns among those with room. */
static struct vmi_tcp_stream *free_stream(struct vmi_tcp_session *session)
{
    for (unsigned tried = 0; tried < session->stream_limit; tried++) {
        session->next_stream = (session->next_stream + 1) % session->stream_limit;
        struct vmi_tcp_stream *stream = &session->streams[session->next_stream];
        if (vmi_tcp_stream_is_open(stream) && !stream->connection.blocked)
            return stream;
    }
    return NULL;
}

static void widen_if_buffers_limit(struct vmi_tcp_session *session,
                                   const struct vmi_tcp_stream *stream)
{
    enum { SEGMENTS_BETWEEN_LOOKS = 8 };
    if (session->streams_wanted == session->stream_limit ||
        ++session->large_segments % SEGMENTS_BETWEEN_LOOKS != 0 ||
        !vmi_tcp_stream_is_open(stream) ||
        !vmi_tcp_connection_is_at_buffer_limit(&stream->connection))
        return;
    session->streams_wanted = session->stream_limit;
    vmi_timer_run_by(&session->endpoint.tcp->timer, 0);
}

/* Returns whether any segment left. */
static bool deal(struct vmi_tcp_session *session, bool more_follows)
{
    bool moved = false;
    for (struct vmi_tcp_stream *stream;
         vmi_session_has_waiting(session->flow) && (stream = free_stream(session)); moved = true) {
        const struct vmi_session_segment *segment =
            vmi_session_carry(session->flow, stream, session->streams_wanted);
        if (session->crosses_sites)
            vmi_bbr_forestall_pause(&stream->bbr, stream->connection.descriptor, segment->size,
                                    segment->sealed_at);
        vmi_tcp_stream_write(stream, &segment->header, sizeof segment->header + segment->size,
                             more_follows);
        if (segment->size > VMI_SESSION_SMALL)
            widen_if_buffers_limit(session, stream);
    }
    return moved;
}

bool vmi_tcp_session_has_unsent(const struct vmi_tcp_endpoint *endpoint)
{
    const struct vmi_tcp_session *session = vmi_tcp_session_of(endpoint);
    if (endpoint->ended)
        return false;
    for (unsigned i = 0; i < session->stream_limit; i++)
        if (vmi_tcp_connection_unsent(&session->streams[i].connection) > 0)
            return true;
    return vmi_session_progress(session->flow).has_unsent;
}

static void acknowledge_if_due(struct vmi_tcp_session *session)
{
    struct vmi_tcp_stream *stream =
        vmi_session_owes_acknowledgement(session->flow) ? free_stream(session) : NULL;
    if (stream)
        vmi_tcp_session_send_header(session, stream, VMI_TCP_DATA);
}

bool vmi_tcp_session_flush(struct vmi_tcp_endpoint *endpoint)
{
    struct vmi_tcp_session *session = vmi_tcp_session_of(endpoint);
    bool moved = false;
    endpoint->has_gathered = false;
    for (unsigned i = 0; i < session->stream_limit; i++)
        moved |= vmi_tcp_connection_flush(&session->streams[i].connection);
    vmi_session_seal(session->flow);
    moved |= deal(session, false);
    acknowledge_if_due(session);
    return moved;
}

enum vmi_sent vmi_tcp_session_send(struct vmi_tcp_endpoint *endpoint, struct vmi_head head,
                                   const void *body, size_t size, unsigned flags)
{
    struct vmi_tcp_session *session = vmi_tcp_session_of(endpoint);
    if (VMI_UNLIKELY(endpoint->ended))
        return VMI_SENT_EAGER;
    if (VMI_UNLIKELY(session->streams_connected == 0))
        vmi_tcp_session_dial(endpoint);
    size_t frame_size = vmi_tcp_frame_size(size);
    if (!vmi_session_has_room(session->flow, frame_size)) {
        vmi_tcp_flush_later(endpoint, false);
        return VMI_SENT_NOTHING;
    }
    bool is_small = frame_size <= VMI_SESSION_SMALL,
         is_joined = is_small && flags & VMI_SEND_JOINED;
    bool in_burst = !is_joined && vmi_tcp_in_burst(endpoint, flags);
    bool gathers = is_joined || (in_burst && is_small);
    vmi_tcp_frame_write(vmi_session_extend(session->flow, frame_size, gathers), head, body, size);
    if (!gathers)
        vmi_session_seal(session->flow);
    deal(session, in_burst && !gathers);
    if (is_joined)
        return VMI_SENT_EAGER;
    if (!gathers)
        vmi_tcp_record_write(endpoint, flags);
    /* What other streams hold back must not outstay a frame that is due now. */
    if (endpoint->has_gathered && !in_burst)
        vmi_tcp_session_flush(endpoint);
    endpoint->has_gathered = in_burst;
    if (in_burst || vmi_tcp_session_has_unsent(endpoint))
        vmi_tcp_flush_later(endpoint, true);
    return VMI_SENT_EAGER;
}

static vmi_status take_word(struct vmi_tcp_session *session, uint32_t word, struct vmi_error *error)
{
    struct vmi_tcp_endpoint *endpoint = &session->endpoint;
    unsigned kind = word >> KIND_SHIFT, streams = (uint16_t) word;
    if (streams > session->stream_limit ||
        kind > (endpoint->peer->is_guest ? VMI_TCP_GOODBYE : VMI_TCP_DATA))
        return vmi_fail(error, VMI_INVALID, "a damaged acknowledgement arrived");
    if (streams > session->streams_wanted) {
        session->streams_wanted = streams;
        vmi_timer_run_by(&endpoint->tcp->timer, 0);
    }
    if (kind == VMI_TCP_GOODBYE)
        vmi_tcp_take_goodbye(endpoint);
    return VMI_OK;
}

/* Reads one header, and its segment. False if the stream has no more for now, or is lost. */
static bool take_in(struct vmi_tcp_session *session, struct vmi_tcp_stream *stream)
{
    struct vmi_error error;
    vmi_status status = vmi_tcp_stream_read(stream, &error);
    if (status == VMI_OK)
        status = take_word(session, le32toh(stream->header.word), &error);
    if (status != VMI_OK && status != VMI_BUSY)
        vmi_tcp_session_close_stream(session, stream, error.text, false);
    return status == VMI_OK;
}

bool vmi_tcp_session_listen(struct vmi_tcp_endpoint *endpoint)
{
    struct vmi_tcp_session *session = vmi_tcp_session_of(endpoint);
    bool heard = false;
    for (unsigned i = 0; i < session->stream_limit; i++)
        while (vmi_tcp_stream_is_open(&session->streams[i]) &&
               take_in(session, &session->streams[i]))
            heard = true;
    acknowledge_if_due(session);
    if (vmi_session_peek(session->flow))
        vmi_tcp_deliver_later(endpoint);
    if (heard)
        vmi_tcp_wake(endpoint->tcp);
    return heard;
}

static unsigned deliver(struct vmi_tcp_session *session)
{
    struct vmi_tcp_endpoint *endpoint = &session->endpoint;
    unsigned count = 0;
    for (const struct vmi_session_segment *segment; (segment = vmi_session_peek(session->flow));
         count++) {
        for (size_t offset = 0; offset < segment->size;) {
            const uint8_t *frame = segment->bytes + offset;
            struct vmi_tcp_frame_header header = vmi_tcp_frame_header_at(frame);
            endpoint->tcp->device.owner.deliver(endpoint->endpoint.receiver, header.head,
                                                frame + sizeof header, header.size);
            offset += vmi_tcp_frame_size(header.size);
        }
        vmi_session_consume(session->flow);
    }
    return count;
}

unsigned vmi_tcp_session_receive(struct vmi_tcp_endpoint *endpoint,
                                 struct vmi_tcp_connection *connection)
{
    /* What TLS has read ahead beyond this waits for the next poll, so that the rank gets a turn. */
    enum { SEGMENTS_AT_ONCE = 64 };
    struct vmi_tcp_session *session = vmi_tcp_session_of(endpoint);
    unsigned count = deliver(session);
    for (unsigned i = 0; i < session->stream_limit; i++) {
        struct vmi_tcp_stream *stream = &session->streams[i];
        bool may_have_input = &stream->connection == connection || vmi_tcp_stream_has_input(stream);
        for (unsigned taken = 0; may_have_input && take_in(session, stream); taken++) {
            count += 1 + deliver(session);
            may_have_input = vmi_tcp_stream_has_input(stream);
            if (may_have_input && taken == SEGMENTS_AT_ONCE) {
                vmi_tcp_deliver_later(endpoint);
                break;
            }
        }
    }
    acknowledge_if_due(session);
    return count;
}
