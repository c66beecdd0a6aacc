/* Checks a packet that another daemon has sent, before anything is done with it. */
#ifndef VMI_NETMOD_FORWARDER_PARSE_H
#define VMI_NETMOD_FORWARDER_PARSE_H

#include "netmod/device/trunk/packet.h"
#include "netmod/forwarder/routes.h"

struct vmi_packet_parser {
    const struct vmi_roster *roster;
    const struct vmi_routes *routes;
    uint32_t host;
    _Alignas(8) uint8_t decompressed[VMI_PACKET_BODY_LIMIT];
};

/* The packet is then whole and not compressed, its ranks exist, and its way leads from that
 * neighbour to this host. Its body lasts until the next call. */
vmi_status vmi_packet_parse(struct vmi_packet_parser *parser, uint32_t neighbour,
                            const struct vmi_frame *frame, struct vmi_packet *packet,
                            struct vmi_error *error);

#endif
