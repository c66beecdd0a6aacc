#include "net/tls.h"

#include "net/path_mtu.h"
#include "util/base.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

/* AES-GCM keeps its margin of safety for about 2^24.5 full records under one key. */
enum { RECORDS_PER_KEY = 1 << 16 };
/* From the range for private use. A server passes over it. */
enum { PADDING_EXTENSION = 0xff76 };

struct vmi_tls {
    SSL *session;
    int descriptor;
    int socket_error;
    unsigned records_written; /* under the present key */
    bool at_end;
    bool key_unknown;
    vmi_tls_find_key *find_key;
    void *context;
    uint8_t key[VMI_KEY_SIZE];
    uint8_t identity[VMI_TLS_IDENTITY_LIMIT];
    size_t identity_size;
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static SSL_CTX *shared_context;
static BIO_METHOD *socket_method;

/* OpenSSL's own socket BIO writes without MSG_NOSIGNAL, and a library may not block signals. */
static int socket_write(BIO *bio, const char *bytes, int size)
{
    struct vmi_tls *tls = BIO_get_data(bio);
    ssize_t sent = SSL_in_init(tls->session)
                       ? vmi_mtu_send_probe(tls->descriptor, bytes, (size_t) size)
                       : send(tls->descriptor, bytes, (size_t) size, MSG_NOSIGNAL);
    BIO_clear_retry_flags(bio);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR))
        BIO_set_retry_write(bio);
    else if (sent < 0)
        tls->socket_error = errno;
    return (int) sent;
}

static int socket_read(BIO *bio, char *bytes, int size)
{
    struct vmi_tls *tls = BIO_get_data(bio);
    ssize_t got = recv(tls->descriptor, bytes, (size_t) size, 0);
    BIO_clear_retry_flags(bio);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        BIO_set_retry_read(bio);
    else if (got < 0)
        tls->socket_error = errno;
    tls->at_end = got == 0;
    return (int) got;
}

static long socket_control(BIO *bio, int command, VMI_UNUSED long number, VMI_UNUSED void *pointer)
{
    const struct vmi_tls *tls = BIO_get_data(bio);
    return command == BIO_CTRL_FLUSH || (command == BIO_CTRL_EOF && tls->at_end);
}

static SSL_SESSION *session_of_key(SSL *ssl, const uint8_t key[VMI_KEY_SIZE])
{
    static const uint8_t aes_128_gcm_sha256[] = {0x13, 0x01};
    const SSL_CIPHER *cipher = SSL_CIPHER_find(ssl, aes_128_gcm_sha256);
    SSL_SESSION *session = SSL_SESSION_new();
    if (cipher && session && SSL_SESSION_set1_master_key(session, key, VMI_KEY_SIZE) &&
        SSL_SESSION_set_cipher(session, cipher) &&
        SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
        return session;
    SSL_SESSION_free(session);
    return NULL;
}

static int offer_key(SSL *ssl, VMI_UNUSED const EVP_MD *digest, const unsigned char **identity,
                     size_t *size, SSL_SESSION **session)
{
    const struct vmi_tls *tls = SSL_get_app_data(ssl);
    *identity = tls->identity;
    *size = tls->identity_size;
    *session = session_of_key(ssl, tls->key);
    return *session != NULL;
}

static int look_up_key(SSL *ssl, const unsigned char *identity, size_t size, SSL_SESSION **session)
{
    struct vmi_tls *tls = SSL_get_app_data(ssl);
    /* One claim only: the caller remembers the last that it was asked about. */
    tls->key_unknown = tls->key_unknown || !tls->find_key(tls->context, identity, size, tls->key);
    *session = tls->key_unknown ? NULL : session_of_key(ssl, tls->key);
    return *session != NULL;
}

static int pad_hello(SSL *ssl, VMI_UNUSED unsigned type, VMI_UNUSED unsigned context,
                     const unsigned char **bytes, size_t *size, VMI_UNUSED X509 *certificate,
                     VMI_UNUSED size_t place_in_chain,
                     VMI_UNUSED int *alert, /* NOLINT(readability-non-const-parameter) */
                     VMI_UNUSED void *argument)
{
    static unsigned char zeros[VMI_MTU_PROBE_LIMIT];
    const struct vmi_tls *tls = SSL_get_app_data(ssl);
    *bytes = zeros;
    *size = vmi_mtu_probe_size(tls->descriptor);
    return 1;
}

static void create_shared(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    socket_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "vmi socket");
    if (!context || !socket_method || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256"))
        vmi_fatal("OpenSSL does not offer TLS 1.3 with AES-128-GCM");
    BIO_meth_set_write(socket_method, socket_write);
    BIO_meth_set_read(socket_method, socket_read);
    BIO_meth_set_ctrl(socket_method, socket_control);
    /* Everything that we carry is framed, so its reader sees a truncation by itself. */
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_TICKET);
    SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_psk_use_session_callback(context, offer_key);
    SSL_CTX_set_psk_find_session_callback(context, look_up_key);
    SSL_CTX_add_custom_ext(context, PADDING_EXTENSION, SSL_EXT_CLIENT_HELLO, pad_hello, NULL, NULL,
                           NULL, NULL);
    shared_context = context;
}

static struct vmi_tls *create(int descriptor)
{
    pthread_once(&once, create_shared);
    struct vmi_tls *tls = vmi_allocate_zeroed(1, sizeof *tls);
    BIO *bio = BIO_new(socket_method);
    tls->descriptor = descriptor;
    tls->session = SSL_new(shared_context);
    if (!bio || !tls->session)
        vmi_fatal("out of memory for a TLS session");
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->session, bio, bio);
    SSL_set_app_data(tls->session, tls);
    return tls;
}

struct vmi_tls *vmi_tls_client(int descriptor, const void *identity, size_t size,
                               const uint8_t key[VMI_KEY_SIZE])
{
    if (size == 0 || size > VMI_TLS_IDENTITY_LIMIT)
        vmi_fatal("a TLS identity cannot have %zu bytes", size);
    struct vmi_tls *tls = create(descriptor);
    memcpy(tls->identity, identity, size);
    tls->identity_size = size;
    memcpy(tls->key, key, sizeof tls->key);
    /* No authority is trusted, so a server that shows a certificate instead of the key fails. */
    SSL_set_verify(tls->session, SSL_VERIFY_PEER, NULL);
    SSL_set_connect_state(tls->session);
    return tls;
}

struct vmi_tls *vmi_tls_server(int descriptor, vmi_tls_find_key *find_key, void *context)
{
    struct vmi_tls *tls = create(descriptor);
    tls->find_key = find_key;
    tls->context = context;
    SSL_set_accept_state(tls->session);
    return tls;
}

void vmi_tls_free(struct vmi_tls *tls)
{
    if (!tls)
        return;
    SSL_free(tls->session);
    OPENSSL_cleanse(tls->key, sizeof tls->key);
    free(tls);
}

static bool means_wrong_key(int reason)
{
    return reason == SSL_R_BINDER_DOES_NOT_VERIFY || reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR ||
           reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER ||
           reason == SSL_R_TLSV1_ALERT_INTERNAL_ERROR;
}

static vmi_status explain(const struct vmi_tls *tls, int result, struct vmi_error *error)
{
    int kind = SSL_get_error(tls->session, result);
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return VMI_BUSY;
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    if (tls->key_unknown || means_wrong_key(ERR_GET_REASON(code)))
        return vmi_fail(error, VMI_REFUSED, "the two ends hold different keys");
    if (tls->socket_error != 0 && tls->socket_error != EPIPE)
        return vmi_fail(error, VMI_FAILED, "%s", strerror(tls->socket_error));
    if (kind != SSL_ERROR_SSL)
        return vmi_fail(error, VMI_CLOSED, "the other end closed the connection");
    const char *reason = ERR_reason_error_string(code);
    return vmi_fail(error, VMI_FAILED, "TLS: %s", reason ? reason : "unknown error");
}

vmi_status vmi_tls_handshake(struct vmi_tls *tls, struct vmi_error *error)
{
    ERR_clear_error();
    int result = SSL_do_handshake(tls->session);
    if (result != 1)
        return explain(tls, result, error);
    if (!SSL_session_reused(tls->session))
        return vmi_fail(error, VMI_REFUSED, "the other end did not prove the key");
    SSL_set_read_ahead(tls->session, 1);
    return VMI_OK;
}

/* SSL_get_error would take them for ours. Looking is far cheaper than clearing. */
static void forget_old_errors(void)
{
    if (ERR_peek_error() != 0)
        ERR_clear_error();
}

vmi_status vmi_tls_read(struct vmi_tls *tls, void *bytes, size_t size, size_t *taken,
                        struct vmi_error *error)
{
    forget_old_errors();
    return SSL_read_ex(tls->session, bytes, size, taken) ? VMI_OK : explain(tls, 0, error);
}

vmi_status vmi_tls_write(struct vmi_tls *tls, const void *bytes, size_t size, size_t *taken,
                         struct vmi_error *error)
{
    forget_old_errors();
    /* The count changes only after a whole record, so none is half written. */
    if (tls->records_written == RECORDS_PER_KEY) {
        tls->records_written = 0;
        if (!SSL_key_update(tls->session, SSL_KEY_UPDATE_NOT_REQUESTED))
            return explain(tls, 0, error);
    }
    if (!SSL_write_ex(tls->session, bytes, size, taken))
        return explain(tls, 0, error);
    tls->records_written++;
    return VMI_OK;
}

bool vmi_tls_wants_write(const struct vmi_tls *tls)
{
    return SSL_want_write(tls->session);
}

bool vmi_tls_has_input(const struct vmi_tls *tls)
{
    return SSL_has_pending(tls->session);
}

struct ssl_st *vmi_tls_session(struct vmi_tls *tls)
{
    return tls->session;
}

vmi_status vmi_socket_read(int descriptor, struct vmi_tls *tls, void *bytes, size_t size,
                           size_t *taken, struct vmi_error *error)
{
    if (tls)
        return vmi_tls_read(tls, bytes, size, taken, error);
    ssize_t result = recv(descriptor, bytes, size, 0);
    if (result == 0)
        return vmi_fail(error, VMI_CLOSED, "the peer closed the connection");
    if (result < 0)
        return errno == EAGAIN || errno == EINTR
                   ? VMI_BUSY
                   : vmi_fail(error, VMI_FAILED, "%s", strerror(errno));
    *taken = (size_t) result;
    return VMI_OK;
}
