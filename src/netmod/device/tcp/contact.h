/* How to reach one process, and the terms on which it links. */
#ifndef VMI_NETMOD_DEVICE_TCP_CONTACT_H
#define VMI_NETMOD_DEVICE_TCP_CONTACT_H

#include "net/address.h"

enum { VMI_TCP_VERSION = 2, VMI_TCP_GUEST_KEY_SIZE = 16, VMI_TCP_LANE_LIMIT = 16 };

struct vmi_tcp_contact {
    uint64_t job;
    uint32_t rank;
    bool wants_encryption;
    uint8_t streams;  /* 0: auto */
    uint8_t patience; /* tenths of a second of silence before it replaces a connection */
    uint32_t port;    /* 0, or the MPI port whose key guest_key is */
    uint8_t guest_key[VMI_TCP_GUEST_KEY_SIZE]; /* zeros on a card, which the CRM sees */
    struct vmi_addresses addresses;            /* all with one port */
};

void vmi_tcp_contact_write(struct vmi_writer *writer, const struct vmi_tcp_contact *contact);
vmi_status vmi_tcp_contact_read(struct vmi_reader *reader, struct vmi_tcp_contact *contact,
                                struct vmi_error *error);
/* A contact that is good only while the process keeps that port open. */
struct vmi_tcp_contact vmi_tcp_contact_for_port(const struct vmi_tcp_contact *own, uint32_t port);
/* Drops the last addresses until the contact takes at most size bytes. */
void vmi_tcp_contact_shorten(struct vmi_tcp_contact *contact, size_t size);

#endif
