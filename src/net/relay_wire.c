#include "net/relay_wire.h"

#include <errno.h>
#include <string.h>

void vmi_relay_pass_write(struct vmi_writer *writer, const struct vmi_relay_pass *pass)
{
    vmi_write_u64(writer, pass->id);
    vmi_write_raw(writer, pass->key, sizeof pass->key);
}

void vmi_relay_pass_read(struct vmi_reader *reader, struct vmi_relay_pass *pass)
{
    pass->id = vmi_read_u64(reader);
    vmi_read_raw(reader, pass->key, sizeof pass->key);
}

void vmi_relay_address_write(struct vmi_writer *writer, const struct vmi_relay_address *relay)
{
    vmi_relay_pass_write(writer, &relay->pass);
    vmi_ip_addresses_write(writer, &relay->addresses);
}

void vmi_relay_address_read(struct vmi_reader *reader, struct vmi_relay_address *relay)
{
    vmi_relay_pass_read(reader, &relay->pass);
    vmi_ip_addresses_read(reader, &relay->addresses);
}

void vmi_relay_prove(const struct vmi_relay_pass *pass, enum vmi_relay_prover prover,
                     const uint8_t relay_nonce[VMI_RELAY_NONCE_SIZE], struct vmi_reader covered,
                     uint8_t proof[VMI_KEY_SIZE])
{
    struct vmi_writer input = {0};
    vmi_write_raw(&input, relay_nonce, VMI_RELAY_NONCE_SIZE);
    vmi_write_raw(&input, covered.bytes, covered.size);
    vmi_key_derive(pass->key, prover == VMI_PROOF_OF_RELAY ? "relay challenge" : "relay request",
                   input.bytes, input.size, proof);
    vmi_writer_free(&input);
}

vmi_status vmi_relay_receive(int descriptor, struct vmi_relay_inbox *inbox, size_t size,
                             struct vmi_error *error)
{
    while (inbox->size < size) {
        ssize_t got = recv(descriptor, inbox->bytes + inbox->size, size - inbox->size, 0);
        if (got == 0)
            return vmi_fail(error, VMI_CLOSED, "closed by the other end");
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return VMI_BUSY;
        if (got < 0)
            return vmi_fail(error, VMI_FAILED, "%s", strerror(errno));
        inbox->size += (size_t) got;
    }
    return VMI_OK;
}

vmi_status vmi_relay_receive_body(int descriptor, struct vmi_relay_inbox *inbox, size_t trailer,
                                  struct vmi_reader *body, struct vmi_error *error)
{
    vmi_status status = vmi_relay_receive(descriptor, inbox, sizeof(uint16_t), error);
    if (status != VMI_OK)
        return status;
    struct vmi_reader head = vmi_reader_of(inbox->bytes, inbox->size);
    size_t size = vmi_read_u16(&head);
    if (size > VMI_RELAY_BODY_LIMIT)
        return vmi_fail(error, VMI_INVALID, "a damaged message");
    *body = vmi_reader_of(head.bytes, size);
    return vmi_relay_receive(descriptor, inbox, sizeof(uint16_t) + size + trailer, error);
}

vmi_status vmi_relay_send(int descriptor, struct vmi_writer *message, struct vmi_error *error)
{
    ssize_t sent = send(descriptor, message->bytes, message->size, MSG_NOSIGNAL);
    vmi_status status = VMI_OK;
    if (sent != (ssize_t) message->size)
        status = vmi_fail(error, VMI_FAILED, "%s", strerror(sent < 0 ? errno : ENOBUFS));
    vmi_writer_free(message);
    return status;
}

void vmi_relay_answer(int descriptor, const char *failure)
{
    size_t size = failure ? strnlen(failure, VMI_RELAY_BODY_LIMIT) : 0;
    struct vmi_writer answer = {0};
    vmi_write_u16(&answer, (uint16_t) size);
    vmi_write_raw(&answer, failure, size);
    vmi_relay_send(descriptor, &answer, NULL);
}
