/* How the two ends of a connection prove the key, which belongs to the process being called. So a
 * wrong process at the right address fails like any stranger.
 *
 * A connection that is to be encrypted does it in TLS's handshake. A plain one has no use for a key
 * exchange, which would cost milliseconds, and takes a mutual challenge:
 *
 *   caller  GREETING   its claim, a nonce, and padding that probes the path's MTU
 *   called  CHALLENGE  a nonce, and an HMAC of both nonces
 *   caller  its hello, after an HMAC of both nonces and the hello
 */
#ifndef VMI_NETMOD_CONNECT_PROOF_H
#define VMI_NETMOD_CONNECT_PROOF_H

#include "netmod/connect/state.h"

enum { VMI_NONCE_SIZE = 16 };

/* It travels in the clear, and the key is bound to it. */
struct vmi_claim {
    uint8_t version, is_guest, encrypted, unused;
    uint32_t port; /* little-endian */
};

struct vmi_proof {
    struct vmi_claim claim;
    uint8_t key[VMI_KEY_SIZE];
    uint8_t callers_nonce[VMI_NONCE_SIZE], called_nonce[VMI_NONCE_SIZE];
};

/* These two set the claim and the key. False: the claim admits nobody. */
void vmi_proof_claim(struct vmi_proof *proof, const struct vmi_pairing *pairing);
bool vmi_proof_take_claim(struct vmi_proof *proof, const struct vmi_cm *cm,
                          struct vmi_reader claim);

/* The challenge, in order. The last leaves the hello itself in the reader. */
void vmi_proof_greet(struct vmi_proof *proof, size_t padding, struct vmi_writer *greeting);
bool vmi_proof_challenge(struct vmi_proof *proof, const struct vmi_cm *cm,
                         struct vmi_reader greeting, struct vmi_writer *challenge);
bool vmi_proof_take_challenge(struct vmi_proof *proof, struct vmi_reader challenge);
void vmi_proof_sign(const struct vmi_proof *proof, struct vmi_writer *hello);
bool vmi_proof_verify(const struct vmi_proof *proof, struct vmi_reader *hello);

#endif
