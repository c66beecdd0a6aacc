/* The part of a process's address that says where it listens, and on what terms it connects. */
#ifndef VMI_NETMOD_CONNECT_CONTACT_H
#define VMI_NETMOD_CONNECT_CONTACT_H

#include "net/address.h"

enum { VMI_CONNECT_VERSION = 4, VMI_GUEST_KEY_SIZE = 16, VMI_STREAM_LIMIT = 16 };

struct vmi_contact {
    uint64_t job;
    uint32_t rank;
    bool wants_encryption;
    bool wants_plain;     /* neither encryption nor resumption, even with a guest on another host */
    uint8_t streams;      /* 0: auto */
    uint8_t patience;     /* tenths of a second of silence before it replaces a connection */
    uint8_t guest_device; /* 0, or 1 + the kind that it offers to guests on its host */
    uint8_t long_double_digits;
    uint32_t port;                         /* 0, or the MPI port whose key guest_key is */
    uint8_t guest_key[VMI_GUEST_KEY_SIZE]; /* zeros on an address, which the CRM sees */
    struct vmi_ip_addresses addresses;     /* all with one port */
};

void vmi_contact_write(struct vmi_writer *writer, const struct vmi_contact *contact);
vmi_status vmi_contact_read(struct vmi_reader *reader, struct vmi_contact *contact,
                            struct vmi_error *error);
/* A contact that is good only while the process keeps that port open. */
struct vmi_contact vmi_contact_for_port(const struct vmi_contact *own, uint32_t port);
/* Drops the last addresses until the contact takes at most size bytes. */
void vmi_contact_shorten(struct vmi_contact *contact, size_t size);

#endif
