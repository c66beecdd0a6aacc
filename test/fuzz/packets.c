/* A libFuzzer target: packets that come over a trunk, for the ranks 0 and 1 of this host. An input
 * is a series of a size (u16), a header and a body. */
#include "netmod/forwarder/parse.h"
#include "netmod/forwarder/ranks.h"
#include "util/memory.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const uint32_t host_of_rank[] = {0, 0, 1, 2}, site_of_host[] = {0, 1, 1};
static const struct vmi_roster roster = {.size = 4,
                                         .host_count = 3,
                                         .site_count = 2,
                                         .host_of_rank = host_of_rank,
                                         .site_of_host = site_of_host};

/* An answer has to be one that can be routed. */
void vmi_hops_send(struct vmi_hops *hops VMI_UNUSED, const struct vmi_packet *packet,
                   struct vmi_upstream *upstream VMI_UNUSED)
{
    if (packet->header.source > 1 || packet->header.destination < 2 ||
        packet->header.destination >= roster.size)
        abort();
}

uint64_t vmi_hops_take_resumes(struct vmi_hops *hops VMI_UNUSED)
{
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct vmi_packet_parser parser = {.roster = &roster};
    struct vmi_routes routes = vmi_routes_create(&roster);
    struct vmi_host_ranks *ranks;
    parser.routes = &routes;
    if (vmi_host_ranks_create(&roster, &routes, 0, NULL, &(struct vmi_shared_name){0}, &ranks,
                              NULL) != VMI_OK)
        abort();
    for (struct vmi_reader input = vmi_reader_of(bytes, size); !input.failed;) {
        struct vmi_frame frame = {.size = vmi_read_u16(&input)};
        vmi_read_raw(&input, &frame.head, sizeof frame.head);
        /* By itself, so that the sanitizer sees a read past its end. */
        void *body = vmi_allocate(frame.size);
        vmi_read_raw(&input, body, frame.size);
        frame.body = body;
        struct vmi_packet packet;
        if (vmi_packet_parse(&parser, 1, &frame, &packet, NULL) == VMI_OK &&
            packet.header.kind < VMI_PACKET_PASSED)
            vmi_host_ranks_take(ranks, &packet);
        free(body);
        vmi_host_ranks_progress(ranks);
    }
    vmi_host_ranks_destroy(ranks);
    vmi_routes_free(&routes);
    return 0;
}
