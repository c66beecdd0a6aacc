#include "netmod/connect/proof.h"

#include "net/key.h"
#include "net/path_mtu.h"

#include <endian.h>
#include <string.h>

static void derive_key(struct vmi_proof *proof, const struct vmi_cm *cm,
                       const struct vmi_contact *called)
{
    uint8_t base[VMI_KEY_SIZE] = {0};
    if (proof->claim.is_guest)
        memcpy(base, called->guest_key, sizeof called->guest_key);
    else
        memcpy(base, cm->context.roster->key, sizeof base);
    struct vmi_writer subject = {0};
    vmi_write_raw(&subject, &proof->claim, sizeof proof->claim);
    vmi_write_u64(&subject, called->job);
    vmi_write_u32(&subject, called->rank);
    vmi_key_derive(base, "link", subject.bytes, subject.size, proof->key);
    vmi_writer_free(&subject);
}

void vmi_proof_claim(struct vmi_proof *proof, const struct vmi_pairing *pairing)
{
    proof->claim =
        (struct vmi_claim){VMI_CONNECT_VERSION, pairing->peer->is_guest,
                           pairing->terms.is_encrypted, .port = htole32(pairing->contact.port)};
    derive_key(proof, pairing->cm, &pairing->contact);
}

bool vmi_proof_take_claim(struct vmi_proof *proof, const struct vmi_cm *cm, struct vmi_reader claim)
{
    const struct vmi_contact *own = &cm->listeners[VMI_GUESTS].contact;
    vmi_read_raw(&claim, &proof->claim, sizeof proof->claim);
    uint32_t port = le32toh(proof->claim.port);
    if (claim.failed || proof->claim.version != VMI_CONNECT_VERSION ||
        (proof->claim.is_guest && own->addresses.count == 0) ||
        (port && !vmi_cm_has_port(cm, port)))
        return false;
    const struct vmi_contact called = port ? vmi_contact_for_port(own, port) : *own;
    derive_key(proof, cm, &called);
    return true;
}

static void sign(const struct vmi_proof *proof, const char *role, struct vmi_reader more,
                 uint8_t signature[VMI_KEY_SIZE])
{
    struct vmi_writer subject = {0};
    vmi_write_raw(&subject, proof->callers_nonce, VMI_NONCE_SIZE);
    vmi_write_raw(&subject, proof->called_nonce, VMI_NONCE_SIZE);
    vmi_write_raw(&subject, more.bytes, more.size);
    vmi_key_derive(proof->key, role, subject.bytes, subject.size, signature);
    vmi_writer_free(&subject);
}

/* The signature comes first, and covers the rest. */
static bool verify(const struct vmi_proof *proof, const char *role, struct vmi_reader *message)
{
    uint8_t given[VMI_KEY_SIZE], expected[VMI_KEY_SIZE];
    vmi_read_raw(message, given, sizeof given);
    sign(proof, role, *message, expected);
    return !message->failed && vmi_key_equal(given, expected);
}

void vmi_proof_greet(struct vmi_proof *proof, size_t padding, struct vmi_writer *greeting)
{
    static const uint8_t zeros[VMI_MTU_PROBE_LIMIT];
    vmi_random(proof->callers_nonce, VMI_NONCE_SIZE);
    vmi_write_raw(greeting, &proof->claim, sizeof proof->claim);
    vmi_write_raw(greeting, proof->callers_nonce, VMI_NONCE_SIZE);
    /* A size that is a multiple of 8 never looks like the start of TLS. */
    vmi_write_raw(greeting, zeros, padding / 8 * 8);
}

bool vmi_proof_challenge(struct vmi_proof *proof, const struct vmi_cm *cm,
                         struct vmi_reader greeting, struct vmi_writer *challenge)
{
    if (!vmi_proof_take_claim(proof, cm, greeting) || proof->claim.encrypted)
        return false;
    vmi_read_raw(&greeting, &proof->claim, sizeof proof->claim);
    vmi_read_raw(&greeting, proof->callers_nonce, VMI_NONCE_SIZE);
    vmi_random(proof->called_nonce, VMI_NONCE_SIZE);
    uint8_t signature[VMI_KEY_SIZE];
    sign(proof, "called", vmi_reader_of(NULL, 0), signature);
    vmi_write_raw(challenge, proof->called_nonce, VMI_NONCE_SIZE);
    vmi_write_raw(challenge, signature, sizeof signature);
    return !greeting.failed;
}

bool vmi_proof_take_challenge(struct vmi_proof *proof, struct vmi_reader challenge)
{
    vmi_read_raw(&challenge, proof->called_nonce, VMI_NONCE_SIZE);
    return verify(proof, "called", &challenge);
}

void vmi_proof_sign(const struct vmi_proof *proof, struct vmi_writer *hello)
{
    uint8_t signature[VMI_KEY_SIZE];
    sign(proof, "caller", vmi_reader_of(hello->bytes, hello->size), signature);
    struct vmi_writer signed_hello = {0};
    vmi_write_raw(&signed_hello, signature, sizeof signature);
    vmi_write_raw(&signed_hello, hello->bytes, hello->size);
    vmi_writer_free(hello);
    *hello = signed_hello;
}

bool vmi_proof_verify(const struct vmi_proof *proof, struct vmi_reader *hello)
{
    return verify(proof, "caller", hello);
}
