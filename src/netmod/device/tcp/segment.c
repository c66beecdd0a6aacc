/* The memory of segments. Full-sized ones are reused, since a transfer turns over thousands. */
#include "netmod/device/tcp/session.h"

#include "util/memory.h"

#include <stdlib.h>

enum { SPARE_LIMIT = 32 };

struct vmi_tcp_segment *vmi_tcp_segment_create(struct vmi_tcp *tcp, size_t capacity)
{
    struct vmi_tcp_segment *segment;
    if (capacity == VMI_TCP_SEGMENT_LIMIT && tcp->spare_count > 0) {
        segment = vmi_tcp_segment_at(tcp->spare_segments.previous);
        vmi_list_remove(&segment->in_list);
        tcp->spare_count--;
    } else {
        segment = vmi_allocate(sizeof *segment + capacity);
    }
    *segment = (struct vmi_tcp_segment){.capacity = capacity};
    return segment;
}

void vmi_tcp_segment_free(struct vmi_tcp *tcp, struct vmi_tcp_segment *segment)
{
    if (segment && segment->capacity == VMI_TCP_SEGMENT_LIMIT && tcp->spare_count < SPARE_LIMIT) {
        vmi_list_append(&tcp->spare_segments, &segment->in_list);
        tcp->spare_count++;
    } else {
        free(segment);
    }
}

void vmi_tcp_free_spare_segments(struct vmi_tcp *tcp)
{
    vmi_list_for_each (node, &tcp->spare_segments)
        free(vmi_tcp_segment_at(node));
}

bool vmi_tcp_segment_is_sound(const struct vmi_tcp_segment *segment)
{
    size_t offset = 0;
    while (offset + sizeof(struct vmi_tcp_frame_header) <= segment->size) {
        struct vmi_tcp_frame_header header = vmi_tcp_frame_header_at(segment->frames + offset);
        if (header.kind != VMI_TCP_DATA || header.size > VMI_TCP_SESSION_BODY_LIMIT)
            return false;
        offset += vmi_tcp_frame_size(header.size);
    }
    return offset == segment->size;
}
