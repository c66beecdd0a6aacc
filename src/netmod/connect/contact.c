#include "netmod/connect/contact.h"

#include "net/key.h"

#include <endian.h>
#include <string.h>

enum { WANTS_ENCRYPTION = 1, WANTS_PLAIN = 2 };

static void write_address(struct vmi_writer *writer, const struct vmi_ip_address *address)
{
    bool is_v6 = address->any.sa_family == AF_INET6;
    vmi_write_u8(writer, is_v6);
    if (is_v6)
        vmi_write_raw(writer, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
    else
        vmi_write_raw(writer, &address->v4.sin_addr, sizeof address->v4.sin_addr);
}

static struct vmi_ip_address read_address(struct vmi_reader *reader, uint16_t port)
{
    struct vmi_ip_address address = {0};
    bool is_v6 = vmi_read_u8(reader);
    address.any.sa_family = is_v6 ? AF_INET6 : AF_INET;
    if (is_v6)
        vmi_read_raw(reader, &address.v6.sin6_addr, sizeof address.v6.sin6_addr);
    else
        vmi_read_raw(reader, &address.v4.sin_addr, sizeof address.v4.sin_addr);
    vmi_ip_address_set_port(&address, port);
    return address;
}

void vmi_contact_write(struct vmi_writer *writer, const struct vmi_contact *contact)
{
    const struct vmi_ip_addresses *addresses = &contact->addresses;
    vmi_write_u8(writer, VMI_CONNECT_VERSION);
    vmi_write_u64(writer, contact->job);
    vmi_write_u32(writer, contact->rank);
    vmi_write_u8(writer, (contact->wants_encryption ? WANTS_ENCRYPTION : 0) |
                             (contact->wants_plain ? WANTS_PLAIN : 0));
    vmi_write_u8(writer, contact->streams);
    vmi_write_u8(writer, contact->patience);
    vmi_write_u8(writer, contact->guest_device);
    vmi_write_u8(writer, contact->long_double_digits);
    vmi_write_u32(writer, contact->port);
    vmi_write_raw(writer, contact->guest_key, sizeof contact->guest_key);
    vmi_write_u16(writer, addresses->count > 0 ? vmi_ip_address_port(&addresses->items[0]) : 0);
    vmi_write_u8(writer, (uint8_t) addresses->count);
    for (unsigned i = 0; i < addresses->count; i++)
        write_address(writer, &addresses->items[i]);
}

vmi_status vmi_contact_read(struct vmi_reader *reader, struct vmi_contact *contact,
                            struct vmi_error *error)
{
    struct vmi_contact read = {0};
    uint8_t version = vmi_read_u8(reader);
    read.job = vmi_read_u64(reader);
    read.rank = vmi_read_u32(reader);
    uint8_t wishes = vmi_read_u8(reader);
    read.wants_encryption = wishes & WANTS_ENCRYPTION;
    read.wants_plain = wishes & WANTS_PLAIN;
    read.streams = vmi_read_u8(reader);
    read.patience = vmi_read_u8(reader);
    read.guest_device = vmi_read_u8(reader);
    read.long_double_digits = vmi_read_u8(reader);
    read.port = vmi_read_u32(reader);
    vmi_read_raw(reader, read.guest_key, sizeof read.guest_key);
    uint16_t port = vmi_read_u16(reader);
    unsigned count = vmi_read_u8(reader);
    for (; read.addresses.count < count && count <= VMI_IP_ADDRESS_LIMIT; read.addresses.count++)
        read.addresses.items[read.addresses.count] = read_address(reader, port);
    if (reader->failed || version != VMI_CONNECT_VERSION || read.addresses.count == 0 ||
        read.streams > VMI_STREAM_LIMIT || read.patience == 0)
        return vmi_fail(error, VMI_INVALID,
                        "the process's address is damaged, or from another version of the library");
    *contact = read;
    return VMI_OK;
}

struct vmi_contact vmi_contact_for_port(const struct vmi_contact *own, uint32_t port)
{
    uint8_t base[VMI_KEY_SIZE] = {0}, key[VMI_KEY_SIZE] = {0};
    memcpy(base, own->guest_key, sizeof own->guest_key);
    vmi_key_derive(base, "port", &(uint32_t){htole32(port)}, sizeof port, key);
    struct vmi_contact contact = *own;
    contact.port = port;
    memcpy(contact.guest_key, key, sizeof contact.guest_key);
    return contact;
}

void vmi_contact_shorten(struct vmi_contact *contact, size_t size)
{
    struct vmi_writer written = {0};
    vmi_contact_write(&written, contact);
    while (written.size > size) {
        contact->addresses.count--;
        written.size = 0;
        vmi_contact_write(&written, contact);
    }
    vmi_writer_free(&written);
}
