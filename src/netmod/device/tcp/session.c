/* A session's data: packing frames into segments, dealing those to lanes, and delivering them. */
#include "netmod/device/tcp/session.h"

#include "util/memory.h"

#include <stdlib.h>

/* The first segment after this long is acknowledged at once, which times the empty path. */
#define PAUSE (100 * VMI_MILLISECOND)

enum {
    /* A large frame is refused while this much waits for a lane. A small one may have twice that.
     */
    WAITING_LIMIT = 64 * 1024,
    SMALL_BODY = 16 * 1024,
    FIRST_GATHER_CAPACITY = 1024,
    ACKNOWLEDGE_AFTER = 256 * 1024,
    AUTOMATIC_LANE_LIMIT = 4,
};

static bool is_open(const struct vmi_tcp_lane *lane)
{
    return lane->connection.descriptor >= 0;
}

static size_t cost_of(const struct vmi_tcp_segment *segment)
{
    return segment->size + VMI_TCP_SEGMENT_OVERHEAD;
}

static struct vmi_tcp_segment_header
make_header(struct vmi_tcp_session *session, enum vmi_tcp_kind kind, size_t size, uint64_t sequence)
{
    session->untold = 0;
    return (struct vmi_tcp_segment_header){
        htole32((uint32_t) size),       htole16(kind),
        htole16(session->lanes_wanted), htole64(sequence),
        htole64(session->received),     htole64(session->consumed)};
}

void vmi_tcp_session_send_header(struct vmi_tcp_session *session, struct vmi_tcp_lane *lane,
                                 enum vmi_tcp_kind kind)
{
    const struct vmi_tcp_segment_header header = make_header(session, kind, 0, 0);
    vmi_tcp_lane_write(lane, &header, sizeof header, false);
    if (lane->connection.blocked)
        vmi_tcp_flush_later(&session->rail, false);
}

/* Takes turns among those with room. */
static struct vmi_tcp_lane *free_lane(struct vmi_tcp_session *session)
{
    for (unsigned tried = 0; tried < session->lane_limit; tried++) {
        session->next_lane = (session->next_lane + 1) % session->lane_limit;
        struct vmi_tcp_lane *lane = &session->lanes[session->next_lane];
        if (is_open(lane) && !lane->connection.blocked)
            return lane;
    }
    return NULL;
}

/* Returns whether any segment left. */
static bool deal(struct vmi_tcp_session *session, bool more_follows)
{
    bool moved = false;
    for (; session->cursor != &session->unacknowledged; session->cursor = session->cursor->next) {
        struct vmi_tcp_segment *segment = vmi_tcp_segment_at(session->cursor);
        if (segment->lane)
            continue;
        segment->lane = free_lane(session);
        if (!segment->lane)
            break;
        session->waiting_bytes -= segment->size;
        if (session->rail.crosses_sites)
            vmi_bbr_forestall_pause(&segment->lane->bbr, segment->lane->connection.descriptor,
                                    segment->size, segment->sealed_at);
        segment->header = make_header(session, VMI_TCP_DATA, segment->size, segment->sequence);
        vmi_tcp_lane_write(segment->lane, &segment->header, sizeof segment->header + segment->size,
                           more_follows);
        moved = true;
    }
    return moved;
}

static void seal(struct vmi_tcp_session *session)
{
    struct vmi_tcp_segment *segment = session->filling;
    if (!segment)
        return;
    session->filling = NULL;
    segment->sequence = session->next_sequence++;
    session->waiting_bytes += segment->size;
    session->bytes_under_way += segment->size;
    segment->under_way = session->bytes_under_way;
    segment->sealed_at = session->rail.crosses_sites ? vmi_clock_now() : 0;
    vmi_list_append(&session->unacknowledged, &segment->in_list);
    if (session->cursor == &session->unacknowledged)
        session->cursor = &segment->in_list;
}

static bool has_unsent(const struct vmi_tcp_rail *rail)
{
    const struct vmi_tcp_session *session = vmi_tcp_session_of(rail);
    if (rail->ended)
        return false;
    for (unsigned i = 0; i < session->lane_limit; i++)
        if (vmi_tcp_connection_unsent(&session->lanes[i].connection) > 0)
            return true;
    return session->filling || session->waiting_bytes > 0;
}

static void acknowledge_if_due(struct vmi_tcp_session *session)
{
    struct vmi_tcp_lane *lane = session->untold >= ACKNOWLEDGE_AFTER ? free_lane(session) : NULL;
    if (lane)
        vmi_tcp_session_send_header(session, lane, VMI_TCP_DATA);
}

bool vmi_tcp_session_flush(struct vmi_tcp_rail *rail)
{
    struct vmi_tcp_session *session = vmi_tcp_session_of(rail);
    bool moved = false;
    rail->has_gathered = false;
    for (unsigned i = 0; i < session->lane_limit; i++)
        moved |= vmi_tcp_connection_flush(&session->lanes[i].connection);
    seal(session);
    moved |= deal(session, false);
    acknowledge_if_due(session);
    return moved;
}

/* Returns where a frame of that size goes. */
static uint8_t *extend(struct vmi_tcp_session *session, size_t frame_size, bool gathers)
{
    struct vmi_tcp_segment *segment = session->filling;
    if (segment && segment->size + frame_size > VMI_TCP_SEGMENT_LIMIT) {
        seal(session);
        deal(session, false);
        segment = NULL;
    }
    if (!segment) {
        segment = vmi_tcp_segment_create(
            session->rail.tcp, gathers ? VMI_MAX(frame_size, FIRST_GATHER_CAPACITY) : frame_size);
        session->window_used += VMI_TCP_SEGMENT_OVERHEAD;
    } else if (segment->size + frame_size > segment->capacity) {
        segment->capacity = VMI_MIN(2 * segment->size + frame_size, VMI_TCP_SEGMENT_LIMIT);
        segment = vmi_reallocate(segment, 1, sizeof *segment + segment->capacity);
    }
    session->filling = segment;
    session->window_used += frame_size;
    segment->size += frame_size;
    return segment->frames + segment->size - frame_size;
}

static bool has_room(struct vmi_tcp_session *session, size_t size)
{
    size_t cost = vmi_tcp_frame_size(size) + VMI_TCP_SEGMENT_OVERHEAD;
    if (session->window_used - session->window_returned + cost > VMI_TCP_WINDOW) {
        session->is_out_of_window = true;
        return false;
    }
    if (size <= SMALL_BODY)
        return session->waiting_bytes < 3 * (size_t) WAITING_LIMIT;
    return session->waiting_bytes < WAITING_LIMIT &&
           (!session->rail.crosses_sites || session->bytes_under_way < session->allowance.bytes);
}

static enum vmi_sent send_frame(struct vmi_rail *base, struct vmi_head head, const void *body,
                                size_t size, unsigned flags)
{
    struct vmi_tcp_rail *rail = vmi_tcp_rail_of(base);
    struct vmi_tcp_session *session = vmi_tcp_session_of(rail);
    if (VMI_UNLIKELY(rail->ended))
        return VMI_SENT_EAGER;
    if (VMI_UNLIKELY(session->lanes_connected == 0))
        vmi_tcp_session_dial(rail);
    if (!has_room(session, size)) {
        vmi_tcp_flush_later(rail, false);
        return VMI_SENT_NOTHING;
    }
    if (flags & VMI_SEND_JOINED && size <= SMALL_BODY) {
        vmi_tcp_frame_write(extend(session, vmi_tcp_frame_size(size), true), head, body, size);
        return VMI_SENT_EAGER;
    }
    bool in_burst = vmi_tcp_in_burst(rail, flags), gathers = in_burst && size <= SMALL_BODY;
    vmi_tcp_frame_write(extend(session, vmi_tcp_frame_size(size), gathers), head, body, size);
    if (!gathers) {
        seal(session);
        deal(session, in_burst);
        vmi_tcp_note_write(rail, flags);
    }
    /* What other lanes hold back must not outstay a frame that is due now. */
    if (rail->has_gathered && !in_burst)
        vmi_tcp_session_flush(rail);
    rail->has_gathered = in_burst;
    if (in_burst || has_unsent(rail))
        vmi_tcp_flush_later(rail, true);
    return VMI_SENT_EAGER;
}

void vmi_tcp_session_take_back(struct vmi_tcp_session *session, const struct vmi_tcp_lane *lane)
{
    vmi_list_for_each (node, &session->unacknowledged) {
        struct vmi_tcp_segment *segment = vmi_tcp_segment_at(node);
        if (segment->lane != lane)
            continue;
        segment->lane = NULL;
        session->waiting_bytes += segment->size;
    }
    session->cursor = session->unacknowledged.next;
}

static void forget_acknowledged(struct vmi_tcp_session *session, uint64_t received)
{
    uint64_t bytes_before = session->bytes_under_way;
    for (; session->acknowledged < received; session->acknowledged++) {
        struct vmi_tcp_segment *segment = vmi_tcp_segment_at(session->unacknowledged.next);
        if (session->cursor == &segment->in_list)
            session->cursor = segment->in_list.next;
        if (!segment->lane)
            session->waiting_bytes -= segment->size;
        session->bytes_under_way -= segment->size;
        if (session->rail.crosses_sites && session->acknowledged + 1 == received)
            vmi_tcp_allowance_learn(&session->allowance, vmi_clock_now() - segment->sealed_at,
                                    segment->under_way, bytes_before - session->bytes_under_way);
        vmi_list_remove(&segment->in_list);
        vmi_tcp_segment_free(session->rail.tcp, segment);
    }
}

static vmi_status take_header(struct vmi_tcp_session *session,
                              const struct vmi_tcp_segment_header *header, struct vmi_error *error)
{
    if (header->received > session->next_sequence || header->consumed > session->window_used ||
        header->lanes > session->lane_limit ||
        (header->kind == VMI_TCP_GOODBYE && !session->rail.is_guest))
        return vmi_fail(error, VMI_INVALID, "a damaged acknowledgement arrived");
    forget_acknowledged(session, header->received);
    if (header->consumed > session->window_returned) {
        session->window_returned = header->consumed;
        session->is_out_of_window = false;
    }
    if (header->lanes > session->lanes_wanted) {
        session->lanes_wanted = header->lanes;
        vmi_tcp_tend_by(session->rail.tcp, 0);
    }
    session->rail.ended |= header->kind == VMI_TCP_GOODBYE;
    return VMI_OK;
}

static void hurry_after_pause(struct vmi_tcp_session *session)
{
    uint64_t now = vmi_clock_now();
    if (now - session->heard_data_at >= PAUSE)
        session->untold += ACKNOWLEDGE_AFTER;
    session->heard_data_at = now;
}

/* Takes the segment. Its place is nearly always at the end. */
static vmi_status take_segment(struct vmi_tcp_session *session, struct vmi_tcp_segment *segment,
                               struct vmi_error *error)
{
    struct vmi_list *inbox = &session->inbox, *before = inbox->previous;
    while (before != inbox && vmi_tcp_segment_at(before)->sequence > segment->sequence)
        before = before->previous;
    bool is_double = segment->sequence < session->received ||
                     (before != inbox && vmi_tcp_segment_at(before)->sequence == segment->sequence);
    if (is_double || session->inbox_cost + cost_of(segment) > VMI_TCP_WINDOW) {
        vmi_tcp_segment_free(session->rail.tcp, segment);
        return is_double ? VMI_OK : vmi_fail(error, VMI_INVALID, "the peer overran its window");
    }
    vmi_list_append(before->next, &segment->in_list);
    session->inbox_cost += cost_of(segment);
    session->untold += cost_of(segment);
    if (session->rail.crosses_sites)
        hurry_after_pause(session);
    for (struct vmi_list *node = &segment->in_list;
         node != inbox && vmi_tcp_segment_at(node)->sequence == session->received;
         node = node->next)
        session->received++;
    return VMI_OK;
}

/* Reads one header, and its segment. False if the lane has no more for now, or is lost. */
static bool take_in(struct vmi_tcp_session *session, struct vmi_tcp_lane *lane)
{
    struct vmi_tcp_segment *segment = NULL;
    struct vmi_error error;
    vmi_status status = vmi_tcp_lane_read(lane, &segment, &error);
    if (status == VMI_OK)
        status = take_header(session, &lane->header, &error);
    if (status == VMI_OK && segment)
        status = take_segment(session, segment, &error);
    else
        vmi_tcp_segment_free(session->rail.tcp, segment);
    if (status != VMI_OK && status != VMI_BUSY)
        vmi_tcp_session_lose(session, lane, error.text);
    return status == VMI_OK;
}

static struct vmi_tcp_segment *next_to_deliver(const struct vmi_tcp_session *session)
{
    if (vmi_list_is_empty(&session->inbox))
        return NULL;
    struct vmi_tcp_segment *segment = vmi_tcp_segment_at(session->inbox.next);
    return segment->sequence < session->received ? segment : NULL;
}

bool vmi_tcp_session_listen(struct vmi_tcp_rail *rail)
{
    struct vmi_tcp_session *session = vmi_tcp_session_of(rail);
    bool heard = false;
    for (unsigned i = 0; i < session->lane_limit; i++)
        while (is_open(&session->lanes[i]) && take_in(session, &session->lanes[i]))
            heard = true;
    acknowledge_if_due(session);
    if (next_to_deliver(session))
        vmi_tcp_deliver_later(rail);
    if (heard)
        vmi_tcp_wake(rail->tcp);
    return heard;
}

static unsigned deliver(struct vmi_tcp_session *session)
{
    struct vmi_tcp_rail *rail = &session->rail;
    unsigned count = 0;
    for (struct vmi_tcp_segment *segment; (segment = next_to_deliver(session)); count++) {
        vmi_list_remove(&segment->in_list);
        for (size_t offset = 0; offset < segment->size;) {
            const uint8_t *frame = segment->frames + offset;
            struct vmi_tcp_frame_header header = vmi_tcp_frame_header_at(frame);
            rail->tcp->owner.deliver(rail->rail.receiver, header.head, frame + sizeof header,
                                     header.size);
            offset += vmi_tcp_frame_size(header.size);
        }
        session->inbox_cost -= cost_of(segment);
        session->consumed += cost_of(segment);
        session->untold += cost_of(segment);
        vmi_tcp_segment_free(rail->tcp, segment);
    }
    return count;
}

static unsigned receive(struct vmi_tcp_rail *rail, struct vmi_tcp_connection *connection)
{
    /* What TLS has read ahead beyond this waits for the next poll, so that the rank gets a turn. */
    enum { SEGMENTS_AT_ONCE = 64 };
    struct vmi_tcp_session *session = vmi_tcp_session_of(rail);
    unsigned count = deliver(session);
    for (unsigned i = 0; i < session->lane_limit; i++) {
        struct vmi_tcp_lane *lane = &session->lanes[i];
        bool may_have_input = &lane->connection == connection || vmi_tcp_lane_has_input(lane);
        for (unsigned taken = 0; may_have_input && take_in(session, lane); taken++) {
            count += 1 + deliver(session);
            may_have_input = vmi_tcp_lane_has_input(lane);
            if (may_have_input && taken == SEGMENTS_AT_ONCE) {
                vmi_tcp_deliver_later(rail);
                break;
            }
        }
    }
    acknowledge_if_due(session);
    return count;
}

static uint32_t epoch_of(const struct vmi_tcp_rail *rail, unsigned lane)
{
    const struct vmi_tcp_session *session = vmi_tcp_session_of(rail);
    return lane < session->lane_limit ? session->lanes[lane].epoch : UINT32_MAX;
}

static bool is_connected(const struct vmi_tcp_rail *rail, unsigned lane)
{
    return is_open(&vmi_tcp_session_of(rail)->lanes[lane]);
}

static void free_segments(struct vmi_tcp *tcp, struct vmi_list *segments)
{
    vmi_list_for_each (node, segments)
        vmi_tcp_segment_free(tcp, vmi_tcp_segment_at(node));
}

static void close_session(struct vmi_tcp_rail *rail)
{
    struct vmi_tcp_session *session = vmi_tcp_session_of(rail);
    for (unsigned i = 0; i < session->lane_limit; i++) {
        struct vmi_tcp_lane *lane = &session->lanes[i];
        if (!is_open(lane))
            continue;
        if (rail->is_guest && !rail->ended) {
            const struct vmi_tcp_segment_header goodbye =
                make_header(session, VMI_TCP_GOODBYE, 0, 0);
            vmi_tcp_lane_write(lane, &goodbye, sizeof goodbye, false);
            vmi_tcp_connection_linger(&lane->connection);
        }
        vmi_tcp_lane_close(lane);
    }
    free_segments(rail->tcp, &session->unacknowledged);
    free_segments(rail->tcp, &session->inbox);
    vmi_tcp_segment_free(rail->tcp, session->filling);
    free(session);
}

static const struct vmi_tcp_rail_ops session_ops = {
    .device = {.kind = VMI_DEVICE_TCP, .send = send_frame},
    .dial = vmi_tcp_session_dial,
    .epoch_of = epoch_of,
    .is_connected = is_connected,
    .attach = vmi_tcp_session_attach,
    .receive = receive,
    .flush = vmi_tcp_session_flush,
    .has_unsent = has_unsent,
    .tend = vmi_tcp_session_tend,
    .listen = vmi_tcp_session_listen,
    .close = close_session,
};

struct vmi_tcp_rail *vmi_tcp_session_create(unsigned lanes)
{
    unsigned limit = lanes > 0 ? lanes : AUTOMATIC_LANE_LIMIT;
    struct vmi_tcp_session *session =
        vmi_allocate_zeroed(1, sizeof *session + limit * sizeof(struct vmi_tcp_lane));
    session->rail.ops = &session_ops;
    session->rail.rail.body_limit = VMI_TCP_SESSION_BODY_LIMIT;
    session->lane_limit = limit;
    session->lanes_wanted = VMI_MAX(lanes, 1);
    session->allowance = vmi_tcp_allowance_start();
    session->cursor = &session->unacknowledged;
    vmi_list_init(&session->unacknowledged);
    vmi_list_init(&session->inbox);
    for (unsigned i = 0; i < limit; i++)
        session->lanes[i].connection =
            (struct vmi_tcp_connection){.rail = &session->rail, .descriptor = -1};
    return &session->rail;
}
