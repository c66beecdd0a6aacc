/* TLS 1.3 on a non-blocking socket, with an external pre-shared key, an ephemeral key exchange and
 * AES-128-GCM. There are no certificates, tickets or early data. Nothing here blocks or raises
 * SIGPIPE. One thread at a time uses a session. */
#ifndef VMI_NET_TLS_H
#define VMI_NET_TLS_H

#include "net/key.h"

enum { VMI_TLS_IDENTITY_LIMIT = 64 };

struct vmi_tls;
struct ssl_st;

/* Gives the key for the identity that a client claims, or false. The claim is proven only once the
 * handshake has succeeded. */
typedef bool vmi_tls_find_key(void *context, const void *identity, size_t size,
                              uint8_t key[VMI_KEY_SIZE]);

/* The socket stays the caller's. The identity, of 1 byte or more, travels in the clear. */
struct vmi_tls *vmi_tls_client(int descriptor, const void *identity, size_t size,
                               const uint8_t key[VMI_KEY_SIZE]);
struct vmi_tls *vmi_tls_server(int descriptor, vmi_tls_find_key *find_key, void *context);
/* Sends nothing, and leaves the socket open. Takes NULL. */
void vmi_tls_free(struct vmi_tls *tls);

/* The results of the next three calls:
 *   VMI_BUSY     call again when the socket is readable, or writable if vmi_tls_wants_write
 *   VMI_REFUSED  the keys differ
 *   VMI_CLOSED   the peer closed its end in order
 *   VMI_FAILED   a reset, or bytes that were damaged or are no TLS
 *
 * The handshake reads nothing past its own end, so plain bytes may follow it on the socket. */
vmi_status vmi_tls_handshake(struct vmi_tls *tls, struct vmi_error *error);
/* Reads ahead: the socket's readiness means something only after VMI_BUSY, or while
 * vmi_tls_has_input is false. */
vmi_status vmi_tls_read(struct vmi_tls *tls, void *bytes, size_t size, size_t *taken,
                        struct vmi_error *error);
/* May take a part. After VMI_BUSY, offer at least the same bytes again, from any address. */
vmi_status vmi_tls_write(struct vmi_tls *tls, const void *bytes, size_t size, size_t *taken,
                         struct vmi_error *error);

bool vmi_tls_wants_write(const struct vmi_tls *tls);
bool vmi_tls_has_input(const struct vmi_tls *tls);
/* OpenSSL's SSL, for a caller that reads and writes by itself or brings its own BIO. */
struct ssl_st *vmi_tls_session(struct vmi_tls *tls);

/* As vmi_tls_read, or in the clear if tls is NULL. */
vmi_status vmi_socket_read(int descriptor, struct vmi_tls *tls, void *bytes, size_t size,
                           size_t *taken, struct vmi_error *error);

#endif
