/* Each address has an attempt:
 *
 *   state     event                          next
 *   UNTRIED   its turn in the race           DIALING
 *   DIALING   connected                      WON, or for a relay GREETING
 *   GREETING  the challenge proves the pass  ASKING, and every other attempt ends
 *   ASKING    an empty answer                WON
 *   any       an error                       LOST
 */
#include "net/call.h"

#include "net/race.h"
#include "net/relay_wire.h"
#include "net/socket.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/memory.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define STAGGER (25 * VMI_MILLISECOND)

enum state { UNTRIED, DIALING, GREETING, ASKING, WON, LOST };

struct attempt {
    enum state state;
    int descriptor;
    const struct vmi_ip_address *address;
    uint8_t nonce[VMI_RELAY_NONCE_SIZE];
    struct vmi_relay_inbox inbox;
};

struct vmi_call {
    int poller, timer;
    struct vmi_ip_addresses addresses;
    bool to_relay;
    struct vmi_relay_pass pass;
    struct vmi_writer request;
    uint64_t answer_nanoseconds, proof_deadline, deadline;
    struct vmi_race race;
    unsigned lost;
    struct attempt *chosen;
    struct vmi_error failures;
    struct attempt attempts[];
};

static void watch(const struct vmi_call *call, int operation, struct attempt *attempt,
                  uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = attempt};
    epoll_ctl(call->poller, operation, attempt->descriptor, &event);
}

static void drop(const struct vmi_call *call, struct attempt *attempt)
{
    if (attempt->state != UNTRIED && attempt->state != LOST) {
        watch(call, EPOLL_CTL_DEL, attempt, 0);
        close(attempt->descriptor);
    }
    attempt->state = LOST;
}

static void lose(struct vmi_call *call, struct attempt *attempt, const char *cause)
{
    drop(call, attempt);
    vmi_error_set(&call->failures, "%s%s%s: %s", call->failures.text,
                  call->failures.text[0] ? "; " : "", vmi_ip_address_text(attempt->address).text,
                  cause);
    call->lost++;
    vmi_race_missed(&call->race, (unsigned) (attempt - call->attempts), false, 0);
}

static void choose(struct vmi_call *call, struct attempt *chosen, enum state state)
{
    for (unsigned i = 0; i < call->addresses.count; i++)
        if (&call->attempts[i] != chosen)
            drop(call, &call->attempts[i]);
    call->race.count = 0;
    call->lost = call->addresses.count - 1;
    call->failures.text[0] = '\0';
    call->chosen = chosen;
    chosen->state = state;
}

static void dial(struct vmi_call *call, struct attempt *attempt)
{
    struct vmi_error error;
    if (vmi_socket_dial(attempt->address, &attempt->descriptor, &error) != VMI_OK) {
        lose(call, attempt, error.text);
        return;
    }
    attempt->state = DIALING;
    watch(call, EPOLL_CTL_ADD, attempt, EPOLLOUT);
}

static vmi_status greet(struct vmi_call *call, struct attempt *attempt, struct vmi_error *error)
{
    vmi_status status = vmi_socket_dialed(attempt->descriptor, error);
    if (status != VMI_OK)
        return status;
    if (!call->to_relay) {
        choose(call, attempt, WON);
        return VMI_OK;
    }
    struct vmi_writer hello = {0};
    vmi_random(attempt->nonce, sizeof attempt->nonce);
    vmi_write_raw(&hello, VMI_RELAY_MAGIC, VMI_RELAY_MAGIC_SIZE);
    vmi_write_u64(&hello, call->pass.id);
    vmi_write_raw(&hello, attempt->nonce, sizeof attempt->nonce);
    attempt->state = GREETING;
    call->deadline = VMI_MAX(call->deadline, call->proof_deadline);
    watch(call, EPOLL_CTL_MOD, attempt, EPOLLIN);
    return vmi_relay_send(attempt->descriptor, &hello, error);
}

static vmi_status ask(struct vmi_call *call, struct attempt *attempt, struct vmi_error *error)
{
    vmi_status status =
        vmi_relay_receive(attempt->descriptor, &attempt->inbox, VMI_RELAY_CHALLENGE_SIZE, error);
    if (status != VMI_OK && status != VMI_CLOSED)
        return status;
    const uint8_t *relay_nonce = attempt->inbox.bytes;
    uint8_t proof[VMI_KEY_SIZE];
    vmi_relay_prove(&call->pass, VMI_PROOF_OF_RELAY, relay_nonce,
                    vmi_reader_of(attempt->nonce, sizeof attempt->nonce), proof);
    if (status != VMI_OK || !vmi_key_equal(proof, relay_nonce + VMI_RELAY_NONCE_SIZE))
        return vmi_fail(error, VMI_REFUSED, "what listens there does not know this job");
    choose(call, attempt, call->request.size > 0 ? ASKING : WON);
    if (attempt->state == WON)
        return VMI_OK;
    struct vmi_reader body = vmi_reader_of(call->request.bytes, call->request.size);
    struct vmi_writer request = {0};
    vmi_relay_prove(&call->pass, VMI_PROOF_OF_CALLER, relay_nonce, body, proof);
    vmi_write_u16(&request, (uint16_t) body.size);
    vmi_write_raw(&request, body.bytes, body.size);
    vmi_write_raw(&request, proof, sizeof proof);
    attempt->inbox.size = 0;
    call->deadline = vmi_clock_now() + call->answer_nanoseconds;
    return vmi_relay_send(attempt->descriptor, &request, error);
}

static vmi_status hear_answer(struct attempt *attempt, struct vmi_error *error)
{
    struct vmi_reader failure;
    vmi_status status =
        vmi_relay_receive_body(attempt->descriptor, &attempt->inbox, 0, &failure, error);
    if (status != VMI_OK)
        return status;
    if (failure.size == 0) {
        attempt->state = WON;
        return VMI_OK;
    }
    /* An answer carries no proof, so it must not be able to steer a terminal. */
    for (size_t i = 0; i < failure.size; i++)
        error->text[i] = isprint(failure.bytes[i]) ? (char) failure.bytes[i] : '?';
    error->text[failure.size] = '\0';
    return VMI_REFUSED;
}

static void advance(struct vmi_call *call, struct attempt *attempt)
{
    struct vmi_error error;
    vmi_status status = VMI_OK;
    if (attempt->state == DIALING)
        status = greet(call, attempt, &error);
    else if (attempt->state == GREETING)
        status = ask(call, attempt, &error);
    else if (attempt->state == ASKING)
        status = hear_answer(attempt, &error);
    if (status != VMI_OK && status != VMI_BUSY)
        lose(call, attempt, error.text);
    if (status == VMI_REFUSED && attempt == call->chosen)
        call->failures = error; /* it is not the relay that could not be reached */
}

vmi_status vmi_call_start(const struct vmi_call_plan *plan, struct vmi_call **call,
                          struct vmi_error *error)
{
    struct vmi_call *made =
        vmi_allocate_zeroed(1, sizeof *made + plan->addresses.count * sizeof made->attempts[0]);
    struct epoll_event timer_event = {.events = EPOLLIN};
    made->poller = epoll_create1(EPOLL_CLOEXEC);
    made->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (made->poller < 0 || made->timer < 0 ||
        epoll_ctl(made->poller, EPOLL_CTL_ADD, made->timer, &timer_event) != 0) {
        vmi_error_set(error, "cannot start a connection: %s", vmi_cause_of(errno).text);
        vmi_call_free(made);
        return VMI_FAILED;
    }
    made->addresses = plan->addresses;
    for (unsigned i = 0; i < made->addresses.count; i++) {
        made->attempts[i].address = &made->addresses.items[i];
        vmi_race_enter(&made->race, vmi_clock_now() + i * STAGGER, false);
    }
    made->to_relay = plan->pass != NULL;
    if (plan->pass)
        made->pass = *plan->pass;
    vmi_write_raw(&made->request, plan->request.bytes, plan->request.size);
    made->answer_nanoseconds = plan->answer_nanoseconds;
    made->deadline = vmi_clock_now() + plan->reach_nanoseconds;
    made->proof_deadline = vmi_clock_now() + plan->proof_nanoseconds;
    vmi_clock_set_timer(made->timer, 0);
    *call = made;
    return VMI_OK;
}

int vmi_call_descriptor(const struct vmi_call *call)
{
    return call->poller;
}

vmi_status vmi_call_step(struct vmi_call *call, int *descriptor, struct vmi_error *error)
{
    struct epoll_event events[VMI_IP_ADDRESS_LIMIT + 1];
    int count = epoll_wait(call->poller, events, VMI_COUNT_OF(events), 0);
    bool moved = false;
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr) {
            advance(call, events[i].data.ptr);
            moved = true;
        }
    }
    if (call->chosen && call->chosen->state == WON) {
        watch(call, EPOLL_CTL_DEL, call->chosen, 0);
        call->chosen->state = LOST;
        *descriptor = call->chosen->descriptor;
        return VMI_OK;
    }
    uint64_t now = vmi_clock_now();
    for (int due; (due = vmi_race_take_due(&call->race, now)) >= 0; moved = true)
        dial(call, &call->attempts[due]);
    /* If it was this process that was slow, what has just been sent still gets its turn. */
    if (moved)
        call->deadline = VMI_MAX(call->deadline, now + 4 * STAGGER);
    bool late = now >= call->deadline;
    for (unsigned i = 0; late && i < call->addresses.count; i++)
        if (call->attempts[i].state != LOST && call->attempts[i].state != UNTRIED)
            lose(call, &call->attempts[i], "no answer");
    if (late || call->lost == call->addresses.count)
        return vmi_fail(error, late ? VMI_TIMEOUT : VMI_FAILED, "%s",
                        call->lost > 0 ? call->failures.text : "no address to try");
    vmi_clock_set_timer(call->timer, VMI_MIN(vmi_race_next_due(&call->race), call->deadline));
    return VMI_BUSY;
}

void vmi_call_free(struct vmi_call *call)
{
    if (!call)
        return;
    for (unsigned i = 0; i < call->addresses.count; i++)
        drop(call, &call->attempts[i]);
    if (call->poller >= 0)
        close(call->poller);
    if (call->timer >= 0)
        close(call->timer);
    vmi_writer_free(&call->request);
    free(call);
}
