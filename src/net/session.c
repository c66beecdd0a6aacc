#include "net/session.h"

#include "net/in_flight.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/replay.h"

#include <endian.h>
#include <stdlib.h>

/* The first segment after this long is acknowledged at once, which times the empty path. */
#define PAUSE (100 * VMI_MILLISECOND)

enum {
    /* A large write is refused while this much waits for a carrier. A small one may have twice
       that. */
    WAITING_LIMIT = 64 * 1024,
    FIRST_GATHER_CAPACITY = 1024,
    ACKNOWLEDGE_AFTER = 256 * 1024,
    SEGMENT_OVERHEAD = 96, /* as the window counts */
};

struct vmi_session {
    struct vmi_segment_pool *pool;
    bool is_long_path;

    struct vmi_session_segment *filling; /* has no number yet */
    struct vmi_replay replay;
    size_t waiting_bytes;                  /* in segments without a carrier */
    uint64_t window_used, window_returned; /* both since the session began */
    bool is_out_of_window;
    uint64_t bytes_in_flight; /* sealed, and not acknowledged */
    struct vmi_in_flight_limit limit;

    struct vmi_list inbox; /* in order, perhaps with gaps */
    size_t inbox_cost;     /* as the window counts */
    uint64_t received, consumed;
    size_t untold; /* received or consumed since our last header */
    uint64_t heard_data_at;
};

static struct vmi_session_segment *segment_at(const struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct vmi_session_segment, in_list);
}

static size_t cost_of(const struct vmi_session_segment *segment)
{
    return segment->size + SEGMENT_OVERHEAD;
}

static struct vmi_session_segment *create_segment(struct vmi_segment_pool *pool, size_t capacity)
{
    struct vmi_session_segment *segment = capacity == VMI_SEGMENT_LIMIT && pool->count > 0
                                              ? pool->spares[--pool->count]
                                              : vmi_allocate(sizeof *segment + capacity);
    *segment = (struct vmi_session_segment){.capacity = capacity};
    return segment;
}

void vmi_session_discard(struct vmi_session *session, struct vmi_session_segment *segment)
{
    struct vmi_segment_pool *pool = session->pool;
    if (segment && segment->capacity == VMI_SEGMENT_LIMIT &&
        pool->count < VMI_COUNT_OF(pool->spares))
        pool->spares[pool->count++] = segment;
    else
        free(segment);
}

void vmi_segment_pool_empty(struct vmi_segment_pool *pool)
{
    while (pool->count > 0)
        free(pool->spares[--pool->count]);
}

struct vmi_session *vmi_session_create(struct vmi_segment_pool *pool, bool is_long_path)
{
    struct vmi_session *session = vmi_allocate(sizeof *session);
    *session = (struct vmi_session){pool, is_long_path, .limit = vmi_in_flight_limit_start()};
    vmi_replay_init(&session->replay);
    vmi_list_init(&session->inbox);
    return session;
}

void vmi_session_destroy(struct vmi_session *session)
{
    vmi_list_for_each (node, &session->replay.kept)
        vmi_session_discard(session, segment_at(node));
    vmi_list_for_each (node, &session->inbox)
        vmi_session_discard(session, segment_at(node));
    vmi_session_discard(session, session->filling);
    free(session);
}

bool vmi_session_has_room(struct vmi_session *session, size_t size)
{
    if (session->window_used - session->window_returned + size + SEGMENT_OVERHEAD >
        VMI_SESSION_WINDOW) {
        session->is_out_of_window = true;
        return false;
    }
    if (size <= VMI_SESSION_SMALL)
        return session->waiting_bytes < 3 * (size_t) WAITING_LIMIT;
    return session->waiting_bytes < WAITING_LIMIT &&
           (!session->is_long_path || session->bytes_in_flight < session->limit.bytes);
}

void vmi_session_seal(struct vmi_session *session)
{
    struct vmi_session_segment *segment = session->filling;
    if (!segment)
        return;
    session->filling = NULL;
    session->waiting_bytes += segment->size;
    session->bytes_in_flight += segment->size;
    segment->in_flight = session->bytes_in_flight;
    segment->sealed_at = session->is_long_path ? vmi_clock_now() : 0;
    segment->sequence = vmi_replay_add(&session->replay, &segment->in_list);
}

uint8_t *vmi_session_extend(struct vmi_session *session, size_t size, bool more_follows)
{
    if (session->filling && session->filling->size + size > VMI_SEGMENT_LIMIT)
        vmi_session_seal(session);
    struct vmi_session_segment *segment = session->filling;
    if (!segment) {
        segment = create_segment(session->pool,
                                 more_follows ? VMI_MAX(size, FIRST_GATHER_CAPACITY) : size);
        session->window_used += SEGMENT_OVERHEAD;
    } else if (segment->size + size > segment->capacity) {
        segment->capacity = VMI_MIN(2 * segment->size + size, VMI_SEGMENT_LIMIT);
        segment = vmi_reallocate(segment, 1, sizeof *segment + segment->capacity);
    }
    session->filling = segment;
    session->window_used += size;
    segment->size += size;
    return segment->bytes + segment->size - size;
}

struct vmi_segment_header vmi_session_header(struct vmi_session *session, uint32_t word)
{
    session->untold = 0;
    return (struct vmi_segment_header){.word = htole32(word),
                                       .received = htole64(session->received),
                                       .consumed = htole64(session->consumed)};
}

bool vmi_session_owes_acknowledgement(const struct vmi_session *session)
{
    return session->untold >= ACKNOWLEDGE_AFTER;
}

bool vmi_session_has_waiting(const struct vmi_session *session)
{
    return session->waiting_bytes > 0;
}

const struct vmi_session_segment *vmi_session_carry(struct vmi_session *session,
                                                    const void *carrier, uint32_t word)
{
    struct vmi_session_segment *segment;
    do {
        segment = segment_at(vmi_replay_unsent(&session->replay));
        vmi_replay_mark_sent(&session->replay);
    } while (segment->carrier);
    segment->carrier = carrier;
    session->waiting_bytes -= segment->size;
    segment->header = vmi_session_header(session, word);
    segment->header.size = htole32((uint32_t) segment->size);
    segment->header.sequence = htole64(segment->sequence);
    return segment;
}

void vmi_session_lose_carrier(struct vmi_session *session, const void *carrier)
{
    vmi_list_for_each (node, &session->replay.kept) {
        struct vmi_session_segment *segment = segment_at(node);
        if (segment->carrier != carrier)
            continue;
        segment->carrier = NULL;
        session->waiting_bytes += segment->size;
    }
    vmi_replay_rewind(&session->replay);
}

static void forget_acknowledged(struct vmi_session *session, uint64_t received)
{
    uint64_t bytes_before = session->bytes_in_flight;
    for (struct vmi_list *node;
         (node = vmi_replay_take_acknowledged(&session->replay, received));) {
        struct vmi_session_segment *segment = segment_at(node);
        if (!segment->carrier)
            session->waiting_bytes -= segment->size;
        session->bytes_in_flight -= segment->size;
        if (session->is_long_path && segment->sequence + 1 == received)
            vmi_in_flight_limit_learn(&session->limit, vmi_clock_now() - segment->sealed_at,
                                      segment->in_flight, bytes_before - session->bytes_in_flight);
        vmi_session_discard(session, segment);
    }
}

vmi_status vmi_session_take_header(struct vmi_session *session,
                                   const struct vmi_segment_header *header,
                                   struct vmi_session_segment **segment, struct vmi_error *error)
{
    uint32_t size = le32toh(header->size);
    uint64_t received = le64toh(header->received), consumed = le64toh(header->consumed);
    if (size > VMI_SEGMENT_LIMIT || received > session->replay.added ||
        consumed > session->window_used)
        return vmi_fail(error, VMI_INVALID, "a damaged segment arrived");
    forget_acknowledged(session, received);
    if (consumed > session->window_returned) {
        session->window_returned = consumed;
        session->is_out_of_window = false;
    }
    *segment = size > 0 ? create_segment(session->pool, size) : NULL;
    if (*segment) {
        (*segment)->size = size;
        (*segment)->sequence = le64toh(header->sequence);
    }
    return VMI_OK;
}

static void hurry_after_pause(struct vmi_session *session)
{
    uint64_t now = vmi_clock_now();
    if (now - session->heard_data_at >= PAUSE)
        session->untold += ACKNOWLEDGE_AFTER;
    session->heard_data_at = now;
}

/* Its place is nearly always at the end. */
vmi_status vmi_session_take_segment(struct vmi_session *session,
                                    struct vmi_session_segment *segment, struct vmi_error *error)
{
    struct vmi_list *inbox = &session->inbox, *before = inbox->previous;
    while (before != inbox && segment_at(before)->sequence > segment->sequence)
        before = before->previous;
    bool is_double = segment->sequence < session->received ||
                     (before != inbox && segment_at(before)->sequence == segment->sequence);
    if (is_double || session->inbox_cost + cost_of(segment) > VMI_SESSION_WINDOW) {
        vmi_session_discard(session, segment);
        return is_double ? VMI_OK : vmi_fail(error, VMI_INVALID, "the peer overran its window");
    }
    vmi_list_append(before->next, &segment->in_list);
    session->inbox_cost += cost_of(segment);
    session->untold += cost_of(segment);
    if (session->is_long_path)
        hurry_after_pause(session);
    for (struct vmi_list *node = &segment->in_list;
         node != inbox && segment_at(node)->sequence == session->received; node = node->next)
        session->received++;
    return VMI_OK;
}

const struct vmi_session_segment *vmi_session_peek(const struct vmi_session *session)
{
    if (vmi_list_is_empty(&session->inbox))
        return NULL;
    const struct vmi_session_segment *segment = segment_at(session->inbox.next);
    return segment->sequence < session->received ? segment : NULL;
}

void vmi_session_consume(struct vmi_session *session)
{
    struct vmi_session_segment *segment = segment_at(session->inbox.next);
    vmi_list_remove(&segment->in_list);
    session->inbox_cost -= cost_of(segment);
    session->consumed += cost_of(segment);
    session->untold += cost_of(segment);
    vmi_session_discard(session, segment);
}

struct vmi_session_progress vmi_session_progress(const struct vmi_session *session)
{
    return (struct vmi_session_progress){
        .has_unsent = session->filling || session->waiting_bytes > 0,
        .awaits_acknowledgement = session->filling || !vmi_list_is_empty(&session->replay.kept),
        .awaits_window = session->is_out_of_window,
        .acknowledged = session->replay.acknowledged};
}
