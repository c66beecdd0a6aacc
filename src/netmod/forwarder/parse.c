#include "netmod/forwarder/parse.h"

#include "netmod/forwarder/compressor.h"

static bool is_on_its_way(const struct vmi_packet_parser *parser, uint32_t neighbour,
                          const struct vmi_packet_header *header)
{
    const struct vmi_roster *roster = parser->roster;
    if (header->source >= roster->size || header->destination >= roster->size ||
        vmi_roster_site(roster, header->source) == vmi_roster_site(roster, header->destination))
        return false;
    uint32_t end = roster->host_of_rank[header->destination];
    for (uint32_t host = roster->host_of_rank[header->source]; host != end;) {
        uint32_t next = vmi_routes_next_hop(parser->routes, host, end);
        if (host == neighbour)
            return next == parser->host;
        host = next;
    }
    return false;
}

vmi_status vmi_packet_parse(struct vmi_packet_parser *parser, uint32_t neighbour,
                            const struct vmi_frame *frame, struct vmi_packet *packet,
                            struct vmi_error *error)
{
    struct vmi_packet read = {vmi_packet_header_of(frame->head), frame->body, frame->size};
    struct vmi_packet_header *header = &read.header;
    bool is_frame = header->kind == VMI_PACKET_FRAME;
    if (header->kind >= VMI_PACKET_KINDS)
        return vmi_fail(error, VMI_INVALID, "a packet is of no known kind");
    if (header->kind >= VMI_PACKET_PASSED ? header->destination >= parser->roster->site_count
                                          : !is_on_its_way(parser, neighbour, header))
        return vmi_fail(error, VMI_INVALID, "a packet has come the wrong way");
    if (is_frame && header->flags & VMI_PACKET_COMPRESSED) {
        read.size = vmi_decompress(frame->body, frame->size, parser->decompressed);
        read.body = parser->decompressed;
        header->flags &= (uint8_t) ~VMI_PACKET_COMPRESSED;
    }
    if (is_frame ? read.size < sizeof(struct vmi_head) || read.size > VMI_PACKET_BODY_LIMIT
                 : read.size > 0)
        return vmi_fail(error, VMI_INVALID, "a packet is damaged, or has the wrong size");
    *packet = read;
    return VMI_OK;
}
