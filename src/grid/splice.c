#include "grid/splice.h"

#include "net/control/loop.h"
#include "net/path_mtu.h"
#include "net/socket.h"
#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PIECE_SIZE = 256 * 1024,
    /* These two bound how much of a large message a small one can find ahead of it here. */
    UNSENT_LIMIT = 128 * 1024,
    INSIDE_RECEIVE_BUFFER = 128 * 1024,
    KEEPALIVE_SECONDS = 4, /* as for a channel, which may be what it carries */
    MTU_CHECKS = 6,
};

struct direction {
    struct splice *splice;
    struct vmi_splice_end from;
    int to;
    struct event *readable, *writable;
    bool discarding, ended;
    uint64_t passed;
};

struct splice {
    struct vmi_list node;
    struct direction directions[2];
    struct event *mtu_check;
    unsigned mtu_checks_made;
};

static void close_splice(struct splice *splice)
{
    for (unsigned i = 0; i < 2; i++) {
        struct direction *direction = &splice->directions[i];
        vmi_event_free(&direction->readable);
        vmi_event_free(&direction->writable);
    }
    vmi_event_free(&splice->mtu_check);
    close(splice->directions[0].to);
    close(splice->directions[1].to);
    vmi_list_remove(&splice->node);
    free(splice);
}

static void set_reset_on_close(const struct splice *splice, bool reset)
{
    vmi_socket_reset_on_close(splice->directions[0].to, reset);
    vmi_socket_reset_on_close(splice->directions[1].to, reset);
}

static void end_splice(struct splice *splice, bool reset)
{
    set_reset_on_close(splice, reset);
    close_splice(splice);
}

/* The first bytes that pass are the probe of whoever called. */
static void check_mtu(struct splice *splice)
{
    if (vmi_mtu_probe_is_lost(splice->directions[0].to) ||
        vmi_mtu_probe_is_lost(splice->directions[1].to))
        end_splice(splice, true);
    else if (++splice->mtu_checks_made < MTU_CHECKS)
        vmi_event_after(splice->mtu_check, VMI_MTU_CHECK_INTERVAL);
}
VMI_EVENT_CALLBACK(check_mtu)

static void end_direction(struct direction *direction)
{
    struct splice *splice = direction->splice;
    direction->ended = true;
    event_del(direction->readable);
    shutdown(direction->to, SHUT_WR);
    if (splice->directions[0].ended && splice->directions[1].ended)
        end_splice(splice, false);
}

/* Bytes stay in the kernel until the other socket has taken them, so a splice has no buffer. */
static void pump(struct direction *direction)
{
    static _Thread_local uint8_t piece[PIECE_SIZE];
    ssize_t seen = recv(direction->from.descriptor, piece, sizeof piece, MSG_PEEK);
    if (seen == 0) {
        end_direction(direction);
        return;
    }
    ssize_t sent = seen;
    if (seen > 0 && !direction->discarding)
        sent = direction->passed < VMI_MTU_PROBE_LIMIT
                   ? vmi_mtu_send_probe(direction->to, piece, (size_t) seen)
                   : send(direction->to, piece, (size_t) seen, MSG_NOSIGNAL);
    if (sent < 0 && seen > 0 && errno == EPIPE) {
        /* That end closed in order, and what it said last is still to be passed on. */
        direction->discarding = true;
        sent = seen;
    }
    if (sent < 0 && errno != EAGAIN && errno != EINTR) {
        end_splice(direction->splice, true);
        return;
    }
    if (sent > 0) {
        recv(direction->from.descriptor, piece, (size_t) sent, MSG_TRUNC);
        direction->passed += (size_t) sent;
    }
    if (sent < seen)
        event_del(direction->readable);
    event_add(sent < seen ? direction->writable : direction->readable, NULL);
}
VMI_EVENT_CALLBACK(pump)

static void start_direction(struct event_base *base, struct direction *direction)
{
    int from = direction->from.descriptor;
    int buffer = INSIDE_RECEIVE_BUFFER;
    if (direction->from.inside)
        setsockopt(from, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer);
    vmi_socket_keep_alive(from, KEEPALIVE_SECONDS);
    vmi_socket_limit_unsent(from, UNSENT_LIMIT);
    direction->readable = vmi_event_new(base, from, EV_READ | EV_PERSIST, pump_event, direction);
    direction->writable = vmi_event_new(base, direction->to, EV_WRITE, pump_event, direction);
    event_add(direction->readable, NULL);
}

void vmi_splices_init(struct vmi_splices *splices, struct event_base *base, bool standing)
{
    splices->base = base;
    splices->standing = standing;
    vmi_list_init(&splices->all);
}

void vmi_splice(struct vmi_splices *splices, struct vmi_splice_end first,
                struct vmi_splice_end second)
{
    struct splice *splice = vmi_allocate_zeroed(1, sizeof *splice);
    splice->mtu_check = vmi_event_new(splices->base, -1, 0, check_mtu_event, splice);
    vmi_event_after(splice->mtu_check, VMI_MTU_CHECK_INTERVAL);
    splice->directions[0] = (struct direction){splice, first, .to = second.descriptor};
    splice->directions[1] = (struct direction){splice, second, .to = first.descriptor};
    vmi_list_append(&splices->all, &splice->node);
    set_reset_on_close(splice, splices->standing);
    start_direction(splices->base, &splice->directions[0]);
    start_direction(splices->base, &splice->directions[1]);
}

void vmi_splices_close(struct vmi_splices *splices)
{
    vmi_list_for_each (node, &splices->all)
        close_splice(VMI_CONTAINER_OF(node, struct splice, node));
}
