/* The words that open a connection to a relay: a gateway, or the CRM.
 *
 *   caller  HELLO      magic, version, the pass's id, a nonce
 *   relay   CHALLENGE  a nonce, and proof of the pass's key over both nonces
 *   caller  REQUEST    size, body, and proof of the key over the relay's nonce and the body
 *   relay   ANSWER     size, and why the request failed; empty if the stream now leads there
 *
 * So a caller knows its relay by the handshake and not by its address, and a recorded request is
 * of no use on another connection. Each side reads exactly these bytes and no more. */
#ifndef VMI_NET_RELAY_WIRE_H
#define VMI_NET_RELAY_WIRE_H

#include "net/address.h"
#include "net/key.h"

/* Its first byte starts no TLS record, so one port serves both. The last is the version. */
#define VMI_RELAY_MAGIC "VMIrely1"

enum {
    VMI_RELAY_MAGIC_SIZE = sizeof VMI_RELAY_MAGIC - 1,
    VMI_RELAY_NONCE_SIZE = 16,
    VMI_RELAY_HELLO_SIZE = VMI_RELAY_MAGIC_SIZE + sizeof(uint64_t) + VMI_RELAY_NONCE_SIZE,
    VMI_RELAY_CHALLENGE_SIZE = VMI_RELAY_NONCE_SIZE + VMI_KEY_SIZE,
    VMI_RELAY_BODY_LIMIT = 768,
};

/* The first byte of a request, and what follows it. */
enum vmi_relay_verb {
    VMI_RELAY_CONNECT = 1, /* site, addresses: to a daemon's listener at another site */
    VMI_RELAY_MEET,        /* ticket, side: to whoever brings this ticket's other side */
    VMI_RELAY_PEER,        /* site: to that site's mpirun */
    VMI_RELAY_CRM,         /* to the job's CRM */
};

/* Admits one job to one relay. */
struct vmi_relay_pass {
    uint64_t id;
    uint8_t key[VMI_KEY_SIZE];
};

/* All that a caller needs. roster.gateway holds one, and then for each site a byte that is 1 if
 * the CRM relays to it. */
struct vmi_relay_address {
    struct vmi_relay_pass pass;
    struct vmi_ip_addresses addresses;
};

void vmi_relay_pass_write(struct vmi_writer *writer, const struct vmi_relay_pass *pass);
void vmi_relay_pass_read(struct vmi_reader *reader, struct vmi_relay_pass *pass);
void vmi_relay_address_write(struct vmi_writer *writer, const struct vmi_relay_address *relay);
void vmi_relay_address_read(struct vmi_reader *reader, struct vmi_relay_address *relay);

/* The relay's proof covers the caller's nonce, and the caller's covers its request. */
enum vmi_relay_prover { VMI_PROOF_OF_RELAY, VMI_PROOF_OF_CALLER };
void vmi_relay_prove(const struct vmi_relay_pass *pass, enum vmi_relay_prover prover,
                     const uint8_t relay_nonce[VMI_RELAY_NONCE_SIZE], struct vmi_reader covered,
                     uint8_t proof[VMI_KEY_SIZE]);

/* Collects one of the four messages from a non-blocking socket. */
struct vmi_relay_inbox {
    size_t size;
    uint8_t bytes[sizeof(uint16_t) + VMI_RELAY_BODY_LIMIT + VMI_KEY_SIZE];
};

/* Until the inbox holds size bytes. VMI_BUSY: more is to come. */
vmi_status vmi_relay_receive(int descriptor, struct vmi_relay_inbox *inbox, size_t size,
                             struct vmi_error *error);
/* Until it holds a size, that body, and trailer more bytes. */
vmi_status vmi_relay_receive_body(int descriptor, struct vmi_relay_inbox *inbox, size_t trailer,
                                  struct vmi_reader *body, struct vmi_error *error);
/* Frees the message. A new connection always has room for one. */
vmi_status vmi_relay_send(int descriptor, struct vmi_writer *message, struct vmi_error *error);
/* failure is NULL for success. If the caller has gone, the next read of the socket says so. */
void vmi_relay_answer(int descriptor, const char *failure);

#endif
