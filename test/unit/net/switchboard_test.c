/* A real call to a real check of callers, on loopback. */
#include "../unit.h"
#include "net/call.h"
#include "net/control/switchboard.h"
#include "net/socket.h"
#include "util/base.h"
#include "util/clock.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

static struct vmi_relay_account account = {.pass = {7, {1}}};
static struct vmi_switchboard board;

struct outcome {
    vmi_status caller, relay;
    struct vmi_error error;
    struct vmi_relay_inbox request; /* as the relay received it */
};

static struct vmi_listener listen_here(void)
{
    struct vmi_listener listener;
    assert_int_equal(
        vmi_socket_listen(&(struct vmi_listen_rules){.loopback_only = true}, &listener, NULL),
        VMI_OK);
    return listener;
}

/* The first address is that of a listener that never speaks. */
static struct outcome make_call(struct vmi_relay_pass pass, const char *answer, uint64_t reach)
{
    struct vmi_listener mute = listen_here();
    struct vmi_listener relay = listen_here();
    struct vmi_call_plan plan = {mute.addresses, reach, &pass, .request = vmi_reader_of("go", 3),
                                 .answer_nanoseconds = 60 * VMI_SECOND};
    vmi_ip_addresses_add(&plan.addresses, &relay.addresses.items[0]);
    struct vmi_call *call = NULL;
    struct vmi_relay_caller caller = {0};
    struct outcome outcome = {VMI_BUSY, .relay = VMI_BUSY};
    int accepted = -1;
    int connected = -1;
    assert_int_equal(vmi_call_start(&plan, &call, NULL), VMI_OK);
    while ((outcome.caller = vmi_call_step(call, &connected, &outcome.error)) == VMI_BUSY) {
        struct vmi_relay_account *found = NULL;
        struct vmi_reader request;
        poll(&(struct pollfd){vmi_call_descriptor(call), POLLIN, 0}, 1, 1);
        if (outcome.relay != VMI_BUSY ||
            (accepted < 0 && vmi_socket_accept(relay.descriptor, &accepted, NULL) != VMI_OK))
            continue;
        outcome.relay = vmi_switchboard_check(&board, &caller, accepted, &found, &request);
        if (outcome.relay == VMI_OK) {
            assert_string_equal((const char *) request.bytes, "go");
            vmi_relay_answer(accepted, answer);
        }
    }
    outcome.request = caller.inbox;
    vmi_call_free(call);
    const int descriptors[] = {mute.descriptor, relay.descriptor, accepted, connected};
    for (size_t i = 0; i < VMI_COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    return outcome;
}

static void the_relay_is_known_by_its_handshake_and_not_its_place(VMI_UNUSED void **state)
{
    assert_int_equal(make_call(account.pass, NULL, 60 * VMI_SECOND).caller, VMI_OK);
}

static void a_refusal_is_passed_on_without_control_characters(VMI_UNUSED void **state)
{
    struct outcome outcome = make_call(account.pass, "no\033[2Jway", 60 * VMI_SECOND);
    assert_int_equal(outcome.caller, VMI_FAILED);
    assert_string_equal(outcome.error.text, "no?[2Jway");
}

static void another_jobs_key_gets_nowhere_and_all_attempts_are_named(VMI_UNUSED void **state)
{
    struct outcome outcome = make_call((struct vmi_relay_pass){7, {2}}, NULL, VMI_SECOND);
    assert_int_equal(outcome.caller, VMI_TIMEOUT);
    assert_int_not_equal(outcome.relay, VMI_OK);
    assert_non_null(strstr(outcome.error.text, "does not know this job; 127.0.0.1:"));
    assert_non_null(strstr(outcome.error.text, "no answer"));
}

static void a_recorded_request_is_of_no_use_again(VMI_UNUSED void **state)
{
    struct outcome recorded = make_call(account.pass, NULL, 60 * VMI_SECOND);
    static const uint8_t nonce[VMI_RELAY_NONCE_SIZE];
    struct vmi_writer replay = {0};
    vmi_write_raw(&replay, VMI_RELAY_MAGIC, VMI_RELAY_MAGIC_SIZE);
    vmi_write_u64(&replay, account.pass.id);
    vmi_write_raw(&replay, nonce, sizeof nonce);
    vmi_write_raw(&replay, recorded.request.bytes, recorded.request.size);
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    assert_int_equal(vmi_relay_send(pair[0], &replay, NULL), VMI_OK);
    struct vmi_relay_caller caller = {0};
    struct vmi_relay_account *found = NULL;
    struct vmi_reader request;
    assert_int_equal(vmi_switchboard_check(&board, &caller, pair[1], &found, &request),
                     VMI_REFUSED);
    assert_true(caller.challenged);
    close(pair[0]);
    close(pair[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_relay_is_known_by_its_handshake_and_not_its_place),
        cmocka_unit_test(a_refusal_is_passed_on_without_control_characters),
        cmocka_unit_test(another_jobs_key_gets_nowhere_and_all_attempts_are_named),
        cmocka_unit_test(a_recorded_request_is_of_no_use_again),
    };
    vmi_switchboard_add(&board, &account);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    vmi_switchboard_remove(&board, &account);
    return failures;
}
