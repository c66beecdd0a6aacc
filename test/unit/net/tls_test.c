/* Two sessions, with the test as the wire between them. */
#include "../unit.h"
#include "net/tls.h"
#include "util/base.h"

#include <openssl/ssl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CLIENT, SERVER, ROUNDS = 4 };

static const uint8_t right_key[VMI_KEY_SIZE] = {1};
static const uint8_t wrong_key[VMI_KEY_SIZE] = {2};
static const char message[] = "the application's bytes";

struct end {
    struct vmi_tls *tls;
    int own, wire;
    vmi_status status;
    struct vmi_writer said;
};

static bool find_key(VMI_UNUSED void *context, const void *identity, size_t size,
                     uint8_t key[VMI_KEY_SIZE])
{
    memcpy(key, right_key, VMI_KEY_SIZE);
    return size == 2 && memcmp(identity, "me", 2) == 0;
}

/* With no identity, a server. */
static struct end open_end(const char *identity, const uint8_t *key)
{
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    return (struct end){identity ? vmi_tls_client(pair[0], identity, strlen(identity), key)
                                 : vmi_tls_server(pair[0], find_key, NULL),
                        pair[0], pair[1], .status = VMI_BUSY};
}

static void close_end(struct end *end)
{
    vmi_tls_free(end->tls);
    close(end->own);
    close(end->wire);
    vmi_writer_free(&end->said);
}

/* Flips a bit of the byte at damage, if there is one. */
static void carry(struct end *from, const struct end *to, ssize_t damage)
{
    uint8_t bytes[4096];
    ssize_t size = read(from->wire, bytes, sizeof bytes);
    if (size <= 0)
        return;
    if (damage >= 0 && damage < size)
        bytes[damage] ^= 1;
    vmi_write_raw(&from->said, bytes, (size_t) size);
    assert_int_equal(write(to->wire, bytes, (size_t) size), size);
}

static void shake(struct end ends[2], const char *identity, const uint8_t *key)
{
    ends[CLIENT] = open_end(identity, key);
    ends[SERVER] = open_end(NULL, NULL);
    for (unsigned turn = 0; turn < 2 * ROUNDS; turn++) {
        struct end *end = &ends[turn % 2];
        if (end->status == VMI_BUSY)
            end->status = vmi_tls_handshake(end->tls, NULL);
        carry(end, &ends[1 - turn % 2], -1);
    }
}

static vmi_status transfer(struct end ends[2], ssize_t damage)
{
    char received[sizeof message];
    size_t size = 0;
    assert_int_equal(vmi_tls_write(ends[CLIENT].tls, message, sizeof message, &size, NULL), VMI_OK);
    carry(&ends[CLIENT], &ends[SERVER], damage);
    vmi_status status = vmi_tls_read(ends[SERVER].tls, received, sizeof received, &size, NULL);
    if (status == VMI_OK)
        assert_string_equal(received, message);
    return status;
}

static void close_both(struct end ends[2])
{
    close_end(&ends[CLIENT]);
    close_end(&ends[SERVER]);
}

static void a_session_is_tls_13_with_an_ephemeral_key_and_hides_its_bytes(VMI_UNUSED void **state)
{
    struct end ends[2];
    shake(ends, "me", right_key);
    assert_int_equal(transfer(ends, -1), VMI_OK);
    SSL *session = vmi_tls_session(ends[CLIENT].tls);
    assert_int_equal(SSL_version(session), TLS1_3_VERSION);
    assert_string_equal(SSL_get_cipher_name(session), "TLS_AES_128_GCM_SHA256");
    assert_int_not_equal(SSL_get_negotiated_group(session), NID_undef);
    assert_null(memmem(ends[CLIENT].said.bytes, ends[CLIENT].said.size, message, 8));
    close_both(ends);
}

static void a_wrong_key_or_identity_is_refused_at_both_ends(VMI_UNUSED void **state)
{
    for (unsigned i = 0; i < 2; i++) {
        struct end ends[2];
        shake(ends, i ? "me" : "other", i ? wrong_key : right_key);
        assert_int_equal(ends[CLIENT].status, VMI_REFUSED);
        assert_int_equal(ends[SERVER].status, VMI_REFUSED);
        close_both(ends);
    }
}

static void a_replayed_handshake_is_refused(VMI_UNUSED void **state)
{
    struct end ends[2];
    shake(ends, "me", right_key);
    struct end second = open_end(NULL, NULL);
    const struct vmi_writer *recording = &ends[CLIENT].said;
    assert_int_equal(write(second.wire, recording->bytes, recording->size), recording->size);
    assert_int_equal(vmi_tls_handshake(second.tls, NULL), VMI_FAILED);
    close_end(&second);
    close_both(ends);
}

static void no_flipped_bit_reaches_the_reader(VMI_UNUSED void **state)
{
    enum { RECORD_OVERHEAD = 22 };
    for (size_t damage = 0; damage < sizeof message + RECORD_OVERHEAD; damage++) {
        struct end ends[2];
        shake(ends, "me", right_key);
        assert_int_not_equal(transfer(ends, (ssize_t) damage), VMI_OK);
        close_both(ends);
    }
}

static void writing_to_a_closed_socket_raises_no_signal(VMI_UNUSED void **state)
{
    struct end ends[2];
    size_t size = 0;
    char byte = 0;
    shake(ends, "me", right_key);
    shutdown(ends[CLIENT].wire, SHUT_RDWR);
    shutdown(ends[SERVER].wire, SHUT_RDWR);
    assert_int_equal(vmi_tls_write(ends[CLIENT].tls, &byte, 1, &size, NULL), VMI_CLOSED);
    assert_int_equal(vmi_tls_read(ends[SERVER].tls, &byte, 1, &size, NULL), VMI_CLOSED);
    close_both(ends);
}

static void count_key_updates(int is_sent, VMI_UNUSED int version, int type, const void *bytes,
                              VMI_UNUSED size_t size, VMI_UNUSED SSL *session, void *count)
{
    *(int *) count +=
        !is_sent && type == SSL3_RT_HANDSHAKE && *(const uint8_t *) bytes == SSL3_MT_KEY_UPDATE;
}

static void a_long_session_changes_its_key(VMI_UNUSED void **state)
{
    struct end ends[2];
    int updates = 0;
    shake(ends, "me", right_key);
    SSL_set_msg_callback(vmi_tls_session(ends[SERVER].tls), count_key_updates);
    SSL_set_msg_callback_arg(vmi_tls_session(ends[SERVER].tls), &updates);
    for (int record = 0; record < 2 * 65536 + 1; record++)
        assert_int_equal(transfer(ends, -1), VMI_OK);
    assert_int_equal(updates, 2);
    close_both(ends);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_session_is_tls_13_with_an_ephemeral_key_and_hides_its_bytes),
        cmocka_unit_test(a_wrong_key_or_identity_is_refused_at_both_ends),
        cmocka_unit_test(a_replayed_handshake_is_refused),
        cmocka_unit_test(no_flipped_bit_reaches_the_reader),
        cmocka_unit_test(a_long_session_changes_its_key),
        cmocka_unit_test(writing_to_a_closed_socket_raises_no_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
